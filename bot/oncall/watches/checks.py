"""Runs a watch's check, with no model, and reads the result at each of its places: its hosts, or its series."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import clip, well_formed
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.hosts.host import Host
from bot.hosts.output import decode, describe
from bot.knowledge.reports.toolset import Reports
from bot.oncall.watches.rules import Condition, the_number
from bot.outpost.protocol import Request
from bot.store.watches import Place

MAX_SERIES = 200
_NO_OUTPUT = hashlib.sha256().hexdigest()
_ACTION = "a watch never runs an action. Use a read-only command."


@dataclass
class Reading:
    result: Result | None = None
    blind: str = ""  # why it could not see, or not everything
    level: Decimal | None = None  # what is compared with the limit: the value, the rows found, or 1 for a fault
    digest: str = ""
    cursor: str = ""
    new_lines: int = 0
    undecoded: str | None = None  # the output as format 1 hashed it


@dataclass(frozen=True)
class Checks:
    readers: Toolbox
    fleet: Fleet
    mask: Callable[[str], str]
    reports: Reports

    async def read(
        self, check: Call, condition: Condition, context: Context, known: Mapping[str, Place], approved: bool = True
    ) -> dict[str, Reading]:
        """A fault of the whole check is read at the place "". Until it is `approved`, no unlisted target is probed."""
        arguments = json.loads(check.arguments)
        try:
            if check.name == "report":
                return {"": _measured(Reading(await self._report(arguments, context)), condition)}
            if check.name == "query_metrics":
                return _each_series(await self.readers.run(check, context), condition, context.language)
            if check.name == "query_db":
                return {"": _measured(Reading(await self.readers.run(check, context)), condition)}
            if not context.person.operates:
                raise ToolError("only an operator may watch a command or a target.")
            if check.name == "probe" and not approved:
                with contextlib.suppress(NeedsApproval):
                    await self.readers.run(check, context)
            hosts = {
                each.name if "host" in arguments else "": each for each in self.fleet.select(arguments.get("host"))
            }
        except ToolError as error:
            return {"": Reading(blind=str(error))}

        def request(place: str) -> Request:
            if check.name == "probe":
                return Request("probe", arguments["target"], may_probe=approved, asker=context.chat)
            cursor = known.get(place, Place()).cursor if condition.kind == "new_lines" else None
            return Request("command", arguments["command"], asker=context.chat, watch=True, cursor=cursor)

        asks = [self._ask(host, request(place), condition, context) for place, host in hosts.items()]
        return dict(zip(hosts, await asyncio.gather(*asks), strict=True))

    async def _report(self, approved: Mapping[str, str], context: Context) -> Result:
        """The one that was approved, or the creator's own correction of it."""
        report = await self.reports.require(approved["report"], context)
        corrected = (report.author, report.database) == (context.person.id, approved["database"])
        if f"#{report.id}" != approved["version"] and not corrected:
            raise ToolError(say(context.language, "watch_report_replaced", by=report.by, day=report.day))
        return await self.reports.run(report, context)

    async def _ask(self, host: Host, request: Request, condition: Condition, context: Context) -> Reading:
        try:
            response = await host.ask(request, context)
        except ToolError as error:
            return Reading(blind=self.mask(str(error)))
        if response.status == "needs_approval" and request.kind == "probe":
            return Reading(Result(say(context.language, "watch_unprobed"), host=host.name))
        if response.status != "done":
            return Reading(blind=_ACTION if response.status == "needs_approval" else self.mask(describe(response)))
        code, stdout = response.exit_code, self.mask(decode(response.stdout))
        mute = code > 1 and response.digest == _NO_OUTPUT and condition.kind != "failing"  # 1 is grep's "none"
        if mute or not 0 <= code <= 125:  # a place in such output is not kept, or old lines would come again
            response = replace(response, blind=response.blind or f"exit code {code}", cursor="", new_lines=0)
        text = self.mask(describe(replace(response, blind="")))
        text = say(context.language, "watch_from_now") if request.cursor == "" else text
        notice = say(context.language, "watch_cut") if response.truncated else ""
        reading = Reading(
            Result(text, stdout=stdout, exit_code=code, truncated=response.truncated, host=host.name, notice=notice),
            blind=clip(self.mask(decode(response.blind)), 500),
            digest=self.mask(decode(response.failing if condition.kind == "failing" else f"whole:{response.digest}")),
            cursor=well_formed(response.cursor),
            new_lines=response.new_lines,
            undecoded=self.mask(_as_utf8(response.stdout)),
        )
        return _measured(reading, condition)


def _measured(reading: Reading, condition: Condition) -> Reading:
    result = reading.result or Result("")
    if result.table:
        reading.digest = (
            "rows:" + hashlib.sha256(json.dumps([result.table.columns, result.table.rows]).encode()).hexdigest()
        )
    if condition.numeric:
        try:
            reading.level = Decimal((number := the_number(result)).rstrip("%"))
            reading.result = Result(number, host=result.host, notice=result.notice)
        except ToolError as error:
            reading.blind = reading.blind or str(error)
    elif condition.kind == "not_empty":
        output = (result.stdout or "").strip().removesuffix("-- No entries --")  # journalctl's word for nothing
        reading.level = Decimal(len(result.table.rows if result.table else output.splitlines()))
    elif condition.kind == "failing":
        reading.level = Decimal(bool(reading.digest or result.exit_code))
    elif condition.kind == "changed" and result.table and result.truncated:
        reading.blind = "the result is truncated, so a change could go unseen. Aggregate it, or select less."
    return reading


def _each_series(result: Result, condition: Condition, language: str) -> dict[str, Reading]:
    if not (rows := result.table and result.table.rows):
        raise ToolError(result.text)  # which offers near names
    if len(rows) > MAX_SERIES:
        raise ToolError(f"{len(rows)} series match, and a watch follows {MAX_SERIES}. Aggregate them, as with max by.")
    if not condition.numeric:
        return {"": _measured(Reading(result), condition)}
    partial = say(language, "metrics_partial")
    readings = {"": Reading(blind=partial)} if partial in result.notice else {}
    return readings | {str(name): _measured(Reading(Result("", stdout=value)), condition) for name, value in rows}


def _as_utf8(stream: str) -> str:
    with contextlib.suppress(UnicodeError):  # a host may send anything
        return stream.encode(errors="surrogateescape").decode(errors="replace")
    return ""
