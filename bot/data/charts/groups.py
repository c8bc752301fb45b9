"""Rows like (day, game, amount), where each game is a series."""

import math

from bot.data.charts.cells import ResultColumn, are_periods, is_key
from bot.data.charts.shapes import MAX_SERIES, Curve, Panel, Plan, printable, size_of


def names_groups(axis: ResultColumn, second: ResultColumn, kind: str) -> bool:
    """Whether the second column names the series. It may be a numeric id."""
    rows = len(axis.cells)
    groups = len(set(second.cells))
    holds_names = second.numbers is None or is_key(second.name, second.numbers)
    axis_repeats = len(set(axis.cells)) < rows
    if not axis_repeats:
        return kind == "line" and holds_names and any(second.cells) and groups <= rows / 2
    if holds_names:
        return any(second.cells)

    are_whole = all(cell.isdecimal() for cell in second.cells if cell)
    are_few = groups < rows if are_whole else groups <= rows / 2
    if are_few or are_periods(second.name, [str(cell) for cell in second.cells]):
        return _pairs_are_distinct(axis, second)
    return False


def by_group(axis: ResultColumn, groups: ResultColumn, measures: list[Curve], kind: str) -> Plan:
    """A panel for each measure, and in it a series for each of the largest groups."""
    if not _pairs_are_distinct(axis, groups):
        raise ValueError(f"several rows have the same {axis.name} and {groups.name}. GROUP BY both.")
    sizes = dict.fromkeys(groups.cells, 0.0)
    for group, value in zip(groups.cells, measures[0].values, strict=True):
        sizes[group] += size_of(value)
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)

    # A stack must keep its height, so there the smallest groups become one series instead of being left out.
    joins_the_rest = kind == "stacked" and len(ranked) > MAX_SERIES
    own_series = MAX_SERIES - 1 if joins_the_rest else MAX_SERIES
    parts = [(printable(group), {group}) for group in ranked[:own_series]]
    if joins_the_rest:
        rest = set(ranked[own_series:])
        parts.append((f"… (+{len(rest)})", rest))

    places = list(dict.fromkeys(axis.cells))
    panels = []
    for measure in measures:
        panel = Panel(measure.name, [])
        for name, members in parts:
            totals = _totals(axis, groups, measure, members)
            panel.series.append(Curve(name, [totals.get(place, math.nan) for place in places], measure.unit))
        panels.append(panel)
    chart = Plan(axis.name, [printable(place) for place in places], panels)
    if not joins_the_rest:
        chart.note_cut(groups.name, len(parts), len(ranked))
    return chart


def _totals(
    axis: ResultColumn, groups: ResultColumn, measure: Curve, members: set[str | None]
) -> dict[str | None, float]:
    """The sum of some groups, at each place on the axis where they have a value."""
    totals: dict[str | None, float] = {}
    for place, group, value in zip(axis.cells, groups.cells, measure.values, strict=True):
        if group in members and not math.isnan(value):
            totals[place] = totals.get(place, 0) + value
    return totals


def _pairs_are_distinct(axis: ResultColumn, groups: ResultColumn) -> bool:
    return len(set(zip(axis.cells, groups.cells, strict=True))) == len(axis.cells)
