"""What departed from a host's usual level, and when."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bot.oncall.recorder.thinning import gauge_of
from bot.store.samples import Measure, Period

SPREADS = 4  # how many times the usual scatter a departure exceeds
LULL = 2  # values at the usual level that do not end a departure
LEAST_SAMPLES = 8  # with fewer, nothing is known of the usual
LEAST_FALL_SAMPLES = 3  # a shorter dip is a lull
FALL = 0.25  # of the usual
_BETTER_LOW = ("pressure", "iowait", "steal", "load")  # a fall in these tells of no fault


@dataclass(frozen=True)
class Departure:
    level: str
    usual: float
    start: float
    end: float
    extreme: Measure
    fell: bool
    lasts: bool  # until the last value of the span
    times: int  # how often this level departed; this is the furthest

    @property
    def value(self) -> float:
        return self.extreme.mean if self.fell else self.extreme.peak

    @property
    def size(self) -> float:
        return abs(self.value - self.usual) / gauge_of(self.level).step


def usual_values(level: str, periods: Sequence[Period], earlier: Sequence[Period]) -> list[float]:
    """From before the span. With nothing there, the span's own lower half, since a spike may fill most of it."""
    before = [period.levels[level].mean for period in earlier if level in period.levels]
    if len(before) >= 3:
        return before
    inside = sorted(period.levels[level].mean for period in periods if level in period.levels)
    return inside[: len(inside) // 2 + 1]


def knows_the_usual(periods: Sequence[Period], earlier: Sequence[Period]) -> bool:
    return sum(period.samples for period in (*earlier, *periods)) >= LEAST_SAMPLES


def departures(periods: Sequence[Period], earlier: Sequence[Period]) -> list[Departure]:
    """One for each level that departed, the furthest first."""
    if not knows_the_usual(periods, earlier):
        return []
    levels = dict.fromkeys(level for period in periods for level in period.levels)
    found = [_departure(level, periods, usual_values(level, periods, earlier)) for level in levels]
    return sorted(filter(None, found), key=lambda departure: -departure.size)


def _departure(level: str, periods: Sequence[Period], usual_ones: list[float]) -> Departure | None:
    usual = statistics.median(usual_ones)
    scatter = statistics.median(abs(value - usual) for value in usual_ones)
    gauge = gauge_of(level)
    margin = max(gauge.step, SPREADS * scatter)
    if gauge.unit != "%":
        margin = max(margin, usual)
    seen = [period for period in periods if level in period.levels]
    measures = [period.levels[level] for period in seen]
    places = [place for place, measure in enumerate(measures) if measure.peak > usual + margin]
    fell = not places
    if fell and not level.endswith(_BETTER_LOW) and usual > max(gauge.step / 10, SPREADS * scatter):
        floor = FALL * usual if gauge.unit == "B/s" else usual - margin
        places = [place for place, measure in enumerate(measures) if measure.mean < floor]
        places = [place for run in _runs(places) if _has_lasted(run, seen) for place in run]
    if not places:
        return None
    if fell:
        furthest = min(places, key=lambda place: measures[place].mean)
    else:
        furthest = max(places, key=lambda place: measures[place].peak)
    runs = _runs(places)
    run = next(run for run in runs if furthest in run)
    lasts = run[-1] == len(seen) - 1
    return Departure(level, usual, seen[run[0]].start, seen[run[-1]].end, measures[furthest], fell, lasts, len(runs))


def _has_lasted(run: list[int], periods: Sequence[Period]) -> bool:
    """One that goes on at the end may have only begun."""
    return run[-1] == len(periods) - 1 or sum(periods[place].samples for place in run) >= LEAST_FALL_SAMPLES


def _runs(places: list[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for place in places:
        if not runs or place - runs[-1][-1] > LULL + 1:
            runs.append([])
        runs[-1].append(place)
    return runs
