"""The tool that creates a watch, and what the model knows of those that exist."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from bot.agent.messages import Call
from bot.agent.prompt import as_data
from bot.agent.tools import Context, NeedsApproval, Scope, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant.answers import arguments_of
from bot.assistant.assistant import direct_call
from bot.data.sql.databases import Databases
from bot.display.blocks import clip
from bot.display.texts import say
from bot.knowledge.library import require_shown
from bot.knowledge.reports.dates import DATE
from bot.oncall.watches.checks import Checks, Reading
from bot.oncall.watches.rules import Condition, next_run, shortest_gap
from bot.settings import Settings
from bot.store import watches
from bot.store.connection import Batch, Store
from bot.store.watches import Memory, Place, Watch

MAX_PER_CHAT, MAX_NAME_CHARS, MAX_CHECK_CHARS, PREVIEW_CHARS = 20, 80, 8000, 600
_FEW_LINES = re.compile(r"(^|[|;&]|--)\s*(tail|head)\b|\b(journalctl|docker logs) ([^|;&]* )?(-[a-z]*[en]|--lines)")
_CONDITIONS = {
    "query_db": "above, below, not_empty, changed, always",
    "run_command": "above, below, not_empty, new_lines, changed, failing, always",
    "probe": "failing, always",
    "query_metrics": "above, below, changed, always",  # not_empty would stay green for a metric that has gone
    "report": "above, below, not_empty, changed, always",
}


class WatchTools(Toolset):
    def __init__(self, settings: Settings, store: Store, checks: Checks, databases: Databases) -> None:
        self._settings, self._store, self._checks, self._databases = settings, store, checks, databases
        self._tool = tool_of(self.create_watch, "metric: PromQL, in place of sql." if settings.metrics_url else "")

    def tools(self, context: Context) -> Sequence[Tool]:
        tool = self._checks.fleet.offer(self._databases.offer(self._tool, context))
        unusable = ["metric"] * (not self._settings.metrics_url)
        unusable += ["command", "target", "metric", "host"] * (not context.person.operates)
        properties = {name: value for name, value in tool.parameters["properties"].items() if name not in unusable}
        return [replace(tool, parameters=tool.parameters | {"properties": properties})]

    def example(self, context: Context) -> str:
        return "example_watch" if context.person.operates else "example_schedule"

    async def prompt(self, context: Context) -> str:
        lines = [
            " · ".join([watch.name, watch.schedule, watch.when, _state(watch), clip(arguments_of(watch.check), 300)])
            for watch in await watches.of_chat(self._store, context.chat)
        ]
        label = "This chat's watches, which the person can pause or delete in /watches"
        return as_data(label, self._checks.mask("\n".join(lines))) if lines else ""

    async def create_watch(
        self,
        name: str,
        schedule: str,
        context: Context,
        when: str | None = None,
        sql: str | None = None,
        command: str | None = None,
        target: str | None = None,
        metric: str | None = None,
        report: str | None = None,
        database: str | None = None,
        host: str | None = None,
        investigate: bool | None = None,
    ) -> str:
        """Save a recurring check (sql, command, probe target or saved report) that alerts this chat, once approved.
        The same name replaces. schedule: local cron, or `every 5m`. when: `above N`, `below N` (of one number),
        `not_empty`, `new_lines` (logs), `changed`, `failing` (target), `always`."""
        zone, name, when = self._settings.timezone, " ".join(name.split()), when or ("always" if report else "")
        database = self._databases.resolve(database, context)[0] if sql else None  # the default may change
        check, condition = _check(sql, command, target, metric, report, database, host), Condition.parse(when)
        if condition.kind not in _CONDITIONS[check.name].split(", "):
            raise ToolError(f"for this kind of check, when must be one of: {_CONDITIONS[check.name]}.")
        replaced = await self._make_room(name, schedule, context)
        if report:
            require_shown(saved := await self._checks.reports.require(report, context), context)
            check = direct_call("report", report=saved.name, database=saved.database, version=f"#{saved.id}")
        readings = await self._checks.read(check, condition, replace(context, grant=None), {}, bool(context.approval))
        if all(reading.blind for reading in readings.values()):
            raise ToolError(f"the check cannot see what it should watch: {_preview(readings)}")
        due = next_run(schedule, time.time(), zone)
        first = f"{datetime.fromtimestamp(due, zone):%Y-%m-%d %H:%M} {zone}"
        if not context.approval:
            language, fields = context.language, {"name": name, "first": first, "value": _preview(readings)}
            fields |= {"schedule": schedule, "when": condition.worded(language), "check": arguments_of(check)}
            fields["check"] += f"\n{saved.sql}" if report else ""
            few_lines = condition.kind == "new_lines" and _FEW_LINES.search(command or "")
            remarks = {"watch_preview": True, "watch_few_lines": few_lines, "watch_investigates": investigate}
            lines = [say(language, key, **fields) for key, applies in remarks.items() if applies]
            for old in replaced:
                worded = Condition.parse(old.when).worded(language)
                lines.append(say(language, "watch_replaces", schedule=old.schedule, when=worded))
            raise NeedsApproval("\n\n".join(lines), Scope(entries=(saved.id,) if report else ()))
        watch = Watch(
            id=context.approval.id,
            chat=context.chat,
            creator=context.person.id,
            language=context.language,
            name=name,
            schedule=schedule.strip(),
            when=when.strip(),
            check=check,
            due=due,
            breached=any(each.level is not None and condition.excess(each.level) > 0 for each in readings.values()),
            failing=any(each.blind for each in readings.values()),
            investigate=bool(investigate),
        )
        while not await self._save(watch, readings, replaced):
            replaced = await self._make_room(name, schedule, context)
        return f"Saved{', in place of the old one' * bool(replaced)}. First run: {first}. Now: {_preview(readings)}"

    async def _save(self, watch: Watch, readings: dict[str, Reading], replaced: list[Watch]) -> bool:
        """Trouble is left out, so that the first run tells of it. False if an old one has run meanwhile."""
        batch = Batch()
        places = {name: Place(digest="" if r.blind else r.digest, cursor=r.cursor) for name, r in readings.items()}
        for old in replaced:
            watches.expect_unchanged(batch, old)
            watches.delete(batch, old)
            if (old.check, Condition.parse(old.when).kind) == (watch.check, Condition.parse(watch.when).kind):
                known = (await watches.memory_of(self._store, old)).places
                for name in places.keys() & known:  # a new schedule or limit loses no line, change or value
                    was, now = known[name], places[name]
                    now.digest, now.cursor, now.values = was.digest or now.digest, was.cursor or now.cursor, was.values
        watches.remember(batch, watch, Memory(places=places))
        watches.save(batch, watch)
        return await self._store.commit(batch)

    async def _make_room(self, name: str, schedule: str, context: Context) -> list[Watch]:
        """Refuses what is past a limit, and returns the watches that the new one replaces."""
        settings, here = self._settings, await watches.of_chat(self._store, context.chat)
        replaced = [watch for watch in here if watch.name.casefold() == name.casefold()]
        if not 0 < len(name) <= MAX_NAME_CHARS:
            raise ToolError(f"the name needs 1 to {MAX_NAME_CHARS} characters.")
        if shortest_gap(schedule, time.time(), settings.timezone) < settings.watch_min_seconds:
            raise ToolError(f"runs must be at least {settings.watch_min_seconds:g} s apart. Use a longer interval.")
        if len(here) - len(replaced) >= MAX_PER_CHAT:
            raise ToolError(f"this chat has {MAX_PER_CHAT} watches, the limit. The person can delete one in /watches.")
        if not context.person.operates and any(watch.creator != context.person.id for watch in replaced):
            raise ToolError("someone else's watch has this name, and only an operator may replace it. Choose another.")
        return replaced


def _check(*given: str | None) -> Call:
    sql, command, target, metric, report, database, host = (value or None for value in given)
    texts = list(filter(None, [sql, command, target, metric, report]))
    if len(texts) != 1 or len(texts[0]) > MAX_CHECK_CHARS:
        raise ToolError(
            f"give exactly one of sql, command, target, metric and report, in {MAX_CHECK_CHARS} characters."
        )
    if not report and (date := DATE.search(texts[0])):
        raise ToolError(f"{date[0]} is filled in only in a saved report. Watch a report, or do without it.")
    if command or target:
        return direct_call("run_command" if command else "probe", command=command, target=target, host=host)
    if host:
        raise ToolError("host goes with command or target. Leave it out.")
    if sql:
        return direct_call("query_db", sql=sql, database=database)
    return direct_call("query_metrics" if metric else "report", query=metric, report=report)


def _preview(readings: dict[str, Reading]) -> str:
    lines = []
    for place, reading in sorted(readings.items(), key=lambda item: not item[1].blind)[:10]:
        text, host = (reading.result.text, reading.result.host) if reading.result else ("", "")
        text = clip(reading.blind or text.removesuffix(f"\n(host: {host})"), max(150, PREVIEW_CHARS // len(readings)))
        lines.append(f"{text} ({place or host})" if place or host else text)
    return "\n".join(lines + [f"(+{len(readings) - 10})"] * (len(readings) > 10))


def _state(watch: Watch) -> str:
    states = {"paused": watch.paused, "firing": watch.breached, "cannot see": watch.failing}
    return ", ".join(word for word, holds in states.items() if holds) or "ok"
