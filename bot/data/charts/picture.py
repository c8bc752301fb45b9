"""Draws a plan at the size of a phone's screen."""

import io
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any

import matplotlib
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from wcwidth import wrap

from bot.data.charts.fonts import families_for
from bot.data.charts.shapes import Curve, Panel, Plan

WIDTH = 5.4  # inches
DPI = 200  # 1080 pixels, on which 11 pt is about as large as a chat's own text
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#6b4c9a", "#999999"]
SCALES = (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")
CHINESE_SCALES = (1e12, "万亿"), (1e8, "亿"), (1e4, "万")
Short = Callable[[float, int, str], str]
STYLE: Any = {
    "font.size": 11,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "grid.color": "#e3e3e3",
    "legend.frameon": False,
}


def png(chart: Plan, kind: str, title: str, font_folders: list[str], known: dict[str, str], chinese: bool) -> bytes:
    """`known` holds the colours that names had in earlier charts, and gains this one's."""
    heading = "\n".join(filter(None, [_fit(title, 42), *(_fit(line, 42) for line in chart.shown)]))
    names = [chart.axis, *(panel.title for panel in chart.panels), *(series.name for series in chart.series)]
    text = "".join([heading.replace("\n", ""), *names, *chart.labels])
    chinese = (chinese or any("一" <= char <= "鿿" for char in text)) and _can_draw("万亿", font_folders)
    if chinese:
        text += "万亿"
    short = partial(_short, scales=CHINESE_SCALES if chinese else SCALES)
    matplotlib.rcParams.update(STYLE | {"font.family": families_for(text, font_folders)})
    colours = _colours(chart.labels if kind == "pie" else [series.name for series in chart.series], known)
    figure = Figure(layout="constrained")
    if kind == "pie":
        height = _pie(figure, chart, colours, short)
    elif chart.sideways:
        height = _sideways(figure, chart, kind, colours, short)
    else:
        height = _upright(figure, chart, kind, colours, short)
    if any(len(panel.series) > 1 for panel in chart.panels):
        handles = [Patch(color=colour) for colour in colours.values()]
        figure.legend(handles, [_fit(name, 20) for name in colours], loc="outside lower center", ncols=2)
        height += 0.3 * math.ceil(len(colours) / 2)
    if heading:
        figure.suptitle(heading, fontsize=13)
    figure.set_size_inches(WIDTH, height + 0.3 * len(heading.splitlines()))
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DPI)
    return file.getvalue()


def _can_draw(text: str, font_folders: list[str]) -> bool:
    try:
        return bool(families_for(text, font_folders))
    except ValueError:
        return False


def _colours(names: list[str], known: dict[str, str]) -> dict[str, str]:
    """New names choose in alphabetical order, not by size, so that tomorrow's chart of them looks the same."""
    given: dict[str, str] = {}
    for name in sorted(set(names), key=lambda name: (name not in known, name)):
        free = [colour for colour in COLOURS if colour not in given.values()]
        given[name] = known[name] if known.get(name) in free else min(free, key=[*known.values()].count)
    known.update(given)
    return {name: given[name] for name in names}


def _upright(figure: Figure, chart: Plan, kind: str, colours: dict[str, str], short: Short) -> float:
    positions: Any = chart.positions or range(len(chart.labels))
    is_time = isinstance(positions[0], datetime)
    places = list(dates.date2num(positions) if is_time else positions)  # type: ignore[no-untyped-call]
    step = min((b - a for a, b in pairwise(places) if b > a), default=1)
    column = figure.subplots(len(chart.panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(column, chart.panels, strict=True):
        for series, shifted, width, bases in _bars(panel, places, step, kind):
            colour = colours[series.name]
            if kind != "line":
                axes.bar(shifted, series.values, width, bases, color=colour)
            else:
                for start, end in pairwise([0, *chart.breaks, len(places)]):
                    values = series.values[start:end]
                    gaps = [True, *map(math.isnan, values), True]  # a point between two is invisible without a marker
                    marked = [len(places) <= 31 or (gaps[i] and gaps[i + 2]) for i in range(len(values))]
                    axes.plot(places[start:end], values, "o-", color=colour, markersize=4, markevery=marked)
        _name(axes, panel, 42)
        axes.grid(axis="y")
        axes.yaxis.set_major_formatter(lambda value, _, unit=series.unit: short(round(value, 12), 9, unit))
    axes.set_xlabel(_fit(chart.axis, 42))
    if is_time:
        _date_ticks(axes, positions, places, step)
    elif chart.positions:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=step >= 1))
        axes.xaxis.set_major_formatter("{x:.12g}")
    else:
        every = math.ceil(len(places) / 8)
        labels = [_fit(label, 16) for label in chart.labels[::every]]
        axes.set_xticks(places[::every], labels, rotation=45, ha="right", rotation_mode="anchor")
    return 1.8 + 2.2 * len(chart.panels)


