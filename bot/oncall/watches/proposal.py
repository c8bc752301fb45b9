"""A watch that is being asked for: its check, and the card that a person approves."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.messages import Call
from bot.agent.tools import ToolError
from bot.assistant.answers import arguments_of
from bot.assistant.assistant import direct_call
from bot.display.blocks import clip
from bot.display.texts import say
from bot.knowledge.reports.dates import DATE, date_warnings
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.verdicts import Verdict
from bot.store.watches import Watch

MAX_CHECK_CHARS = 8000
PREVIEW_CHARS = 600
PREVIEW_LINES = 12
PREVIEW_PLACES = 10
_CONDITIONS = {
    "query_db": ("above", "below", "not_empty", "changed", "always"),
    "run_command": ("above", "below", "not_empty", "new_lines", "changed", "failing", "always"),
    "probe": ("failing", "always"),
    "query_metrics": ("above", "below", "changed", "always"),  # not_empty would stay green for a metric that has gone
    "report": ("above", "below", "not_empty", "changed", "always"),
}


@dataclass(frozen=True)
class Subject:
    """The arguments of create_watch that say what is looked at."""

    sql: str | None
    command: str | None
    target: str | None
    metric: str | None
    report: str | None
    database: str | None
    host: str | None

    def check(self) -> Call:
        given = [text for text in (self.sql, self.command, self.target, self.metric, self.report) if text]
        if len(given) != 1 or len(given[0]) > MAX_CHECK_CHARS:
            raise ToolError(
                f"give exactly one of sql, command, target, metric and report, in {MAX_CHECK_CHARS} characters."
            )
        date = DATE.search(self.command or self.target or self.metric or "")
        if date:
            raise ToolError(f"{date[0]} is filled in only in SQL. Do without it; a wildcard follows dated log files.")
        if self.command:
            return direct_call("run_command", command=self.command, host=self.host or None)
        if self.target:
            return direct_call("probe", target=self.target, host=self.host or None)
        if self.host:
            raise ToolError("host goes with command or target. Leave it out.")
        if self.sql:
            return direct_call("query_db", sql=self.sql, database=self.database)
        if self.metric:
            return direct_call("query_metrics", query=self.metric)
        return direct_call("report", report=self.report)


def report_check(name: str, database: str, id_: int) -> Call:
    """It is bound to one version of the report."""
    return Call("direct", "report", json.dumps({"report": name, "database": database, "id": id_}, ensure_ascii=False))


def require_suitable(condition: Condition, check: Call) -> None:
    if condition.kind not in _CONDITIONS[check.name]:
        raise ToolError(f"for this kind of check, when must be one of: {', '.join(_CONDITIONS[check.name])}.")
    if condition.column and check.name not in ("query_db", "report"):
        raise ToolError("a column can be named only for sql or a report. Write when as `above N` or `below N`.")


def proposal(watch: Watch, sql: str, now: str, replaced: Sequence[Watch], zone: ZoneInfo) -> str:
    """`sql` is what the watch or its report will run, and `now` what it gives at present."""
    language = watch.language
    check = arguments_of(watch.check)
    if watch.check.name == "report":
        check += f"\n{sql}"
    when = Condition.parse(watch.when).worded(language)
    first = first_run(watch, zone)
    parts = [
        say(
            language,
            "watch_preview",
            name=watch.name,
            schedule=watch.schedule,
            first=first,
            when=when,
            check=check,
            value=now,
        )
    ]
    parts += date_warnings(sql, datetime.now(zone).date(), language)
    if watch.critical:
        parts.append(say(language, "watch_critical"))
    if watch.investigate:
        parts.append(say(language, "watch_investigates"))
    for old in replaced:
        old_when = Condition.parse(old.when).worded(language)
        parts.append(say(language, "watch_replaces", schedule=old.schedule, when=old_when))
    return "\n\n".join(parts)


def first_run(watch: Watch, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(watch.due, zone):%Y-%m-%d %H:%M} {zone}"


def preview(verdicts: Mapping[str, Verdict], condition: Condition, language: str) -> str:
    """What the first places give now. Those that cannot be seen come first."""
    share = max(150, PREVIEW_CHARS // len(verdicts))
    lines = []
    for verdict in sorted(verdicts.values(), key=lambda each: not each.blind)[:PREVIEW_PLACES]:
        line = clip(_present_value(verdict, condition, language), share)
        where = verdict.reading.host or verdict.reading.series
        lines.append(f"{line} ({where})" if where else line)
    if len(verdicts) > PREVIEW_PLACES:
        lines.append(f"(+{len(verdicts) - PREVIEW_PLACES})")
    return "\n".join(lines)


def _present_value(verdict: Verdict, condition: Condition, language: str) -> str:
    if verdict.blind or not verdict.reading.result:
        return verdict.blind
    if condition.kind == "new_lines":
        return say(language, "watch_from_now")
    if verdict.value:
        return verdict.value
    lines = verdict.reading.result.text.split("\n")
    if len(lines) > PREVIEW_LINES:
        lines[PREVIEW_LINES:] = ["…"]
    return "\n".join(lines)
