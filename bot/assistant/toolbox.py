"""The one way to a tool, for the model, /sql, /run and watches alike: rights, the right host, and masking."""

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bot import metrics
from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, Person, Result, Tool, ToolError
from bot.display.blocks import Table, clip, well_formed
from bot.masking import Secrets
from bot.settings import Settings, SetupError

log = logging.getLogger(__name__)

MAX_RESULT_CHARS = 24_000  # above what the built-in tools return
SLACK_SECONDS = 150  # the built-in tools keep their own deadlines; this one is for those that keep none
UNKNOWN_OUTCOME = "this was started once and then interrupted, so its outcome is unknown. Check before trying again."


class Toolbox:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets
        self._tools: dict[str, Tool] = {}
        self.hand_over: Callable[[Call, Context], Awaitable[Result]] | None = None  # set when COMMAND_HOST is elsewhere

    def add(self, tools: Iterable[Tool]) -> None:
        for tool in tools:
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise SetupError(f"There are two tools named {tool.name}.")

    def offered(self, person: Person) -> dict[str, Tool]:
        return {name: tool for name, tool in self._tools.items() if person.operates or tool.for_analysts}

    def deadline(self, context: Context) -> float:
        return (self._settings.action_timeout if context.approval else self._settings.tool_timeout) + SLACK_SECONDS

    async def run(self, call: Call, context: Context) -> Result:
        """Raises nothing but ToolError and NeedsApproval."""
        offered = self.offered(context.person)
        if not (tool := offered.get(call.name)):
            raise ToolError(f"this person has no tool named {call.name}. Use one of: {', '.join(offered)}.")
        arguments = tool.parse(call.arguments)
        needs_host = tool.needs_host(arguments)
        if self.hand_over and needs_host:
            return await self.hand_over(call, context)
        host = self._settings.host_name if needs_host else ""
        try:
            result = await self._run_here(tool, arguments, context)
        except NeedsApproval as need:
            raise NeedsApproval(self._signed(str(need), host)) from None
        except ToolError as error:
            metrics.count("tool_calls", tool=tool.name, result="error")
            raise ToolError(self._signed(str(error), host)) from None
        metrics.count("tool_calls", tool=tool.name, result="ok")
        text = self._signed(result.text, host)
        return replace(
            result,
            text=f"Output:\n{text}" if text.startswith("Error:") else text,  # a log line is not the bot's refusal
            stdout=result.stdout and self._clean(result.stdout),
            stderr=self._clean(result.stderr),
            table=result.table and self._clean_table(result.table),
            host=host,
        )

    async def _run_here(self, tool: Tool, arguments: dict[str, Any], context: Context) -> Result:
        try:
            if context.approval:
                await asyncio.to_thread(_spend, self._settings.pocketops_home / "approvals", context.approval)
            async with asyncio.timeout(self.deadline(context)):
                return await tool.run(arguments, context)
        except (ToolError, NeedsApproval):
            raise
        except TimeoutError:
            raise ToolError(f"{tool.name} timed out. Try something smaller.") from None
        except Exception as error:
            log.exception("%s failed", tool.name)
            raise ToolError(f"{tool.name} failed with {type(error).__name__}: {clip(str(error), 500)}") from None

    def _signed(self, text: str, host: str) -> str:
        text = self._clean(text)
        if len(text) > MAX_RESULT_CHARS:
            text = text[:MAX_RESULT_CHARS] + "\n[truncated]"
        return f"{text.rstrip()}\n(host: {host})" if host else text

    def _clean(self, text: str) -> str:
        return self._secrets.mask(well_formed(text))

    def _clean_table(self, table: Table) -> Table:
        rows = [[cell and self._clean(cell) for cell in row] for row in table.rows]
        return Table([self._clean(name) for name in table.columns], rows)


def _spend(folder: Path, approval: str) -> None:
    """Puts the start of an approved call on disk. Redis alone could forget it in a power cut."""
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        if old.stat().st_mtime < time.time() - 7 * 86400:
            old.unlink(missing_ok=True)
    try:
        (folder / approval).touch(exist_ok=False)
    except FileExistsError:
        raise ToolError(UNKNOWN_OUTCOME) from None
    for path in (folder / approval, folder):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
