"""query_metrics: the past, from Prometheus or a server like it."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace
from zoneinfo import ZoneInfo

from bot.agent.spans import Span, read_span
from bot.agent.tools import Context, Place, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Finding, Toolset
from bot.data.charts.drawing import draw
from bot.display.blocks import Attachment, Table, clip
from bot.display.texts import say
from bot.sandbox.launcher import Launcher
from bot.tools.metrics import names
from bot.tools.metrics.chart import chart_rows
from bot.tools.metrics.client import Prometheus
from bot.tools.metrics.ranges import Sampling, read_range
from bot.tools.metrics.series import TimeSeries, selector
from bot.tools.metrics.summary import MAX_SERIES, Timing, most_telling, short_name, summary

HOUR = 3600
DAY = 86_400
COARSE_SECONDS = 180  # if a spike this long could be missed, the person is told
MAX_DRAWN = 8
MAX_REMARKS = 5
MAX_EXPLAINED = 3  # metrics of a query that matched nothing


class Metrics(Toolset):
    title = "Metrics"

    def __init__(
        self, url: str, seconds: float, launcher: Launcher, zone: ZoneInfo, headers: Mapping[str, str] | None = None
    ) -> None:
        self._server = Prometheus(url, seconds, headers or {})
        self._launcher = launcher
        self._zone = zone
        self._tool = tool_of(self.query_metrics)
        self.secrets = self._server.secrets

    def tools(self, context: Context) -> list[Tool]:
        return [self._tool] if context.person.operates else []

    def example(self, context: Context) -> str:
        return "example_metrics" if context.person.operates else ""

    async def check(self) -> list[Finding]:
        known = await self._server.names(time.time() - HOUR)
        return [("ok", f"{len(known)} metric names")]

    async def query_metrics(
        self,
        context: Context,
        query: str | None = None,
        search: str | None = None,
        start: str | None = None,
        end: str | None = None,
        chart: bool = False,
    ) -> Result:
        """Read Prometheus, also for the past. `search` finds metric names by words. `query` is PromQL, now or from
        `start` to `end` (-6h, or local ISO time). `chart` sends the person a picture."""
        span = read_span(start, end, self._zone, default_seconds=HOUR if chart else 0)
        if not query:
            known = await self._server.names(span.start - DAY)
            return Result(await asyncio.to_thread(names.search, search or "", known))

        if span.start < span.end:
            read = await read_range(self._server, query, span)
        else:
            read = Sampling(await self._server.at(query, span.end), step=0, resolution=0)
        if not read.found.series:
            return _result(await self._why_empty(query, span), [], read, context.language)

        timing = Timing(span.end, read.step, self._zone)
        found = await asyncio.to_thread(most_telling, read.found.series)
        lines = [_heading(found, span, timing), *await asyncio.to_thread(summary, found, timing)]
        pictures = []
        if chart:
            pictures.append(await self._picture(query, found, timing, context.language))
            lines.append(f"Sent a chart of the first {min(len(found), MAX_DRAWN)} series.")
        result = await asyncio.to_thread(_result, lines, found, read, context.language)
        return replace(result, files=pictures)

    async def _why_empty(self, query: str, span: Span) -> list[str]:
        lines = ["No series matched, which is not the same as zero."]
        with contextlib.suppress(ToolError):  # these are only hints, and must not hide what the server said
            known = await self._server.names(span.start - DAY)
            for name in names.metrics_in(query)[:MAX_EXPLAINED]:
                if name in known:
                    lines.append(await self._examples(selector(name, {}), span))
                else:
                    lines += (await asyncio.to_thread(names.search, name, known)).splitlines()
        return list(dict.fromkeys(lines))

    async def _examples(self, metric: str, span: Span) -> str:
        some = await self._server.at(f"topk(5, last_over_time({metric}[1h]))", span.start)
        examples = " ".join(map(short_name, some.series)) or "none at that time"
        return f"{metric} exists. Check labels, condition and time. Some of its series: {examples}"

    async def _picture(self, query: str, found: list[TimeSeries], timing: Timing, language: str) -> Attachment:
        title = clip(query, 70)
        if len(found) > MAX_DRAWN:
            title += f" ({MAX_DRAWN} / {len(found)})"
        rows = await asyncio.to_thread(chart_rows, found[:MAX_DRAWN], timing)
        drawn = await draw(self._launcher, rows, "line", title=title, language=language)
        return drawn.picture


def _heading(found: list[TimeSeries], span: Span, timing: Timing) -> str:
    if not timing.step:
        return f"{len(found)} series at {timing.clock(span.end)}:"
    heading = f"{len(found)} series every {timing.step} s from {timing.clock(span.start)} to {timing.clock(span.end)}"
    if any(series.extremes for series in found):
        return f"{heading}; a min or max lies within the step before its time:"
    return f"{heading}:"


def _result(lines: list[str], found: list[TimeSeries], read: Sampling, language: str) -> Result:
    """Adds what the model and the person must know besides, and the series as data, for watches."""
    remarks = list(dict.fromkeys(read.found.remarks))
    lines = lines + [f"The server says: {remark}" for remark in remarks[:MAX_REMARKS]]
    if len(remarks) > MAX_REMARKS:
        lines.append(f"It made {len(remarks) - MAX_REMARKS} more remarks.")
    notices = []
    if read.found.partial:
        lines.append("This result may be incomplete.")
        notices.append(say(language, "metrics_partial"))
    if len(found) > MAX_SERIES:
        notices.append(say(language, "metrics_cut", shown=MAX_SERIES, all=len(found)))
    if read.resolution > COARSE_SECONDS:
        lines.append(f"A spike shorter than {read.resolution} s may be missed. To see one, ask for a shorter range.")
        notices.append(say(language, "metrics_coarse", minutes=round(read.resolution / 60)))
    return Result(
        "\n".join(lines),
        table=Table(["series", "value"], [[series.name, series.latest] for series in found]),
        places=[Place(series.name, stdout=series.latest, labels=series.labels) for series in found],
        truncated=read.found.partial,
        notice="\n".join(notices),
    )
