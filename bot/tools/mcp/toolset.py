"""The tools of MCP servers. Only the owner's lists decide what runs, never what a server says of itself."""

import asyncio
import contextlib
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mcp import Client, MCPError, SessionNotFoundError, types

from bot.agent.tools import Arguments, Context, NeedsApproval, OutcomeUnknown, Result, Tool, ToolError
from bot.agent.toolset import Finding, Toolset
from bot.agent.window import text_tokens
from bot.display.blocks import clip
from bot.masking import mask_credentials
from bot.tools.mcp.config import load
from bot.tools.mcp.results import read_result
from bot.tools.mcp.server import McpServer
from bot.tools.mcp.specs import plain_schema, tool_name

MAX_DESCRIPTION = 1024
MAX_SHOWN = 3000  # characters of a call that waits for approval
FIRST_WAIT_SECONDS = 2
_NEVER_BEGUN = types.INVALID_PARAMS, types.METHOD_NOT_FOUND  # any other error may be a gateway's, after the call ran


@dataclass(frozen=True)
class _Offer:
    name: str  # as the model calls it
    server: McpServer
    tool: str  # as the server calls it

    @property
    def needs_approval(self) -> bool:
        return self.tool in self.server.config.approve

    @property
    def may_exist(self) -> bool:
        """Until a server has listed its tools they are offered by name alone, so that a call can wait or say why."""
        return not self.server.tools or self.tool in self.server.tools


class McpServers(Toolset):
    title = "MCP"

    def __init__(self, file: Path, timeout: float, action_timeout: float) -> None:
        self._timeout = timeout
        self._action_timeout = action_timeout
        self._wait_until = 0.0
        self._servers = [McpServer(name, config, max(timeout, action_timeout)) for name, config in load(file).items()]
        self._used = [server for server in self._servers if server.config.offered]
        self.secrets = [secret for server in self._servers for secret in server.config.secrets]
        self._offers: dict[str, _Offer] = {}
        for server in self._used:
            for tool in server.config.offered:
                name = tool_name(server.name, tool, taken=self._offers)
                self._offers[name] = _Offer(name, server, tool)

    async def start(self) -> None:
        self._wait_until = asyncio.get_running_loop().time() + FIRST_WAIT_SECONDS
        for server in self._used:
            server.start()

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))

    def tools(self, context: Context) -> list[Tool]:
        if not context.person.operates:
            return []
        return [self._tool(offer) for offer in self._offers.values() if offer.may_exist]

    async def prompt(self, context: Context) -> str:
        """It adds nothing, but lets a question that comes as the bot starts wait for the servers."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._wait_until):
                await asyncio.gather(*(server.settled.wait() for server in self._used))
        return ""

    def _tool(self, offer: _Offer) -> Tool:
        run = partial(self._run, offer)
        listed = offer.server.tools.get(offer.tool)
        if not listed:
            return Tool(offer.name, "Its server has not answered yet.", plain_schema({}), run)
        description = clip(listed.description or offer.tool, MAX_DESCRIPTION)
        return Tool(offer.name, " ".join(description.split()), plain_schema(listed.input_schema), run)

    async def _run(self, offer: _Offer, arguments: Arguments, context: Context) -> Result:
        client = await self._connected(offer.server)
        if offer.needs_approval and not context.approval:
            raise NeedsApproval(_for_approval(offer, arguments))
        try:
            return await self._call(client, offer, arguments, context.language)
        except SessionNotFoundError:  # the server turned the call away unread, so it is safe to send again
            offer.server.renew(client)
        client = await self._connected(offer.server)
        try:
            return await self._call(client, offer, arguments, context.language)
        except SessionNotFoundError:
            raise ToolError(f"the MCP server {offer.server.name} keeps losing its session, so nothing ran.") from None

    async def _connected(self, server: McpServer) -> Client:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._timeout):
                await server.settled.wait()
        if not server.client:
            raise ToolError(f"the MCP server {server.name} is not available ({server.problem}), so nothing ran.")
        return server.client

    async def _call(self, client: Client, offer: _Offer, arguments: Arguments, language: str) -> Result:
        seconds = self._action_timeout if offer.needs_approval else self._timeout
        try:
            async with asyncio.timeout(seconds):
                result = await offer.server.call(client, offer.tool, dict(arguments))
            return await asyncio.to_thread(read_result, offer.name, result, language)
        except SessionNotFoundError:
            raise
        except (TimeoutError, MCPError, ValueError) as error:  # the last is a reply that cannot be read
            offer.server.doubt()
            cause = str(error) or f"it timed out after {seconds:g} s"
            fault = f"{offer.name} failed: {cause}."
            never_begun = isinstance(error, MCPError) and error.code in _NEVER_BEGUN
            if offer.needs_approval and not never_begun:
                raise OutcomeUnknown(f"{fault} Its outcome is unknown, so check before trying again.") from None
            raise ToolError(fault) from None

    async def check(self) -> list[Finding]:
        reports = await asyncio.gather(*map(self._report, self._servers))
        return [finding for report in reports for finding in report]

    async def _report(self, server: McpServer) -> list[Finding]:
        server.start()
        await server.settled.wait()
        if not server.client:
            return [("FAIL", f"{server.name} is down: {server.problem}")]
        lines = [f"{server.name} has {len(server.tools)} tools:"]
        lines += [self._described(server, tool) for tool in server.tools.values()]
        findings: list[Finding] = [("ok", "\n".join(lines))]
        for name in server.config.offered:
            if name not in server.tools:
                findings.append(("FAIL", f"{server.name} has no tool named {name}"))
        return findings

    def _described(self, server: McpServer, tool: types.Tool) -> str:
        offer = _Offer(tool.name, server, tool.name)
        use = "off"
        if offer.needs_approval:
            use = "approve"
        elif tool.name in server.config.allow:
            use = "allow"
        size = text_tokens(json.dumps(self._tool(offer).spec))
        hints = [hint.removesuffix("_hint") for hint, value in tool.annotations or () if value is True]
        return _visible(f"  {use:7} {tool.name}: {size} tokens, hints: {', '.join(hints) or 'none'}")


def _for_approval(offer: _Offer, arguments: Arguments) -> str:
    """A person must see all that they approve."""
    written = json.dumps(arguments, ensure_ascii=False)
    shown = _visible(f"{offer.name} {written[: MAX_SHOWN + 1]}")
    if len(shown) > MAX_SHOWN:
        raise ToolError(f"the arguments are over {MAX_SHOWN} characters, too long to show for approval.")
    if mask_credentials(shown) != shown:
        raise ToolError("the approval would mask what looks like a password in the arguments. Leave that out.")
    return shown


def _visible(text: str) -> str:
    """Spells out characters that would hide or reorder others."""
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)
