"""Decides what a chart shows: its axis, its series, and what has to be left out."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any

from bot.data.charts.cells import Cells, are_periods, is_key, numbers_of, unit_of

MAX_SERIES, MAX_PANELS, MAX_BARS, MAX_CATEGORIES, MAX_SLICES = 8, 3, 48, 20, 8
SCALE_GAP = 15  # a series this many times smaller than another would be a flat line beside it
DAY = 24 * 60
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:00)?")
_DATE = re.compile(r"(19|2\d)\d\d[-/]?\d\d")


@dataclass
class Series:
    name: str
    values: list[float]  # NaN is a gap
    unit: str = ""

    @property
    def present(self) -> list[float]:
        return [value for value in self.values if not math.isnan(value)]

    @property
    def peak(self) -> float:
        return max(map(abs, self.present), default=0)


@dataclass
class Panel:
    title: str
    series: list[Series]


@dataclass
class Plan:
    axis: str
    labels: list[str]
    panels: list[Panel]
    positions: list[datetime] | list[float] | None = None  # None for categories
    left_out: list[str] = field(default_factory=list)  # for the model
    shown: list[str] = field(default_factory=list)  # for the picture, such as "game: 20 / 57"
    omitted: list[str] = field(default_factory=list)  # for the person
    breaks: list[int] = field(default_factory=list)  # the indexes of positions that a line does not lead up to
    sideways: bool = False

    @property
    def series(self) -> list[Series]:
        return [series for panel in self.panels for series in panel.series]

    def omit(self, names: list[str], why: str) -> None:
        if names:
            self.left_out.append(f"Left out, as {why}: {', '.join(names)}.")
            self.omitted += names

    def keep(self, indexes: list[int]) -> None:
        self.labels = [self.labels[index] for index in indexes]
        for series in self.series:
            series.values = [series.values[index] for index in indexes]


def printable(text: str | None) -> str:
    line = " ".join(("NULL" if text is None else text).split())
    visible = (char for char in line if unicodedata.category(char) not in ("Cc", "Cf", "Cs"))
    return re.sub("[\ufe00-\ufe0f]", "", "".join(visible)) or '""'


def plan(columns: list[str], rows: list[Cells], kind: str) -> Plan:
    """Raises ValueError, with advice for the model, if the rows cannot be drawn."""
    if not rows:
        raise ValueError("the query returned no rows, so there is nothing to draw.")
    names, cells = [printable(name) for name in columns], [list(column) for column in zip(*rows, strict=True)]
    names = [f"{name} ({index})" if names.count(name) > 1 else name for index, name in enumerate(names, 1)]
    numbers = [numbers_of(column) for column in cells]
    grouped = kind != "pie" and len(cells) > 2 and _names_groups(names[1], cells[0], cells[1], numbers[1], kind)
    if grouped and numbers[1] is None and _DATE.match(cells[1][0] or "") and not _DATE.match(cells[0][0] or ""):
        names[:2], cells[:2] = names[1::-1], cells[1::-1]  # in (game, day, amount), the day is the axis
    first = 2 if grouped else 1
    rest = zip(names[first:], numbers[first:], cells[first:], strict=True)
    measures = [Series(name, values, unit_of(name, column)) for name, values, column in rest if values]
    measures = [series for series in measures if not is_key(series.name, series.present)] or measures
    if not measures:
        raise ValueError("no column after the first holds plain numbers. Select the axis, then the numbers to draw.")
    labels = [printable(cell) for cell in cells[0]]
    chart = Plan(names[0], labels, [Panel("", measures)])
    if grouped:
        chart = _by_group(names, cells[0], cells[1], measures, kind)
    chart.omit([name for name in names[first:] if name not in {each.name for each in measures}], "they hold no amounts")
    if kind == "pie":
        _slice(chart)
        return chart
    if not grouped:
        _split_by_scale(chart, measures, math.inf if kind == "stacked" else SCALE_GAP)
        if len(set(labels)) < len(labels):
            chart.left_out.append(
                f"Values of {chart.axis} repeat and were not added up; GROUP BY it if they should be."
            )
    extra = [panel.title or ", ".join(each.name for each in panel.series) for panel in chart.panels[MAX_PANELS:]]
    chart.omit(extra, f"only {MAX_PANELS} scales fit")
    del chart.panels[MAX_PANELS:]
    _fill_clock(chart)
    _place(chart, kind)
    if kind != "line" and not chart.positions:
        side_by_side = 1 if kind == "stacked" else max(len(panel.series) for panel in chart.panels)
        limit = min(MAX_CATEGORIES, MAX_BARS // side_by_side)
        # The lowest period may be the outage, so periods are never cut: upright, they all fit.
        on_a_clock = set(chart.labels) <= {"NULL", *map(str, range(60)), *map("{:02}".format, range(10))}
        chart.sideways = len(chart.labels) <= limit or not (on_a_clock or are_periods(chart.axis, chart.labels))
        if chart.sideways:
            _keep_largest(chart, limit)
    return chart


def _names_groups(name: str, axis: Cells, second: Cells, numbers: list[float] | None, kind: str) -> bool:
    """Whether the rows are like (day, game, amount), where each game is a series. A game may be a numeric id."""
    is_name = numbers is None or is_key(name, numbers)
    if len(set(axis)) == len(axis):
        return kind == "line" and any(second) and is_name and len(set(second)) <= len(axis) / 2
    if is_name:
        return any(second)
    whole = all(cell.isdecimal() for cell in second if cell)
    few = len(set(second)) <= (len(axis) - 1 if whole else len(axis) / 2) or are_periods(name, [*map(str, second)])
    return few and len(set(zip(axis, second, strict=True))) == len(axis)


def _by_group(names: list[str], axis: Cells, groups: Cells, measures: list[Series], kind: str) -> Plan:
    if len(set(zip(axis, groups, strict=True))) < len(axis):
        raise ValueError(f"several rows have the same {names[0]} and {names[1]}. GROUP BY both.")
    sizes = dict.fromkeys(groups, 0.0)
    for group, value in zip(groups, measures[0].values, strict=True):
        sizes[group] += _size(value)
    places, ranked = list(dict.fromkeys(axis)), sorted(sizes, key=lambda group: -sizes[group])
    folds = kind == "stacked" and len(ranked) > MAX_SERIES  # a stack must keep its height
    largest = ranked[: MAX_SERIES - folds]
    parts = [(printable(group), {group}) for group in largest]
    parts += [(f"… (+{len(ranked) - len(largest)})", set(ranked[len(largest) :]))] * folds

    def series(measure: Series, name: str, members: set[str | None]) -> Series:
        totals: dict[str | None, float] = {}
        for place, group, value in zip(axis, groups, measure.values, strict=True):
            if group in members and not math.isnan(value):
                totals[place] = totals.get(place, 0) + value
        return Series(name, [totals.get(place, math.nan) for place in places], measure.unit)

    panels = [Panel(measure.name, [series(measure, *part) for part in parts]) for measure in measures]
    chart = Plan(names[0], [printable(place) for place in places], panels)
    if not folds:
        _note_cut(chart, names[1], len(largest), len(sizes))
    return chart


def _split_by_scale(chart: Plan, measures: list[Series], gap: float) -> None:
    chart.omit([series.name for series in measures[MAX_SERIES:]], f"only {MAX_SERIES} series fit")
    chart.panels = []
    for series in measures[:MAX_SERIES]:
        for panel in chart.panels:
            peaks = [each.peak for each in (series, *panel.series) if each.peak]
            if series.unit == panel.series[0].unit and (not peaks or max(peaks) <= gap * min(peaks)):
                panel.series.append(series)
                break
        else:
            chart.panels.append(Panel("", [series]))


def _fill_clock(chart: Plan) -> None:
    """In 08:00, 09:00, 11:00, the hour that has no row may be the outage, so it becomes a gap."""
    if len(chart.labels) < 3 or not all(map(_CLOCK.fullmatch, chart.labels)):
        return
    minutes = [int(hour) * 60 + int(minute) for hour, minute, *_ in (label.split(":") for label in chart.labels)]
    leaps = [(later - earlier) % DAY or DAY for earlier, later in pairwise(minutes)]  # they may pass midnight
    step, span = min(leaps), sum(leaps)
    if span >= DAY or any(leap % step for leap in leaps):  # out of order, or at no regular step
        return
    slots = [minute % DAY for minute in range(minutes[0], minutes[0] + span + 1, step)]
    labels = dict(zip(minutes, chart.labels, strict=True))
    chart.labels = [labels.get(slot, f"{slot // 60:02}:{slot % 60:02}") for slot in slots]
    for series in chart.series:
        values = dict(zip(minutes, series.values, strict=True))
        series.values = [values.get(slot, math.nan) for slot in slots]
    if missing := len(slots) - len(minutes):
        chart.left_out.append(f"Values of {chart.axis} that have no row, and are drawn as gaps: {missing}.")


def _place(chart: Plan, kind: str) -> None:
    """Puts dates, and numbers that are not mere names, on a true axis."""
    known = {index: label for index, label in enumerate(chart.labels) if label != "NULL"}
    try:
        dates = {index: _date(label) for index, label in known.items()}
        order = sorted(dates, key=dates.__getitem__)
        zone = dates[order[0]].tzinfo if order else None
        chart.positions = [dates[i].astimezone(zone).replace(tzinfo=None) if zone else dates[i] for i in order]
    except (ValueError, TypeError):  # TypeError: only some have a time zone
        numbers = numbers_of([None if ":" in label else label for label in known.values()]) or [math.nan]
        steps = numbers == sorted(set(numbers)) and numbers[-1] - numbers[0] < 2 * len(numbers)
        if any(map(math.isnan, numbers)) or not (kind == "line" or (steps and len(numbers) > 12)):
            return
        if all(map(_DATE.fullmatch, known.values())):  # 202612 and 202701 are one month or week apart, not 89
            return
        order = [index for _, index in sorted(zip(numbers, known, strict=True))]
        chart.positions = sorted(numbers)
    if len(set(chart.positions)) < 2 or (kind != "line" and len(set(chart.positions)) < len(order)):
        chart.positions = None  # one place makes no axis, and bars in one place would hide each other
        return
    if len(order) < len(chart.labels):
        chart.omit([f"{chart.axis} = NULL"], f"{len(chart.labels) - len(order)} rows have no place on the axis")
    chart.keep(order)
    chart.breaks = _after_missing_steps(chart.positions)
    if chart.breaks:
        after = ", ".join(chart.labels[index - 1] for index in chart.breaks[:5]) + ", …" * (len(chart.breaks) > 5)
        chart.left_out.append(f"There are no rows, and so gaps, after {chart.axis} = {after}.")


def _after_missing_steps(positions: list[Any]) -> list[int]:
    """Where a regular axis skips a step. A line drawn across it would hide an outage."""
    leaps = [later - earlier for earlier, later in pairwise(positions)]
    longest = 1.5 * min(filter(None, leaps))  # months differ in length
    skips = [index for index, leap in enumerate(leaps, 1) if leap > longest]
    return skips if len(skips) < len(leaps) / 2 else []


def _date(text: str) -> datetime:
    if not _DATE.match(text):
        raise ValueError(text)
    return datetime.fromisoformat(text.replace("/", "-") + ("-01" if len(text) == 7 else ""))


def _keep_largest(chart: Plan, limit: int) -> None:
    sizes = [sum(map(_size, values)) for values in zip(*(each.values for each in chart.panels[0].series), strict=True)]
    chart.keep(sorted(sorted(range(len(sizes)), key=lambda index: -sizes[index])[:limit]))
    _note_cut(chart, chart.axis, len(chart.labels), len(sizes))


def _slice(chart: Plan) -> None:
    series, *others = chart.series
    chart.omit([each.name for each in others], "a pie shows one series")
    if min(series.present) < 0 or not series.peak:
        raise ValueError(f"a pie cannot show {series.name}, which has negative values or only zeros. Use kind=bar.")
    totals: dict[str, float] = {}
    for label, value in zip(chart.labels, series.values, strict=True):
        totals[label] = totals.get(label, 0) + _size(value)
    slices = sorted(((label, total) for label, total in totals.items() if total), key=lambda each: -each[1])
    if len(slices) < len(totals):
        chart.left_out.append(f"Left out: {len(totals) - len(slices)} values of {chart.axis} with zero or NULL.")
    if len(slices) > MAX_SLICES:
        rest = slices[MAX_SLICES - 1 :]
        slices[MAX_SLICES - 1 :] = [(f"… (+{len(rest)})", sum(total for _, total in rest))]
        chart.left_out.append(f"The {len(rest)} smallest are one slice.")
    chart.labels = [label for label, _ in slices]
    chart.panels = [Panel(series.name, [Series(series.name, [total for _, total in slices], series.unit)])]


def _size(value: float) -> float:
    return 0 if math.isnan(value) else abs(value)


def _note_cut(chart: Plan, name: str, kept: int, total: int) -> None:
    if kept < total:
        chart.left_out.append(f"Only the {kept} largest of {total} values of {name} are shown.")
        chart.shown.append(f"{name}: {kept} / {total}")
