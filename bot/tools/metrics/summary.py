"""Series in a few words each, for the model."""

import itertools
import math
from collections.abc import Callable

from bot.display.blocks import clip
from bot.tools.metrics.client import Series

MAX_SERIES, MAX_SHAPES, PARTS = 20, 4, 12
Clock = Callable[[float], str]


def most_telling(found: list[Series]) -> list[Series]:
    """Those that moved most come first, then those far from the rest: one `up` at 0 among a hundred at 1 is kept."""
    peaks = sorted(max(_numbers(series), default=0) for series in found)

    def interest(series: Series) -> tuple[float, float]:
        values = _numbers(series) or [0]
        return max(values) - min(values), abs(max(values) - peaks[len(peaks) // 2])

    return sorted(found, key=interest, reverse=True)


def summary(found: list[Series], clock: Clock, step: float, end: float) -> list[str]:
    lines = [
        f"{clip(series.name, 300)}: {_course(series, clock, step, end, len(found) <= MAX_SHAPES)}"
        for series in found[:MAX_SERIES]
    ]
    if rest := [value for series in found[MAX_SERIES:] for value in _numbers(series)]:
        lines.append(f"{len(found) - MAX_SERIES} more series, all from {_short(min(rest))} to {_short(max(rest))}.")
    return lines


def _course(series: Series, clock: Clock, step: float, end: float, with_shape: bool) -> str:
    points = [point for point in series.points if math.isfinite(point[1])]
    if not points or (len(series.points) == 1 and not step):
        return f"{series.points[-1][1]:.15g}"
    times, values = [at for at, _ in points], [value for _, value in points]
    low, high, mean = min(values), max(values), sum(values) / len(values)
    words = [f"first {_short(values[0])} at {clock(times[0])}", f"last {_short(values[-1])}"]
    if odd := {str(value) for _, value in series.points if not math.isfinite(value)}:
        words.append(f"{len(series.points) - len(points)} points are {' or '.join(sorted(odd))}, and count as no data")
    if step and end - times[-1] > 2 * step + 60:
        words.append(f"no data after {clock(times[-1])}")
    if step and (gaps := [(b - a, a, b) for a, b in itertools.pairwise(times) if b - a > 1.5 * step]):
        words.append(f"{len(gaps)} gap(s), the longest from {clock(max(gaps)[1])} to {clock(max(gaps)[2])}")
    if low == high:
        return ", ".join(["constant", *words])
    words.append(f"mean {_short(mean)}")
    for name, extreme in (("min", low), ("max", high)):
        at = values.index(extreme)
        near = [abs(value - extreme) < (high - low) / 4 for value in values]
        first = at - sum(itertools.takewhile(bool, reversed(near[:at])))
        last = at + sum(itertools.takewhile(bool, near[at + 1 :]))
        around = f"near it {clock(times[first])} to {clock(times[last])}"
        words.append(f"{name} {_short(extreme)} at {clock(times[at])} ({around})")
    if with_shape and len(values) > PARTS:
        parts = (values[n * len(values) // PARTS : (n + 1) * len(values) // PARTS] for n in range(PARTS))
        words.append(f"max of each twelfth: {' '.join(_short(max(part)) for part in parts)}")
    return ", ".join(words)


def _numbers(series: Series) -> list[float]:
    return [value for _, value in series.points if math.isfinite(value)]


def _short(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
