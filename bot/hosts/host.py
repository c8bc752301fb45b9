"""A host is a named machine that takes a request. It parses, checks and confines on its own side."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import Protocol

from bot.agent.tools import Arguments, Context, NeedsApproval, OutcomeUnknown, Result, TimedOut, Tool, ToolError
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.output import decode, describe
from bot.outpost.protocol import Request, Response

_FAULTS = {"refused": ToolError, "timed_out": TimedOut, "unknown": OutcomeUnknown}


class Host(Protocol):
    name: str

    async def ask(self, request: Request, context: Context) -> Response:
        """Raises ToolError if the host cannot be reached, and OutcomeUnknown if it was lost meanwhile."""


class Home(Host, Protocol):
    """The bot's own machine, which also has the SQLite files and the chats' uploads."""

    async def run(self, tool: Tool, arguments: Arguments, context: Context) -> Result: ...


async def result_from(host: Host, request: Request, context: Context) -> Result:
    """An approval goes only to the host that the person was shown."""
    if context.approval and context.approved_host != host.name:
        raise ToolError(f"nothing ran: it was approved for {context.approved_host}, and would run on {host.name}.")

    async def answer() -> Result:
        response = await host.ask(replace(request, approval=context.approval, asker=context.chat), context)
        if response.status == "needs_approval":
            raise NeedsApproval(response.text, host.name)
        if response.status != "done":
            raise _FAULTS[response.status](describe(response))
        why = clip(decode(response.blind), 300)
        return Result(
            describe(response),
            stdout=decode(response.stdout),
            stderr=decode(response.stderr).rstrip(),
            exit_code=response.exit_code,
            truncated=response.truncated,
            notice=response.blind and say(context.language, "host_blind", host=host.name, why=why),
        )

    return await signed(host.name, answer())


async def signed(host: str, call: Awaitable[Result]) -> Result:
    """Says where a result or an error came from."""
    try:
        result = await call
    except ToolError as error:
        raise type(error)(f"{error}\n(host: {host})") from None
    return replace(result, text=f"{result.text.rstrip()}\n(host: {host})", host=host)
