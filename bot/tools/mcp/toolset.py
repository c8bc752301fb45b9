"""The tools of MCP servers. Only the owner's lists decide what runs, never what a server says of itself."""

import asyncio
import base64
import contextlib
import json
from functools import partial
from pathlib import Path

from mcp import MCPError, types

from bot.agent.tools import Arguments, Context, NeedsApproval, OutcomeUnknown, Result, Tool, ToolError
from bot.agent.toolset import Finding, Toolset
from bot.agent.window import text_tokens
from bot.display.blocks import Attachment, clip
from bot.display.texts import say
from bot.masking import Secrets
from bot.settings import Settings
from bot.tools.mcp.config import load
from bot.tools.mcp.server import Server
from bot.tools.mcp.specs import plain_schema, tool_name

MAX_DESCRIPTION, MAX_SHOWN, MAX_PICTURES = 1024, 3000, 10
FIRST_WAIT_SECONDS = 2
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NEVER_BEGUN = types.INVALID_PARAMS, types.METHOD_NOT_FOUND  # any other error may be a gateway's, after the call ran


class McpServers(Toolset):
    title = "MCP"

    def __init__(self, file: Path, timeout: float, action_timeout: float) -> None:
        self._timeout, self._action_timeout, self._patience = timeout, action_timeout, 0.0
        self._servers = [Server(name, each, max(timeout, action_timeout)) for name, each in load(file).items()]
        self.secrets = [secret for server in self._servers for secret in server.config.secrets]
        self._used = [server for server in self._servers if server.config.offered]
        self._offered: dict[str, tuple[Server, str]] = {}
        for server in self._servers:
            for tool in server.config.offered:
                self._offered[tool_name(server.name, tool, self._offered)] = server, tool

    async def start(self) -> None:
        self._patience = asyncio.get_running_loop().time() + FIRST_WAIT_SECONDS
        for server in self._used:
            server.start()

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._servers))

    def tools(self, context: Context) -> list[Tool]:
        """Until a server has listed its tools they are offered by name alone, so that a call can wait or say why."""
        offered = self._offered.items() if context.person.operates else ()
        return [self._tool(name, server, tool) for name, (server, tool) in offered if tool in (server.tools or [tool])]

    async def prompt(self, context: Context) -> str:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._patience):  # only a question that comes as the bot starts waits here
                await asyncio.gather(*(server.settled.wait() for server in self._used))
        return ""

    async def check(self) -> list[Finding]:
        return [finding for each in await asyncio.gather(*map(self._report, self._servers)) for finding in each]

    async def _report(self, server: Server) -> list[Finding]:
        server.start()
        await server.settled.wait()
        if not server.client:
            return [("FAIL", f"{server.name} is down: {server.problem}")]
        lines = [f"{server.name} has {len(server.tools)} tools:"]
        for name, tool in server.tools.items():
            use = "approve" if name in server.config.approve else "allow" if name in server.config.allow else "off"
            size = text_tokens(json.dumps(self._tool(name, server, name).spec))
            hints = ", ".join(key.removesuffix("_hint") for key, value in tool.annotations or () if value is True)
            lines.append(_visible(f"  {use:7} {name}: {size} tokens, hints: {hints or 'none'}"))
        absent = [name for name in server.config.offered if name not in server.tools]
        return [("ok", "\n".join(lines)), *(("FAIL", f"{server.name} has no tool named {name}") for name in absent)]

    def _tool(self, name: str, server: Server, tool: str) -> Tool:
        listed = server.tools.get(tool)
        about = clip(listed.description or tool, MAX_DESCRIPTION) if listed else "Its server has not answered yet."
        schema = plain_schema(listed.input_schema if listed else {})
        return Tool(name, " ".join(about.split()), schema, partial(self._run, name, server, tool))

    async def _run(self, name: str, server: Server, tool: str, arguments: Arguments, context: Context) -> Result:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(server.settled.wait(), self._timeout)
        if not server.client:
            raise ToolError(f"the MCP server {server.name} is not available ({server.problem}), so nothing ran.")
        if (changes := tool in server.config.approve) and not context.approval:
            if len(shown := _visible(f"{name} {json.dumps(arguments, ensure_ascii=False)}")) > MAX_SHOWN:
                raise ToolError(f"the arguments are over {MAX_SHOWN} characters, too long to show for approval.")
            if Secrets(Settings()).mask(shown) != shown:  # by shape only: a value of `env` may be an argument
                raise ToolError("the approval would mask what looks like a password in the arguments. Leave that out.")
            raise NeedsApproval(shown)
        try:
            async with asyncio.timeout(seconds := self._action_timeout if changes else self._timeout):
                return _read(name, await server.client.call_tool(tool, dict(arguments)), context.language)
        except (TimeoutError, MCPError, ValueError) as error:  # the last is a reply that cannot be read
            server.doubted.set()
            fault = f"{name} failed: {str(error) or f'it timed out after {seconds:g} s'}."
            if changes and not (isinstance(error, MCPError) and error.code in _NEVER_BEGUN):
                raise OutcomeUnknown(f"{fault} Its outcome is unknown, so check before trying again.") from None
            raise ToolError(fault) from None


def _read(name: str, result: types.CallToolResult, language: str) -> Result:
    parts, pictures, notice = [], list[Attachment](), ""
    for item in (each.resource if isinstance(each, types.EmbeddedResource) else each for each in result.content):
        if isinstance(item, types.TextContent | types.TextResourceContents | types.ResourceLink):
            parts.append(f"[link: {item.uri}]" if isinstance(item, types.ResourceLink) else item.text)
        elif isinstance(item, types.ImageContent) and item.mime_type in _PICTURES and len(pictures) < MAX_PICTURES:
            ending = item.mime_type.removeprefix("image/")
            pictures.append(Attachment(f"{name}-{len(pictures) + 1}.{ending}", base64.b64decode(item.data)))
            parts.append("[a picture, which the person is shown and you are not]")
        else:
            parts.append(f"[{item.mime_type or 'binary'} content, left out]")
            notice = say(language, "mcp_left_out", tool=name)
    if result.structured_content is not None and not any(each.type == "text" for each in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join([f"{name} failed:", *parts]))
    return Result("\n".join(parts) or "(no output)", pictures, notice=notice)


def _visible(text: str) -> str:
    """Spells out characters that would hide or reorder others."""
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)
