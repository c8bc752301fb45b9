"""Reads a range in a bounded number of steps, without losing what happened between them."""

import asyncio
import math
from dataclasses import dataclass, replace

from bot.agent.spans import Span
from bot.agent.tools import ToolError
from bot.tools.metrics.client import Prometheus, QueryReply
from bot.tools.metrics.series import TimeSeries, selector

MAX_STEPS = 1440  # a day is read minute by minute
MIN_STEP = 15
FINE_STEP = 60  # a longer step is also searched for its extremes
MAX_INNER_STEPS = 28_000  # VictoriaMetrics refuses a subquery of over 30,000


@dataclass(frozen=True)
class Sampling:
    found: QueryReply
    step: int
    resolution: int  # seconds: anything shorter may have been missed


async def read_range(server: Prometheus, query: str, span: Span) -> Sampling:
    seconds = span.end - span.start
    step = max(MIN_STEP, math.ceil(seconds / MAX_STEPS))
    start = span.end - seconds // step * step
    found = await server.over(query, start, span.end, step)
    if step <= FINE_STEP:
        return Sampling(found, step, resolution=step)

    resolution = max(FINE_STEP, math.ceil(seconds / MAX_INNER_STEPS))
    if start == span.start:  # a step's extremes lie before it, and so the first one's lie before the span
        start += step
    inner = f"({query}\n)[{step}s:{resolution}s]"  # on a new line, since the query may end with a comment
    asks = [server.over(f"{extreme}_over_time({inner})", start, span.end, step) for extreme in ("max", "min")]
    try:
        highs, lows = await asyncio.gather(*asks)
    except ToolError as error:
        remarks = [*found.remarks, f"each step's least and greatest value could not be read: {error}"]
        return Sampling(replace(found, remarks=remarks), step, resolution=step)
    series = await asyncio.to_thread(_with_extremes, found.series, highs.series + lows.series)
    partial = found.partial or highs.partial or lows.partial
    return Sampling(QueryReply(series, found.remarks, partial), step, resolution)


def _with_extremes(found: list[TimeSeries], extremes: list[TimeSeries]) -> list[TimeSeries]:
    """Prometheus drops the metric's name from the extremes, and VictoriaMetrics keeps it."""
    by_name = {series.name: series for series in found}
    name_by_labels = {selector("", series.labels): series.name for series in found if not series.function}
    for extreme in extremes:
        name = extreme.name
        if name not in by_name:
            name = name_by_labels.get(selector("", extreme.labels), name)
        series = by_name.get(name, extreme)  # a series such as `load > 90` may exist only between two steps
        by_name[name] = replace(series, extremes=[*series.extremes, *extreme.points])
    return list(by_name.values())
