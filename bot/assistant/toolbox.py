"""The one way to a tool, for the model, /sql, /run and watches alike: rights, a deadline, and masking."""

import asyncio
import json
import logging
from collections.abc import Sequence
from dataclasses import replace

from bot import metrics
from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, OutcomeUnknown, Result, TimedOut, Tool, ToolError, deadline
from bot.agent.toolset import Toolset
from bot.display.blocks import Table, clip, well_formed
from bot.display.texts import say
from bot.masking import Secrets
from bot.outpost.once import spend
from bot.settings import Settings

log = logging.getLogger(__name__)

MAX_RESULT_CHARS = 24_000  # above what the built-in tools return


class Toolbox:
    def __init__(self, settings: Settings, secrets: Secrets, toolsets: Sequence[Toolset]) -> None:
        self._settings, self._secrets, self.toolsets = settings, secrets, toolsets

    def offered(self, context: Context) -> dict[str, Tool]:
        """Of two tools with one name the later wins, so a new built-in tool cannot break a program's own."""
        return {tool.name: tool for toolset in self.toolsets for tool in toolset.tools(context)}

    def examples(self, context: Context) -> str:
        """Questions to try, one a line. With no model, none would be answered."""
        keys = [key for toolset in self.toolsets if self._settings.llm_api_key and (key := toolset.example(context))]
        return "\n".join(f"• {say(context.language, key)}" for key in keys)

    async def prompt(self, context: Context) -> list[str]:
        return [self._secrets.mask_known(await toolset.prompt(context)) for toolset in self.toolsets]

    async def recall(self, context: Context, question: str) -> list[str]:
        return [await toolset.recall(context, question) for toolset in self.toolsets]

    async def run(self, call: Call, context: Context) -> Result:
        """Raises nothing but ToolError and NeedsApproval."""
        offered = self.offered(context)
        if not (tool := offered.get(call.name)):
            listed = ", ".join(name for name, each in offered.items() if each.listed)
            raise ToolError(f"this person has no tool named {call.name}. Use one of: {listed}.")
        try:
            result = await self._run(tool, call, context)
        except NeedsApproval as need:
            if (shown := self._clean(need.prompt)) != well_formed(need.prompt):  # a mask could hide data on its way out
                shown += f"\n{say(context.language, 'approval_masked')}"
            raise NeedsApproval(shown, need.host, need.by_operator) from None
        except ToolError as error:
            metrics.count("tool_calls", tool=tool.name, result="error")
            raise type(error)(self._capped(str(error))) from None
        metrics.count("tool_calls", tool=tool.name, result="ok")
        text = self._capped(result.text)
        return replace(
            result,
            text=f"Output:\n{text}" if text.startswith("Error:") else text,  # a log line is not the bot's refusal
            truncated=result.truncated or len(result.text) > MAX_RESULT_CHARS,
            notice=self._clean(result.notice),
            failed=bool(context.approval and result.exit_code),
            stdout=result.stdout and self._clean(result.stdout),
            stderr=self._clean(result.stderr),
            table=result.table and self._clean_table(result.table),
        )

    async def _run(self, tool: Tool, call: Call, context: Context) -> Result:
        if context.approval:
            await asyncio.to_thread(self._spend, context.approval)
        try:
            async with asyncio.timeout(deadline(self._settings, context)):
                return await tool.run(json.loads(call.arguments), context)
        except (ToolError, NeedsApproval):
            raise
        except TimeoutError:
            raise TimedOut(f"{tool.name} timed out. Try something smaller.") from None
        except Exception as error:
            log.exception("%s failed", tool.name)
            raise ToolError(f"{tool.name} failed with {type(error).__name__}: {clip(str(error), 500)}") from None

    def _spend(self, approval: str) -> None:
        """Puts the start of an approved call on disk. Redis alone could forget it in a power cut."""
        try:
            first_time = spend(self._settings.pocketops_home / "approvals", approval)
        except OSError as error:
            raise ToolError(f"nothing ran, since its start could not be put on disk: {error.strerror}.") from None
        if not first_time:
            raise OutcomeUnknown

    def _capped(self, text: str) -> str:
        text = self._clean(text)
        return text if len(text) <= MAX_RESULT_CHARS else text[:MAX_RESULT_CHARS] + "\n[truncated]"

    def _clean(self, text: str) -> str:
        return self._secrets.mask(well_formed(text))

    def _clean_table(self, table: Table) -> Table:
        rows = [[cell and self._clean(cell) for cell in row] for row in table.rows]
        return Table([self._clean(name) for name in table.columns], rows)
