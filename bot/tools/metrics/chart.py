"""Series as the rows of a line chart."""

import statistics
from datetime import datetime

from bot.display.blocks import Table
from bot.masking import mask_credentials
from bot.tools.metrics.series import TimeSeries
from bot.tools.metrics.summary import Timing


def chart_rows(found: list[TimeSeries], timing: Timing) -> Table:
    names = [mask_credentials(name) for name in _legend(found)]
    lines = [_line(series) for series in found]
    times = {at for line in lines for at in line} | {found[0].points[0].at}
    times |= {at + timing.step for at in sorted(times)[:-1]}  # an empty row breaks the line at a gap
    rows: list[list[str | None]] = []
    for at in sorted(times):
        when = datetime.fromtimestamp(at, timing.zone).isoformat(timespec="seconds")
        for name, line in zip(names, lines, strict=True):
            rows.append([when, name, str(line[at]) if at in line else None])
    return Table(["time", "series", "value"], rows)


def _legend(found: list[TimeSeries]) -> list[str]:
    """Each series is named by the labels that set it apart."""
    shared = set.intersection(*(set(series.labels.items()) for series in found))
    names = []
    for series in found:
        own = sorted(series.labels.items() - shared)
        names.append(" ".join(value for _, value in own))
    if all(names) and len(set(names)) == len(names):
        return names
    return [series.name for series in found]


def _line(series: TimeSeries) -> dict[float, float]:
    """Of a step's values, the one furthest from the usual is drawn, so that a spike or a dip shows."""
    usual = statistics.median(series.numbers or [0])
    return {at: max(values, key=lambda value: abs(value - usual)) for at, values in series.by_step().items()}
