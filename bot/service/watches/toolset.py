"""The tool that creates a watch."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from bot.agent.tools import Context, NeedsApproval, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant import answers
from bot.assistant.assistant import direct_call
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import clip
from bot.display.texts import say
from bot.service.watches.rules import Condition, digest, next_run, shortest_gap, the_number
from bot.service.watches.runs import run_check
from bot.settings import Settings
from bot.store import watches
from bot.store.connection import Batch, Store
from bot.store.watches import Watch
from bot.tools.sql.databases import Databases

MAX_PER_CHAT, MAX_NAME_CHARS, MAX_CHECK_CHARS = 20, 80, 8000


class WatchTools(Toolset):
    def __init__(self, settings: Settings, store: Store, readers: Toolbox, databases: Databases) -> None:
        self._settings, self._store, self._readers, self._databases = settings, store, readers, databases
        self._tool = tool_of(self.create_watch)

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._databases.offer(self._tool, context)]

    async def create_watch(
        self,
        name: str,
        schedule: str,
        when: str,
        context: Context,
        sql: str | None = None,
        command: str | None = None,
        database: str | None = None,
    ) -> str:
        """Save a recurring check (sql or command) that alerts this chat; the person approves it first.
        schedule: cron in local time, or `every 90s`, `every 5m`, `every 2h`.
        when: `above N` or `below N` (the result must be one number), `not_empty`, `changed`, `always` (a report)."""
        settings, name = self._settings, " ".join(name.split())
        if bool(sql) == bool(command):
            raise ToolError("give either sql or command.")
        if not 0 < len(name) <= MAX_NAME_CHARS or len(sql or command or "") > MAX_CHECK_CHARS:
            raise ToolError(
                f"the name needs 1 to {MAX_NAME_CHARS} characters, and the check {MAX_CHECK_CHARS} at most."
            )
        if shortest_gap(schedule, time.time(), settings.timezone) < settings.watch_min_seconds:
            raise ToolError(f"runs must be at least {settings.watch_min_seconds:g} s apart. Use a longer interval.")
        if len(await watches.of_chat(self._store, context.chat)) >= MAX_PER_CHAT:
            raise ToolError(f"this chat has {MAX_PER_CHAT} watches, the limit. The person can delete one in /watches.")
        check = (
            direct_call("query_db", sql=sql, database=database) if sql else direct_call("run_command", command=command)
        )
        condition = Condition.parse(when)
        result = await run_check(self._readers, check, replace(context, approval=""))
        condition.breached(result)  # refuses a result that it cannot judge
        value = the_number(result) if condition.numeric else clip(result.text, 600)
        watch = Watch(
            id=context.approval,
            chat=context.chat,
            creator=context.person.id,
            language=context.language,
            name=name,
            schedule=schedule.strip(),
            when=when.strip(),
            check=check,
            due=next_run(schedule, time.time(), settings.timezone),
            digest=digest(result),
        )
        first = f"{datetime.fromtimestamp(watch.due, settings.timezone):%Y-%m-%d %H:%M} {settings.timezone}"
        if not context.approval:
            value += f" ({result.host})" if result.host and not value.endswith(f"{result.host})") else ""
            fields = {"check": answers.arguments_of(check), "first": first, "value": value}
            fields["when"] = condition.worded(context.language)
            raise NeedsApproval(say(context.language, "watch_preview", name=name, schedule=schedule, **fields))
        batch = Batch()
        watches.save(batch, watch)
        await self._store.commit(batch)
        return f"Saved. First run: {first}. Now: {value}"
