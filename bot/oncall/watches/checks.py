"""Runs a watch's check through the toolbox, with no model, and reads the result at each of its places."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.messages import Call
from bot.agent.tools import Context, Place, Result, Standing, ToolError, Watching
from bot.assistant.assistant import direct_call
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import clip
from bot.display.texts import say
from bot.knowledge.reports.dates import filled
from bot.knowledge.reports.toolset import Reports
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.readings import ONLY_PLACE, Reading
from bot.store.watches import Memory

MAX_SERIES = 200
MAX_CAUSE_CHARS = 500
ON_HOSTS = "run_command", "probe"

Readings = dict[str, Reading]  # by place


@dataclass(frozen=True)
class Checks:
    toolbox: Toolbox
    reports: Reports
    home: str  # the host that is asked by a check that names none
    zone: ZoneInfo

    async def read(self, check: Call, condition: Condition, context: Context, memory: Memory) -> Readings:
        """Raises NeedsApproval for a target that is not listed, unless the context is `with_approval_of` the check."""
        context = replace(context, watching=Watching())
        try:
            if check.name in ON_HOSTS:
                return await self._read_hosts(check, condition, context, memory)
            if check.name == "query_metrics":
                return await self._read_series(check, condition, context)
            if check.name == "report":
                return {ONLY_PLACE: _of_rows(await self._run_report(check, context))}
            return {ONLY_PLACE: _of_rows(await self._run_query(check, context))}
        except ToolError as error:
            return {ONLY_PLACE: Reading(blind=clip(str(error), MAX_CAUSE_CHARS))}

    async def _run_query(self, check: Call, context: Context) -> Result:
        arguments = json.loads(check.arguments)
        arguments["sql"] = filled(arguments["sql"], datetime.now(self.zone).date())
        return await self.toolbox.run(direct_call(check.name, **arguments), context)

    async def _run_report(self, check: Call, context: Context) -> Result:
        """The report that was approved, or the creator's own correction of it."""
        approved = json.loads(check.arguments)
        report = await self.reports.require(approved["report"], context)
        is_own_correction = report.author == context.person.id and report.database == approved["database"]
        if report.id != approved["id"] and not is_own_correction:
            raise ToolError(say(context.language, "watch_report_replaced", by=report.by, day=report.day))
        return await self.reports.run(report, context)

    async def _read_hosts(self, check: Call, condition: Condition, context: Context, memory: Memory) -> Readings:
        if condition.kind == "new_lines":
            cursors = {name or self.home: known.cursor for name, known in memory.places.items() if known.cursor}
            context = replace(context, watching=Watching(cursors))
        places = await self._ask(check, context)
        readings = {place.name: _of_host(place, condition, context.language) for place in places}
        if "host" in json.loads(check.arguments):
            return readings
        return {ONLY_PLACE: readings[self.home]}

    async def _ask(self, check: Call, context: Context) -> Sequence[Place]:
        try:
            result = await self.toolbox.run(check, context)
        except ToolError as error:
            if error.places:
                return error.places
            if not context.person.operates:  # the toolbox's refusal is worded for the model
                raise ToolError(say(context.language, "watch_for_operators")) from None
            raise
        return result.places

    async def _read_series(self, check: Call, condition: Condition, context: Context) -> Readings:
        result = await self.toolbox.run(check, context)
        if not result.places:
            raise ToolError(result.text)  # which offers near names
        if len(result.places) > MAX_SERIES:
            count = len(result.places)
            raise ToolError(f"{count} series match, and a watch follows {MAX_SERIES}. Aggregate them, as with max by.")
        if not condition.numeric:
            return {ONLY_PLACE: _of_rows(result)}
        readings = {place.name: _of_series(place) for place in result.places}
        if result.truncated:  # the server left some out
            readings[ONLY_PLACE] = Reading(blind=result.notice)
        return readings


def with_approval_of(check: Call, context: Context) -> Context:
    """The context for a check that a person has approved. Only a probe needs anything of that approval."""
    if check.name != "probe":
        return replace(context, grant=None)
    target = json.loads(check.arguments)["target"]
    return replace(context, grant=Standing(target.strip()))


def _of_rows(result: Result) -> Reading:
    digest = result.digest
    if result.table and not digest:
        digest = result.table.digest()
    return Reading(result, digest=digest)


def _of_series(place: Place) -> Reading:
    series = "" if place.name == "{}" else place.name  # an aggregate has no labels to name it by
    return Reading(Result(place.stdout), series=series, labels=place.labels, output=place.stdout)


def _of_host(place: Place, condition: Condition, language: str) -> Reading:
    if place.error:
        why = clip(place.error, MAX_CAUSE_CHARS)
        return Reading(blind=why, host=place.name, unreachable=place.unreachable, unfollowable=place.unfollowable)
    exit_code = say(language, "watch_exit_code", code=place.exit_code) if place.exit_code else ""
    blind = place.blind
    if not blind and _broke_down(place, condition):
        blind = exit_code
    return Reading(
        Result(place.text, truncated=place.truncated),
        blind=clip(blind, MAX_CAUSE_CHARS),
        host=place.name,
        output=place.stdout,
        fault=place.failing or exit_code,
        summary=place.summary,
        digest=place.digest,
        cursor=place.cursor,
        new_lines=place.new_lines,
    )


def _broke_down(place: Place, condition: Condition) -> bool:
    """Whether an exit code shows that the command did not get to look. Code 1 is only grep's "none found"."""
    killed_or_not_found = not 0 <= place.exit_code <= 125
    if killed_or_not_found:
        return True
    return place.exit_code > 1 and not place.stdout and condition.kind != "failing"
