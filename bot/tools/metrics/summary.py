"""Series in a few words each, for the model."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.display.blocks import clip
from bot.masking import mask_credentials
from bot.tools.metrics.series import Point, TimeSeries

MAX_SERIES = 20
MAX_SHAPES = 4  # with more series than this, none is given part by part
PARTS = 12


@dataclass(frozen=True)
class Timing:
    end: float
    step: int  # 0 for a single moment
    zone: ZoneInfo

    def clock(self, at: float) -> str:
        return f"{datetime.fromtimestamp(at, self.zone):%m-%d %H:%M}"


def most_telling(found: list[TimeSeries]) -> list[TimeSeries]:
    """Those that moved most come first, then those far from the rest: one `up` at 0 among a hundred at 1 is kept."""
    usual_peak = statistics.median_high(max(series.numbers, default=0) for series in found)

    def interest(series: TimeSeries) -> tuple[float, float]:
        values = series.numbers or [0]
        return max(values) - min(values), abs(max(values) - usual_peak)

    return sorted(found, key=interest, reverse=True)


def summary(found: list[TimeSeries], timing: Timing) -> list[str]:
    with_shape = len(found) <= MAX_SHAPES
    lines = [f"{short_name(series)}: {_course(series, timing, with_shape)}" for series in found[:MAX_SERIES]]
    rest = [value for series in found[MAX_SERIES:] for value in series.numbers]
    if rest:
        lines.append(f"{len(found) - MAX_SERIES} more series, all from {_short(min(rest))} to {_short(max(rest))}.")
    if any(series.function for series in found):
        lines.append("A native histogram is given as its count and sum. For a percentile, use histogram_quantile().")
    return lines


def short_name(series: TimeSeries) -> str:
    return clip(mask_credentials(series.name), 300)  # masked first, since a cut secret would not be recognised


def _course(series: TimeSeries, timing: Timing, with_shape: bool) -> str:
    points = [point for point in series.points if math.isfinite(point.value)]
    if not points or (len(series.points) == 1 and not timing.step):
        return series.latest
    words = [f"first {_short(points[0].value)} at {timing.clock(points[0].at)}", f"last {_short(points[-1].value)}"]
    words += _odd_points(series)
    if timing.step:
        words += _absences(points, timing)

    steps = series.by_step()
    lows = [Point(at, min(values)) for at, values in steps.items()]
    highs = [Point(at, max(values)) for at, values in steps.items()]
    lowest = min(lows, key=lambda point: point.value)
    highest = max(highs, key=lambda point: point.value)
    if lowest.value == highest.value:
        return ", ".join(["constant", *words])
    near = (highest.value - lowest.value) / 4
    words.append(f"mean {_short(statistics.fmean(point.value for point in points))}")
    words.append(f"min {_extreme(lowest, lows, near, timing)}")
    words.append(f"max {_extreme(highest, highs, near, timing)}")
    if with_shape and len(highs) > PARTS:
        words.append(f"max of each twelfth: {_shape(highs)}")
    return ", ".join(words)


def _odd_points(series: TimeSeries) -> list[str]:
    odd = [str(point.value) for point in series.points if not math.isfinite(point.value)]
    if not odd:
        return []
    return [f"{len(odd)} points are {' or '.join(sorted(set(odd)))}, and count as no data"]


def _absences(points: Sequence[Point], timing: Timing) -> list[str]:
    words = []
    if timing.end - points[-1].at > 2 * timing.step + 60:
        words.append(f"no data after {timing.clock(points[-1].at)}")
    neighbours = itertools.pairwise(point.at for point in points)
    gaps = [(before, after) for before, after in neighbours if after - before > 1.5 * timing.step]
    if gaps:
        before, after = max(gaps, key=lambda gap: gap[1] - gap[0])
        words.append(f"{len(gaps)} gap(s), the longest from {timing.clock(before)} to {timing.clock(after)}")
    return words


def _extreme(extreme: Point, points: list[Point], near: float, timing: Timing) -> str:
    """With how long the series stayed within `near` of it."""
    first = points.index(extreme)
    last = first
    while first > 0 and abs(points[first - 1].value - extreme.value) < near:
        first -= 1
    while last + 1 < len(points) and abs(points[last + 1].value - extreme.value) < near:
        last += 1
    stayed = f"near it {timing.clock(points[first].at)} to {timing.clock(points[last].at)}"
    return f"{_short(extreme.value)} at {timing.clock(extreme.at)} ({stayed})"


def _shape(highs: list[Point]) -> str:
    edges = [number * len(highs) // PARTS for number in range(PARTS + 1)]
    peaks = [max(point.value for point in highs[start:end]) for start, end in itertools.pairwise(edges)]
    return " ".join(map(_short, peaks))


def _short(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
