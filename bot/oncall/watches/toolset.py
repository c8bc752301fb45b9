"""The tool that creates a watch, and what the model knows of those that exist."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime

from bot.agent.prompt import as_data
from bot.agent.tools import Context, NeedsApproval, Scope, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant.answers import arguments_of
from bot.data.sql.databases import Databases
from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.knowledge.library import require_shown
from bot.knowledge.reports.dates import date_warnings
from bot.oncall.watches.alerts import source_of
from bot.oncall.watches.checks import Checks, with_approval_of
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.places import judge_places
from bot.oncall.watches.proposal import Subject, first_run, preview, proposal, report_check, require_suitable
from bot.oncall.watches.schedules import next_run, shortest_gap
from bot.oncall.watches.visibility import visible
from bot.settings import Settings
from bot.store import watches
from bot.store.alerts import withdraw
from bot.store.connection import Batch, Store
from bot.store.watches import Memory, PlaceMemory, Watch

MAX_PER_CHAT = 20
MAX_NAME_CHARS = 80


class WatchTools(Toolset):
    def __init__(
        self,
        settings: Settings,
        store: Store,
        checks: Checks,
        databases: Databases,
        fleet: Fleet,
        mask: Callable[[str], str],
    ) -> None:
        self._settings = settings
        self._store = store
        self._checks = checks
        self._databases = databases
        self._fleet = fleet
        self._mask = mask
        if settings.metrics_url:
            self._tool = tool_of(self.create_watch, "metric: PromQL, in place of sql.")
        else:
            self._tool = tool_of(self.create_watch).without("metric")

    def tools(self, context: Context) -> Sequence[Tool]:
        tool = self._databases.offer(self._tool, context)
        if not context.person.operates:
            return [tool.without("command", "target", "metric", "host")]
        return [self._fleet.offer(tool)]

    def example(self, context: Context) -> str:
        return "example_watch" if context.person.operates else "example_schedule"

    async def prompt(self, context: Context) -> str:
        here = visible(await watches.of_chat(self._store, context.chat), context.person)
        if not here:
            return ""
        label = "This chat's watches, which the person can pause or delete in /watches"
        return as_data(label, "\n".join(map(self._described, here)))

    def _described(self, watch: Watch) -> str:
        check = clip(self._mask(arguments_of(watch.check)), 300)
        return " · ".join([watch.name, watch.schedule, watch.when, *_states(watch), check])

    async def create_watch(
        self,
        name: str,
        schedule: str,
        context: Context,
        when: str | None = None,
        column: str | None = None,
        sql: str | None = None,
        command: str | None = None,
        target: str | None = None,
        metric: str | None = None,
        report: str | None = None,
        database: str | None = None,
        host: str | None = None,
        investigate: bool | None = None,
        critical: bool | None = None,
    ) -> str:
        """Save a recurring check (sql, command, probe target or saved report) that alerts this chat, once approved.
        The same name replaces. schedule: local cron, or `every 5m`. when: `above N`, `below N` (of one number, or of
        `column`), `not_empty`, `new_lines` (logs), `changed`, `failing` (target), `always`. sql takes '{today-7}',
        t_{last_month:%Y%m}. critical: escalates."""
        zone = self._settings.timezone
        if sql:
            database, _ = self._databases.resolve(database, context)  # by name, since the default may change
        check = Subject(sql, command, target, metric, report, database, host).check()
        when = _when(when or ("always" if report else ""), column)
        require_suitable(Condition.parse(when), check)
        scope = Scope()
        if report:
            saved = await self._checks.reports.require(report, context)
            require_shown(saved, context)
            check = report_check(saved.name, saved.database, saved.id)
            scope = Scope(entries=(saved.id,))
            sql = saved.sql
        watch = Watch(
            id=context.approval.id if context.approval else "",
            chat=context.chat,
            creator=context.person.id,
            language=context.language,
            name=" ".join(name.split()),
            schedule=schedule.strip(),
            when=when,
            check=check,
            due=next_run(schedule, time.time(), zone),
            investigate=bool(investigate),
            critical=bool(critical),
        )
        replaced = await self._make_room(watch, context)
        memory = Memory()
        now = await self._try(watch, memory, context)
        if not context.approval:
            raise NeedsApproval(proposal(watch, sql or "", now, replaced, zone), scope)
        while not await self._save(watch, memory, replaced):
            replaced = await self._make_room(watch, context)
        saved_how = "Saved, in place of the old one." if replaced else "Saved."
        warnings = date_warnings(sql or "", datetime.now(zone).date(), "en")
        return "\n".join([f"{saved_how} First run: {first_run(watch, zone)}. Now: {now}", *warnings])

    async def _try(self, watch: Watch, memory: Memory, context: Context) -> str:
        """Runs the check once, so that nobody approves one that cannot work. Returns what it gives."""
        condition = Condition.parse(watch.when)
        if context.approval:
            context = with_approval_of(watch.check, context)
        try:
            readings = await self._checks.read(watch.check, condition, context, memory)
        except NeedsApproval:  # a target that is not listed
            return say(context.language, "watch_unprobed")
        verdicts = judge_places(watch, memory, readings, time.time()).verdicts
        now = preview(verdicts, condition, context.language)
        if all(verdict.blind for verdict in verdicts.values()):
            raise ToolError(f"the check cannot see what it should watch: {now}")
        return now

    async def _make_room(self, watch: Watch, context: Context) -> list[Watch]:
        """Refuses what is past a limit, and returns the watches that the new one replaces."""
        settings = self._settings
        here = await watches.of_chat(self._store, watch.chat)
        replaced = [old for old in here if old.name.casefold() == watch.name.casefold()]
        if not 0 < len(watch.name) <= MAX_NAME_CHARS:
            raise ToolError(f"the name needs 1 to {MAX_NAME_CHARS} characters.")
        if shortest_gap(watch.schedule, time.time(), settings.timezone) < settings.watch_min_seconds:
            raise ToolError(f"runs must be at least {settings.watch_min_seconds:g} s apart. Use a longer interval.")
        if len(here) - len(replaced) >= MAX_PER_CHAT:
            raise ToolError(f"this chat has {MAX_PER_CHAT} watches, the limit. The person can delete one in /watches.")
        if not context.person.operates and any(old.creator != context.person.id for old in replaced):
            raise ToolError("someone else's watch has this name, and only an operator may replace it. Choose another.")
        return replaced

    async def _save(self, watch: Watch, tried: Memory, replaced: Sequence[Watch]) -> bool:
        """False if an old one has run meanwhile."""
        batch = Batch()
        starts = tried.places
        for old in replaced:
            watches.expect_unchanged(batch, old)
            watches.delete(batch, old)
            withdraw(batch, source_of(old), say(watch.language, "watch_was_replaced"))
            if _same_check(old, watch):  # so a new schedule or limit loses no line, change or value
                starts = starts | (await watches.memory_of(self._store, old)).places
        places = {name: _start(starts[name], tried.places[name]) for name in tried.places}
        watches.remember(batch, watch, Memory(places=places))
        watches.save(batch, watch)
        return await self._store.commit(batch)


def _when(when: str, column: str | None) -> str:
    """The column becomes part of the condition, as in `lag above 30`."""
    condition = Condition.parse(when)
    if not column or condition.column.casefold() == column.casefold():
        return when.strip()
    if condition.column or not condition.numeric:
        raise ToolError("column goes with `above N` or `below N`. Leave it out.")
    return f"{column} {when.strip()}"


def _same_check(old: Watch, new: Watch) -> bool:
    before = Condition.parse(old.when)
    after = Condition.parse(new.when)
    return old.check == new.check and before.kind == after.kind and before.column == after.column


def _start(earlier: PlaceMemory, tried: PlaceMemory) -> PlaceMemory:
    """Trouble is left out, so that the first run raises it as new."""
    return PlaceMemory(
        digest=earlier.digest or tried.digest,
        cursor=earlier.cursor or tried.cursor,
        values=earlier.values,
        labels=tried.labels,
    )


def _states(watch: Watch) -> list[str]:
    holds = {
        "critical": watch.critical,
        "investigate": watch.investigate,
        "stopped": watch.orphaned,
        "paused": watch.paused,
        "firing": watch.breached,
        "cannot see": watch.failing,
    }
    return [word for word, is_so in holds.items() if is_so]
