"""What a column's name and text say about it: an amount and its unit, a key, or periods of time."""

import math
import re
from typing import NamedTuple

Cells = list[str | None]

_INTERVAL = re.compile(
    r"(?=.)(?:(-?\d+) years? ?)?(?:([-+]?\d+) mon\w* ?)?(?:([-+]?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d):([\d.]+))?"
)
_KEY = re.compile(r"(.*_)?id|year|yr|quarter|month|week|年份?|年度|季度|月份", re.I)
_YEAR_NAME = re.compile(r".*(year|yr|年).*|extract|date_part", re.I)
_PERIOD_NAME = re.compile(
    r"(.*_)?(year|quarter|month|week|day|date|hour|minute)|.*(年份|月份|日期|时间|小时|时段)", re.I
)
_PERIOD = re.compile(
    r"(19|20)\d\d(\d\d){0,3}|(\d{4}[- ]?)?[WQ]\d\d?|\d\d? ?(h|[ap]m)|\d\d?[- ][a-z]{3}|[a-z]{3} \d\d?"
    r"|\d{1,4}[-/:]\d\d?([-/: ~]+\d{1,4})*( ?[ap]m)?|第?(\d+ ?[年月日号时点周分] ?)+",
    re.I,
)


class ResultColumn(NamedTuple):
    name: str
    cells: Cells
    numbers: list[float] | None  # None if it holds anything else


def numbers_of(cells: Cells) -> list[float] | None:
    """None unless the column holds numbers, percentages or lengths of time. NaN is a gap."""
    try:
        values = [_number(cell or "nan") for cell in cells]
    except ValueError:
        return None
    if not any(map(math.isfinite, values)):
        return None
    return [each if math.isfinite(each) else math.nan for each in values]


def _number(text: str) -> float:
    if not (interval := _INTERVAL.fullmatch(text)):
        return float(text.removesuffix("%"))
    years, months, days, sign, hours, minutes, seconds = interval.groups("0")
    clock = (int(hours) * 3600 + int(minutes) * 60 + float(seconds)) * (-1 if sign == "-" else 1)
    return (int(years) * 365.25 + int(months) * 30 + int(days)) * 86400 + clock  # as PostgreSQL counts them


def unit_of(name: str, cells: Cells) -> str:
    """Only what is written counts: a rate of 0.8 may be 80%, 0.8% or 0.8 a second."""
    first = next(filter(None, cells), "")
    if name.rstrip(")）").endswith("%") or first.endswith("%"):
        return "%"
    return " s" if _INTERVAL.fullmatch(first) else ""


def is_key(name: str, numbers: list[float]) -> bool:
    """`order_year` holds years, but `sales_this_year` amounts."""
    return bool(_KEY.fullmatch(name) or (_YEAR_NAME.fullmatch(name) and set(numbers) <= set(range(1900, 2100))))


def are_periods(name: str, labels: list[str]) -> bool:
    return bool(_PERIOD_NAME.fullmatch(name)) or all(_PERIOD.fullmatch(each) or each == "NULL" for each in labels)
