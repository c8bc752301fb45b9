"""The least and greatest value of numbers and times, and whether a number counts from the epoch."""

import re
import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from bot.data.sql.catalog.sampling import TIME_NAME, Bounds, Sampler

MAX_RANGES = 20  # of one table
EARLIEST_EPOCH = 631_152_000  # 1990
LATEST_SECONDS_AHEAD = 30 * 365 * 86400
UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
LONG_NUMBER = 10**8  # a column with no smaller number may hold telephone or card numbers

_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?([eE][-+]?\d{1,3})?", re.ASCII)
_TIME = re.compile(r"[1-9]\d{3}-\d\d(-\d\d([ T][\d:.]+ ?(Z|[-+][\d:]+)?)?)?", re.ASCII)
_NO_TIME_NAME = re.compile(r"(id|no|sn|num|code|count|amount|size|bytes|total|balance)$", re.I)

Scale = Literal["number", "epoch", "time"]
# A zero or an empty text stands for "never", and is no part of a range of times.
_FLOORS: dict[Scale, str] = {"number": "", "epoch": "0", "time": "'1000-01-01'"}


class Range(NamedTuple):
    column: str
    text: str
    is_exact: bool  # otherwise it is the sample's


def ranges_of(sampler: Sampler, seen: dict[str, list[str]], may_query: bool) -> list[Range]:
    """`seen` holds each column's values in the sample."""
    scales: dict[str, Scale] = {}
    for column, values in seen.items():
        scale = _scale(column, values, sampler.is_declared_text(column))
        if scale and len(scales) < MAX_RANGES:
            scales[column] = scale
    floors = {column: _FLOORS[scale] for column, scale in scales.items() if _is_ordered(sampler, column, scale)}
    extents = sampler.extents(floors) if may_query else {}

    found = []
    for column, scale in scales.items():
        pattern = _TIME if scale == "time" else _NUMBER
        extent = extents.get(column)
        is_exact = extent is not None and all(map(pattern.fullmatch, extent))  # SQLite takes any value in any column
        if extent is None or not is_exact:
            extent = _sampled_extent(seen[column], scale)
        text = f"{extent.least} to {extent.greatest}"
        if scale == "epoch":
            text += f" ({_epoch_remark(column, extent, seen[column])})"
        found.append(Range(column, text, is_exact))
    return found


def _is_ordered(sampler: Sampler, column: str, scale: Scale) -> bool:
    """Whether the server compares the column's values as what they are. Digits in text are compared as text."""
    return scale == "time" or not sampler.is_declared_text(column)


def _scale(column: str, values: list[str], is_text: bool) -> Scale | None:
    times = _set_times(values)
    if times and all(map(_TIME.fullmatch, times)):
        return "time"
    if not values or not all(map(_NUMBER.fullmatch, values)):
        return None
    numbers = [Decimal(value) for value in values]
    positive = [number for number in numbers if number > 0]
    epochs = [number for number in positive if _unit(number)]
    if TIME_NAME.search(column):
        is_epoch = len(epochs) > len(positive) / 2  # some rows may hold a mark, such as 9999999999 for "for ever"
    else:
        is_epoch = len(epochs) == len(positive) > 0 and not is_text and not _NO_TIME_NAME.search(column)
    if is_epoch:
        return "epoch"
    if is_text or (positive and min(positive) >= LONG_NUMBER and all(map(str.isdigit, values))):
        return None
    return "number"


def _set_times(values: list[str]) -> list[str]:
    return [value for value in values if value and not value.startswith("0000-")]


def _sampled_extent(values: list[str], scale: Scale) -> Bounds:
    if scale == "time":
        return Bounds(min(_set_times(values)), max(_set_times(values)))
    if scale == "epoch":
        values = [value for value in values if Decimal(value) > 0]
    return Bounds(min(values, key=Decimal), max(values, key=Decimal))


def _unit(number: Decimal) -> str:
    """The unit in which a number is a likely time since 1970, if there is one."""
    latest = time.time() + LATEST_SECONDS_AHEAD
    for unit, size in UNITS.items():
        if EARLIEST_EPOCH <= number / size <= latest:
            return unit
    return ""


def _epoch_remark(column: str, extent: Bounds, values: list[str]) -> str:
    found = {_unit(Decimal(value)) for value in [*values, *extent]}
    units = [unit for unit in UNITS if unit in found]
    remark = "epoch " + " mixed with ".join(units)
    if not TIME_NAME.search(column):
        remark = f"perhaps {remark}"
    days = [_day(Decimal(end)) for end in extent]
    if len(units) == 1 and all(days):
        remark += f", {days[0]} to {days[1]} UTC"
    return remark


def _day(number: Decimal) -> str:
    unit = _unit(number)
    if not unit:
        return ""
    return datetime.fromtimestamp(float(number / UNITS[unit]), UTC).date().isoformat()
