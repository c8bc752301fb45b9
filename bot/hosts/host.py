"""A host is a named machine that takes a request. It parses, checks and confines on its own side."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Protocol

from bot.agent.tools import (
    Arguments,
    Context,
    NeedsApproval,
    OutcomeUnknown,
    Place,
    Result,
    Scope,
    TimedOut,
    Tool,
    ToolError,
)
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.output import decode, describe
from bot.outpost.protocol import Request, Response

_FAULTS = {"timed_out": TimedOut, "unknown": OutcomeUnknown}


class Host(Protocol):
    name: str

    async def ask(self, request: Request, context: Context) -> Response:
        """Raises ToolError if the host cannot be reached, and OutcomeUnknown if it was lost meanwhile."""


class Home(Host, Protocol):
    """The bot's own machine, which also has the SQLite files and the chats' uploads."""

    async def run(self, tool: Tool, arguments: Arguments, context: Context) -> Result: ...


def require_approved_hosts(hosts: Sequence[Host], request: Request, context: Context) -> None:
    """An approval goes only to the hosts that it was given for, and an action only ever to one."""
    if not context.approval:
        return
    approved = sorted(context.approval.scope.hosts)
    asked = sorted(host.name for host in hosts)
    if asked != approved:
        raise ToolError(f"nothing ran: it was approved for {', '.join(approved)}, and would run on {', '.join(asked)}.")
    if request.kind == "command" and len(hosts) > 1:
        raise ToolError("nothing ran: an action goes to exactly one host.")


async def send(host: Host, request: Request, context: Context) -> Response:
    """Tells the host what it needs to know of the context."""
    request = replace(request, asker=context.chat)
    if context.approval:
        request = replace(request, approval=context.approval.id)
    if context.watching:
        request = replace(request, watch=True)
        if context.watching.cursors is not None:
            request = replace(request, cursor=context.watching.cursors.get(host.name, ""))
    response = await host.ask(request, context)
    if context.watching and request.kind == "command" and response.status == "needs_approval":
        return Response("refused", "a watch never runs an action. Use a read-only command.")
    return response


def place_of(name: str, response: Response) -> Place:
    if response.status != "done":
        error = describe(response) or response.status  # an empty one would pass for a result
        return Place(name, error=error, unfollowable=response.status == "unfollowable")
    return Place(
        name,
        text=describe(response),
        stdout=decode(response.stdout),
        stderr=decode(response.stderr).rstrip(),
        exit_code=response.exit_code,
        truncated=response.truncated,
        blind=decode(response.blind),
        failing=decode(response.failing),
        summary=decode(response.summary),
        digest=response.digest,
        cursor=response.cursor,
        new_lines=response.new_lines,
        data=response.data,
    )


def unreachable(name: str, error: ToolError) -> Place:
    return Place(name, error=str(error), unreachable=True)


async def ask_one(host: Host, request: Request, context: Context) -> Result:
    return await signed(host.name, _result_from(host, request, context))


async def _result_from(host: Host, request: Request, context: Context) -> Result:
    try:
        response = await send(host, request, context)
    except ToolError as error:
        raise error.reworded(str(error), [unreachable(host.name, error)]) from None
    if response.status == "needs_approval":
        raise NeedsApproval(response.text, Scope(hosts=(host.name,)))
    place = place_of(host.name, response)
    if response.status != "done":
        fault = _FAULTS.get(response.status, ToolError)(place.error)
        fault.places = [place]
        raise fault
    notice = ""
    if place.blind:
        notice = say(context.language, "host_blind", host=host.name, why=clip(place.blind, 300))
    return Result(place.text, places=[place], exit_code=place.exit_code, truncated=place.truncated, notice=notice)


async def signed(host: str, call: Awaitable[Result]) -> Result:
    """Says where a result or an error came from."""
    try:
        result = await call
    except ToolError as error:
        raise error.reworded(f"{error}\n(host: {host})", error.places) from None
    return replace(result, text=f"{result.text.rstrip()}\n(host: {host})", host=host)
