"""The one way to a tool, for the model, /sql, /run and watches alike: rights, a deadline, and masking."""

import asyncio
import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bot import background, metrics
from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, OutcomeUnknown, Place, Result, TimedOut, Tool, ToolError, deadline
from bot.agent.toolset import Recalled, Toolset
from bot.display.blocks import Table, clip, well_formed
from bot.display.texts import say
from bot.masking import Secrets
from bot.outpost.once import spend
from bot.settings import Settings

log = logging.getLogger(__name__)

MAX_RESULT_CHARS = 24_000  # above what the built-in tools return
QUICK_CHARS = 2000  # masking more could hold up the event loop


class Toolbox:
    def __init__(self, settings: Settings, secrets: Secrets, toolsets: Sequence[Toolset]) -> None:
        self._settings = settings
        self._secrets = secrets
        self.toolsets = toolsets

    def offered(self, context: Context) -> dict[str, Tool]:
        """Of two tools with one name the later wins, so a new built-in tool cannot break a program's own."""
        return {tool.name: tool for toolset in self.toolsets for tool in toolset.tools(context)}

    def examples(self, context: Context) -> str:
        """Questions to try, one a line. With no model, none would be answered."""
        if not self._settings.llm_api_key:
            return ""
        keys = [toolset.example(context) for toolset in self.toolsets]
        return "\n".join(f"• {say(context.language, key)}" for key in keys if key)

    async def prompt(self, context: Context) -> list[str]:
        return [self._secrets.mask_known(await toolset.prompt(context)) for toolset in self.toolsets]

    async def recall(self, context: Context, topics: Sequence[str]) -> list[Recalled]:
        return [await toolset.recall(context, topics) for toolset in self.toolsets]

    async def run(self, call: Call, context: Context) -> Result:
        """Raises nothing but ToolError and NeedsApproval."""
        tool = self._find(call.name, context)
        try:
            result = await self._run(tool, call, context)
        except NeedsApproval as need:
            raise self._masked_need(need, context.language) from None
        except ToolError as error:
            metrics.count("tool_calls", tool=tool.name, result="error")
            raise await asyncio.to_thread(self._masked_error, error) from None
        metrics.count("tool_calls", tool=tool.name, result="ok")
        if context.approval and result.exit_code:
            result = replace(result, failed=True)
        return await background.compute(partial(self._masked_result, result), _is_large(result))

    def _find(self, name: str, context: Context) -> Tool:
        offered = self.offered(context)
        if name not in offered:
            listed = ", ".join(tool.name for tool in offered.values() if tool.listed)
            raise ToolError(f"this person has no tool named {name}. Use one of: {listed}.")
        return offered[name]

    async def _run(self, tool: Tool, call: Call, context: Context) -> Result:
        if context.approval:
            await asyncio.to_thread(self._spend, context.approval.id)
        try:
            async with asyncio.timeout(deadline(self._settings, context)):
                return await tool.run(json.loads(call.arguments), context)
        except (ToolError, NeedsApproval):
            raise
        except TimeoutError:
            raise TimedOut(f"{tool.name} timed out. Try something smaller.") from None
        except Exception as error:
            log.exception("%s failed", tool.name)
            cause = clip(self._masked(str(error)), 500)
            raise ToolError(f"{tool.name} failed with {type(error).__name__}: {cause}") from None

    def _spend(self, approval: str) -> None:
        """Puts the start of an approved call on disk. Redis alone could forget it in a power cut."""
        try:
            first_time = spend(self._settings.pocketops_home / "approvals", approval)
        except OSError as error:
            raise ToolError(f"nothing ran, since its start could not be put on disk: {error.strerror}.") from None
        if not first_time:
            raise OutcomeUnknown

    def _masked_need(self, need: NeedsApproval, language: str) -> NeedsApproval:
        whole = well_formed(need.prompt)
        shown = self._secrets.mask(whole)
        if shown != whole:  # a mask could hide data on its way out, so the card says that there is one
            shown += f"\n{say(language, 'approval_masked')}"
        return NeedsApproval(shown, need.scope, need.by_operator)

    def _masked_error(self, error: ToolError) -> ToolError:
        places = [self._masked_place(place) for place in error.places]
        return error.reworded(self._masked(str(error)), places)

    def _masked_result(self, result: Result) -> Result:
        text = self._masked(result.text)
        if text.startswith("Error:"):  # a log line is not the bot's refusal
            text = f"Output:\n{text}"
        return replace(
            result,
            text=text,
            truncated=result.truncated or len(result.text) > MAX_RESULT_CHARS,
            notice=self._masked(result.notice),
            table=result.table and self._masked_table(result.table),
            places=[self._masked_place(place) for place in result.places],
        )

    def _masked_place(self, place: Place) -> Place:
        """The digest and the cursor are shown to nobody, and must stay exact."""
        return replace(
            place,
            name=self._masked(place.name),
            text=self._masked(place.text),
            error=self._masked(place.error),
            stdout=self._masked(place.stdout),
            stderr=self._masked(place.stderr),
            truncated=place.truncated or len(place.stdout) > MAX_RESULT_CHARS,
            blind=self._masked(place.blind),
            failing=self._masked(place.failing),
            summary=self._masked(place.summary),
            digest=well_formed(place.digest),
            cursor=well_formed(place.cursor),
            labels={name: self._masked(value) for name, value in place.labels.items()},
            data=self._masked_json(place.data),
        )

    def _masked_json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._masked(value)
        if isinstance(value, list):
            return [self._masked_json(item) for item in value]
        if isinstance(value, dict):
            return {self._masked(name): self._masked_json(item) for name, item in value.items()}
        return value

    def _masked_table(self, table: Table) -> Table:
        rows = [[cell and self._masked(cell) for cell in row] for row in table.rows]
        return Table([self._masked(name) for name in table.columns], rows)

    def _masked(self, text: str) -> str:
        shown = well_formed(self._secrets.mask_start(text, MAX_RESULT_CHARS))
        if len(text) > MAX_RESULT_CHARS:
            return f"{shown}\n[truncated]"
        return shown


def _is_large(result: Result) -> bool:
    """A table or a task's data may be, however short the text."""
    if result.table or any(place.data for place in result.places):
        return True
    return len(result.text) + sum(len(place.text) for place in result.places) > QUICK_CHARS
