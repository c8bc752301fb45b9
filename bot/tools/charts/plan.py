"""Decides what a chart shows: its axis, its series, and what has to be left out."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from datetime import datetime

MAX_SERIES, MAX_PANELS, MAX_BARS, MAX_CATEGORIES, MAX_SLICES = 8, 3, 48, 20, 8
SCALE_GAP = 15  # a series this many times smaller than another would be a flat line beside it
_DATE = re.compile(r"(19|2\d)\d\d[-/]?\d\d")
Cells = list[str | None]


@dataclass
class Series:
    name: str
    values: list[float]  # NaN is a gap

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

    @property
    def series(self) -> list[Series]:
        return [series for panel in self.panels for series in panel.series]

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
    numbers = [_numbers(column) for column in cells]
    grouped = kind != "pie" and len(cells) > 2 and _names_groups(cells[0], cells[1], numbers[1], kind)
    if grouped and numbers[1] is None and _DATE.match(cells[1][0] or "") and not _DATE.match(cells[0][0] or ""):
        names[:2], cells[:2] = names[1::-1], cells[1::-1]  # in (game, day, amount), the day is the axis
    first = 2 if grouped else 1
    measures = [Series(name, values) for name, values in zip(names[first:], numbers[first:], strict=True) if values]
    if not measures:
        raise ValueError("no column after the first holds plain numbers. Select the axis, then the numbers to draw.")
    labels = [printable(cell) for cell in cells[0]]
    chart = _by_group(names, cells[0], cells[1], measures) if grouped else Plan(names[0], labels, [Panel("", measures)])
    if unused := [name for name, values in zip(names[first:], numbers[first:], strict=True) if not values]:
        chart.left_out.append(f"Left out, as they do not hold plain numbers: {', '.join(unused)}.")
    if kind == "pie":
        _slice(chart)
        return chart
    if not grouped:
        _split_by_scale(chart, measures)
        if len(set(labels)) < len(labels):
            chart.left_out.append(
                f"Values of {chart.axis} repeat and were not added up; GROUP BY it if they should be."
            )
    if extra := chart.panels[MAX_PANELS:]:
        dropped = [panel.title or ", ".join(series.name for series in panel.series) for panel in extra]
        chart.left_out.append(f"Left out, as only {MAX_PANELS} scales fit: {', '.join(dropped)}.")
        del chart.panels[MAX_PANELS:]
    _place(chart, kind)
    if kind == "bar" and not chart.positions:
        _keep_largest(chart)
    return chart


def _numbers(cells: Cells) -> list[float] | None:
    try:
        values = [float(cell or "nan") for cell in cells]
    except ValueError:
        return None
    return (
        [value if math.isfinite(value) else math.nan for value in values] if any(map(math.isfinite, values)) else None
    )


def _names_groups(axis: Cells, second: Cells, numbers: list[float] | None, kind: str) -> bool:
    """Whether the rows are like (day, game, amount), where each game is a series. A game may be a numeric id."""
    if len(set(axis)) == len(axis):
        return kind == "line" and any(second) and numbers is None and len(set(second)) <= len(axis) / 2
    pairs = set(zip(axis, second, strict=True))
    return (numbers is None and any(second)) or (len(pairs) == len(axis) and len(set(second)) <= len(axis) / 2)


def _by_group(names: list[str], axis: Cells, groups: Cells, measures: list[Series]) -> Plan:
    row_of = {pair: row for row, pair in enumerate(zip(axis, groups, strict=True))}
    if len(row_of) < len(axis):
        raise ValueError(f"several rows have the same {names[0]} and {names[1]}. GROUP BY both.")
    sizes = dict.fromkeys(groups, 0.0)
    for group, value in zip(groups, measures[0].values, strict=True):
        sizes[group] += _size(value)
    places, largest = list(dict.fromkeys(axis)), sorted(sizes, key=lambda group: -sizes[group])[:MAX_SERIES]

    def series(measure: Series, group: str | None) -> Series:
        rows = (row_of.get((place, group)) for place in places)
        return Series(printable(group), [math.nan if row is None else measure.values[row] for row in rows])

    panels = [Panel(measure.name, [series(measure, group) for group in largest]) for measure in measures]
    chart = Plan(names[0], [printable(place) for place in places], panels)
    _note_cut(chart, names[1], len(largest), len(sizes))
    return chart


def _split_by_scale(chart: Plan, measures: list[Series]) -> None:
    if extra := [series.name for series in measures[MAX_SERIES:]]:
        chart.left_out.append(f"Left out, as only {MAX_SERIES} series fit: {', '.join(extra)}.")
    chart.panels = []
    for series in measures[:MAX_SERIES]:
        for panel in chart.panels:
            peaks = [each.peak for each in (series, *panel.series) if each.peak]
            if not peaks or max(peaks) <= SCALE_GAP * min(peaks):
                panel.series.append(series)
                break
        else:
            chart.panels.append(Panel("", [series]))


def _place(chart: Plan, kind: str) -> None:
    """Puts dates, and numbers that are not mere names, on a true axis."""
    known = {index: label for index, label in enumerate(chart.labels) if label != "NULL"}
    try:
        dates = {index: _date(label) for index, label in known.items()}
        order = sorted(dates, key=dates.__getitem__)
        zone = dates[order[0]].tzinfo if order else None
        chart.positions = [dates[i].astimezone(zone).replace(tzinfo=None) if zone else dates[i] for i in order]
    except (ValueError, TypeError):  # TypeError: only some have a time zone
        numbers = _numbers(list(known.values())) or [math.nan]
        steps = numbers == sorted(set(numbers)) and numbers[-1] - numbers[0] < 2 * len(numbers)
        if any(map(math.isnan, numbers)) or not (kind == "line" or (steps and len(numbers) > 12)):
            return
        if all(map(_DATE.fullmatch, known.values())):  # 202612 and 202701 are one month or week apart, not 89
            return
        order = [index for _, index in sorted(zip(numbers, known, strict=True))]
        chart.positions = sorted(numbers)
    if len(set(chart.positions)) < 2 or (kind == "bar" and len(set(chart.positions)) < len(order)):
        chart.positions = None  # one place makes no axis, and bars in one place would hide each other
        return
    if len(order) < len(chart.labels):
        chart.left_out.append(f"Left out: {len(chart.labels) - len(order)} rows whose {chart.axis} is NULL.")
    chart.keep(order)


def _date(text: str) -> datetime:
    if not _DATE.match(text):
        raise ValueError(text)
    return datetime.fromisoformat(text.replace("/", "-") + ("-01" if len(text) == 7 else ""))


def _keep_largest(chart: Plan) -> None:
    limit = min(MAX_CATEGORIES, MAX_BARS // max(len(panel.series) for panel in chart.panels))
    sizes = [sum(map(_size, values)) for values in zip(*(each.values for each in chart.panels[0].series), strict=True)]
    chart.keep(sorted(sorted(range(len(sizes)), key=lambda index: -sizes[index])[:limit]))
    _note_cut(chart, chart.axis, len(chart.labels), len(sizes))


def _slice(chart: Plan) -> None:
    series, *others = chart.series
    if others:
        chart.left_out.append(f"Left out, as a pie shows one series: {', '.join(each.name for each in others)}.")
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
    chart.panels = [Panel(series.name, [Series(series.name, [total for _, total in slices])])]


def _size(value: float) -> float:
    return 0 if math.isnan(value) else abs(value)


def _note_cut(chart: Plan, name: str, kept: int, total: int) -> None:
    if kept < total:
        chart.left_out.append(f"Only the {kept} largest of {total} values of {name} are shown.")
        chart.shown.append(f"{name}: {kept} / {total}")