def _date_ticks(axes: Axes, moments: list[datetime], places: list[float], step: float) -> None:
    """Digits only, so that they read the same in every language."""
    days = places[-1] - places[0]
    if step >= 1:  # ticks stand on the data's own days or months, never between them
        form = "%Y-%m" if step >= 28 and all(moment.day == 1 for moment in moments) else "%m-%d\n%Y"
        chosen = [0]
        for index, place in enumerate(places):
            if place - places[chosen[-1]] >= days / (4.5 if form == "%Y-%m" else 6.5):
                chosen.append(index)
        axes.set_xticks([places[i] for i in chosen], [moments[i].strftime(form) for i in chosen])
    else:
        if days > 6:
            form = "%m-%d\n%Y"
        elif days > 0.005:
            form = "%H:%M\n%m-%d"
        else:
            form = "%H:%M:%S\n%m-%d"
        calendar: Any = dates  # which has no annotations
        axes.xaxis.set_major_locator(calendar.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(calendar.DateFormatter(form))


def _sideways(figure: Figure, chart: Plan, kind: str, colours: dict[str, str], short: Short) -> float:
    """Bars lie on their side, so that long labels stay level."""
    places = range(len(chart.labels))
    count = len(chart.panels)
    row = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    for axes, panel in zip(row, chart.panels, strict=True):
        values = [0.0]
        for series, shifted, width, bases in _bars(panel, list(places), 1, kind):
            bars = axes.barh(shifted, series.values, width, bases, color=colours[series.name])
            values += [base + value for base, value in zip(bases, series.values, strict=True) if not math.isnan(value)]
            if kind == "bar":
                axes.bar_label(bars, [short(value, 3, series.unit) for value in series.values], padding=2, fontsize=9)
        if kind == "stacked":
            _label_totals(axes, panel, short)
        room = (max(values) - min(values) or 1) * (0.1 + 0.22 * count)
        left = min(values) - room if min(values) < 0 else 0
        axes.set_xlim(left, max(values) + room)
        axes.xaxis.set_visible(False)  # every bar has its value
        axes.spines["bottom"].set_visible(False)
        _name(axes, panel, 28 // count)
    row[0].set_yticks(places, [_fit(label, 26 - 4 * count) for label in chart.labels], fontsize=10)
    row[0].set_ylim(len(places) - 0.5, -0.5)
    side_by_side = max(len(panel.series) for panel in chart.panels) if kind == "bar" else 1
    return 1 + len(places) * max(0.4, 0.2 * side_by_side)


def _label_totals(axes: Axes, panel: Panel, short: Short) -> None:
    for place, values in enumerate(zip(*(series.values for series in panel.series), strict=True)):
        parts = [value for value in values if not math.isnan(value)]
        if parts:
            end = sum(part for part in parts if part > 0)
            axes.text(end, place, " " + short(sum(parts), 3, panel.series[0].unit), va="center", fontsize=9)


def _pie(figure: Figure, chart: Plan, colours: dict[str, str], short: Short) -> float:
    axes = figure.subplots()
    (series,) = chart.series
    shares = [value / sum(series.values) for value in series.values]
    labels = [f"{share:.0%}" if share >= 0.04 else "" for share in shares]
    fills = list(colours.values())
    axes.pie(shares, labels=labels, colors=fills, startangle=90, counterclock=False, wedgeprops={"edgecolor": "w"})
    axes.set_title(_fit(series.name, 42), loc="center")
    rows = zip(chart.labels, series.values, shares, strict=True)
    keys = [f"{_fit(label, 26)}: {short(value, 3, series.unit)} ({share:.1%})" for label, value, share in rows]
    figure.legend(axes.patches, keys, loc="outside lower center")
    return 4 + 0.3 * len(keys)


def _bars(panel: Panel, places: list[float], step: float, kind: str) -> Iterator[tuple[Curve, Any, float, Any]]:
    """Each series, with the middles, width and bases of its bars. In a stack, losses pile up below zero."""
    lanes = 1 if kind == "stacked" else len(panel.series)
    width = 0.8 * step / lanes
    heights = defaultdict[tuple[int, int, bool], float](float)
    for index, series in enumerate(panel.series):
        lane = index % lanes
        bases = []
        for place, value in enumerate(series.values):
            bases.append(heights[lane, place, value < 0])
            heights[lane, place, value < 0] += 0 if math.isnan(value) else value
        yield series, [place + width * (lane + 0.5) - 0.4 * step for place in places], width, bases


def _name(axes: Axes, panel: Panel, width: int) -> None:
    axes.set_title(_fit(panel.title or (panel.series[0].name if len(panel.series) == 1 else ""), width))


def _short(value: float, digits: int, unit: str, scales: tuple[tuple[float, str], ...]) -> str:
    """Such as 1.23M. Below 10,000 a number keeps all its whole digits."""
    if math.isnan(value):
        return ""
    for size, suffix in scales:
        if abs(value) >= max(size, 1e4):
            return f"{float(f'{value / size:.{digits}g}'):.12g}{suffix}{unit}"
    return f"{value:,.{max(digits, 4)}g}{unit}"


def _fit(text: str, width: int) -> str:
    """At most two lines. The end is kept, since long names often differ only there."""
    lines = wrap(text[:200] + text[200:][-50:], width)
    if len(lines) > 2:
        lines = [lines[0], "…" + wrap(text[:-51:-1], width - 1)[0][::-1]]
    return "\n".join(lines)
