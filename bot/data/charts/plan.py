"""Decides what a chart shows: its axis, its series, and what has to be left out."""

import math

from bot.data.charts.axis import DATE, fill_clock, place
from bot.data.charts.cells import Cells, ResultColumn, are_periods, is_key, numbers_of, unit_of
from bot.data.charts.groups import by_group, names_groups
from bot.data.charts.shapes import MAX_SERIES, NULL, Curve, Panel, Plan, printable, size_of

MAX_PANELS = 3
MAX_BARS = 48
MAX_CATEGORIES = 20
MAX_SLICES = 8
SCALE_GAP = 15  # a series this many times smaller than another would be a flat line beside it

_HOURS_OR_MINUTES = {NULL, *(str(number) for number in range(60)), *(f"{number:02}" for number in range(10))}


def plan(names: list[str], rows: list[Cells], kind: str) -> Plan:
    """Raises ValueError, with advice for the model, if the rows cannot be drawn."""
    if not rows:
        raise ValueError("the query returned no rows, so there is nothing to draw.")
    axis, *others = _columns(names, rows)
    groups = None
    if kind != "pie" and len(others) > 1 and names_groups(axis, others[0], kind):
        groups = others.pop(0)
        if groups.numbers is None and _holds_dates(groups) and not _holds_dates(axis):
            axis, groups = groups, axis  # in (game, day, amount), the day is the axis

    measures = _measures(others)
    if groups:
        chart = by_group(axis, groups, measures, kind)
    else:
        chart = Plan(axis.name, [printable(cell) for cell in axis.cells], [Panel("", measures)])
    drawn = {series.name for series in measures}
    chart.omit([column.name for column in others if column.name not in drawn], "they hold no amounts")

    if kind == "pie":
        _slice(chart)
        return chart
    if not groups:
        _split_by_scale(chart, math.inf if kind == "stacked" else SCALE_GAP)
        _note_repeats(chart)
    _limit_panels(chart)
    fill_clock(chart)
    place(chart, kind)
    if kind != "line" and not chart.positions:
        _fit_bars(chart, kind)
    return chart


def _columns(names: list[str], rows: list[Cells]) -> list[ResultColumn]:
    names = [printable(name) for name in names]
    columns = []
    for index, name in enumerate(names):
        cells = [row[index] for row in rows]
        distinct_name = f"{name} ({index + 1})" if names.count(name) > 1 else name
        columns.append(ResultColumn(distinct_name, cells, numbers_of(cells)))
    return columns


def _holds_dates(column: ResultColumn) -> bool:
    return bool(DATE.match(column.cells[0] or ""))


def _measures(columns: list[ResultColumn]) -> list[Curve]:
    """The columns of amounts. An id or a year counts as one only if there is no other."""
    numeric = [Curve(each.name, each.numbers, unit_of(each.name, each.cells)) for each in columns if each.numbers]
    if not numeric:
        raise ValueError("no column after the first holds plain numbers. Select the axis, then the numbers to draw.")
    amounts = [series for series in numeric if not is_key(series.name, series.present)]
    return amounts or numeric


def _split_by_scale(chart: Plan, gap: float) -> None:
    measures = chart.series
    chart.omit([series.name for series in measures[MAX_SERIES:]], f"only {MAX_SERIES} series fit")
    chart.panels = []
    for series in measures[:MAX_SERIES]:
        fitting = [panel for panel in chart.panels if _shares_scale(series, panel, gap)]
        if fitting:
            fitting[0].series.append(series)
        else:
            chart.panels.append(Panel("", [series]))


def _shares_scale(series: Curve, panel: Panel, gap: float) -> bool:
    if series.unit != panel.series[0].unit:
        return False
    peaks = [each.peak for each in (series, *panel.series) if each.peak]
    return not peaks or max(peaks) <= gap * min(peaks)


def _note_repeats(chart: Plan) -> None:
    if len(set(chart.labels)) < len(chart.labels):
        chart.left_out.append(f"Values of {chart.axis} repeat and were not added up; GROUP BY it if they should be.")


def _limit_panels(chart: Plan) -> None:
    names = [panel.title or ", ".join(series.name for series in panel.series) for panel in chart.panels[MAX_PANELS:]]
    chart.omit(names, f"only {MAX_PANELS} scales fit")
    del chart.panels[MAX_PANELS:]


def _fit_bars(chart: Plan, kind: str) -> None:
    """Categories lie on their side, and only the largest stay if there are too many."""
    side_by_side = 1 if kind == "stacked" else max(len(panel.series) for panel in chart.panels)
    limit = min(MAX_CATEGORIES, MAX_BARS // side_by_side)
    total = len(chart.labels)
    if total > limit and (set(chart.labels) <= _HOURS_OR_MINUTES or are_periods(chart.axis, chart.labels)):
        return  # the lowest period may be the outage, so periods are never cut; upright, they all fit
    chart.sideways = True
    sizes = [sum(size_of(series.values[index]) for series in chart.panels[0].series) for index in range(total)]
    largest = sorted(range(total), key=sizes.__getitem__, reverse=True)[:limit]
    chart.keep(sorted(largest))
    chart.note_cut(chart.axis, len(largest), total)


def _slice(chart: Plan) -> None:
    series, *others = chart.series
    chart.omit([each.name for each in others], "a pie shows one series")
    if min(series.present) < 0 or not series.peak:
        raise ValueError(f"a pie cannot show {series.name}, which has negative values or only zeros. Use kind=bar.")
    totals: dict[str, float] = {}
    for label, value in zip(chart.labels, series.values, strict=True):
        totals[label] = totals.get(label, 0) + size_of(value)

    labels = [label for label in totals if totals[label]]
    labels.sort(key=totals.__getitem__, reverse=True)
    values = [totals[label] for label in labels]
    if len(labels) < len(totals):
        chart.left_out.append(f"Left out: {len(totals) - len(labels)} values of {chart.axis} with zero or NULL.")
    if len(labels) > MAX_SLICES:
        own_slices = MAX_SLICES - 1
        rest = values[own_slices:]
        labels = [*labels[:own_slices], f"… (+{len(rest)})"]
        values = [*values[:own_slices], sum(rest)]
        chart.left_out.append(f"The {len(rest)} smallest are one slice.")
    chart.labels = labels
    chart.panels = [Panel(series.name, [Curve(series.name, values, series.unit)])]
