"""Gives each column one type. A cell is stored as written, or else the report shows how its column was converted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC
from decimal import Decimal
from typing import NamedTuple, TypeVar

from bot.data.uploads.report import ReportNotes
from bot.data.uploads.values import CURRENCY, DATE_ORDERS, MISSING, SheetNumber, moment, number, shape

_OCTET = r"(1?\d?\d|2[0-5]\d)"  # 10.244.123.101 is also a number with dots between its thousands
_ID = re.compile(rf"-?0\d[\d.]*|\d{{16,}}|\+\d{{8,}}|\d{{17}}[xX]|{_OCTET}(\.{_OCTET}){{3}}")
_DOTTED_NAME = re.compile(r"(.*_)?version|.*版本号?|month|月份|年月")  # where 1.10 is not 1.1
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+(1[1-9]|2\d)")
_DATE_NAME = re.compile(r"date|day|time|month|created|updated|_at$|_on$|日|时间")
# How exports stop a spreadsheet from changing a value. Before a word, an apostrophe is part of it.
_TEXT_GUARD = re.compile(r"""="(.*)"|[`']([-+=@].*|\d[-\d.,:/ ]*[xX]?)""")
_DURATION = re.compile(r"-?\d+:[0-5]\d:[0-5]\d(\.\d{1,6})?")
_NANOSECONDS = re.compile(r":\d\d[.,]\d{6}0*[1-9]")
T = TypeVar("T")
Typed = tuple[str, dict[str, str]]  # the SQL type, and each cell's value in the form that DuckDB reads


class Column(NamedTuple):
    name: str
    type: str
    values: Sequence[str]  # an empty one is NULL

    @property
    def is_numeric(self) -> bool:
        return self.type.startswith(("BIGINT", "DECIMAL", "DOUBLE"))


def read_column(
    name: str, cells: Sequence[str], rows: list[int], mark: str, in_sheet: bool, notes: ReportNotes
) -> Column:
    """`rows` are the cells' row numbers, and `mark` is the table's decimal mark."""
    cells = _converted(name, cells, _without_guards(cells), notes)
    distinct = dict.fromkeys(cells)
    missing = dict.fromkeys(filter(MISSING.fullmatch, distinct))
    present = [cell for cell in distinct if cell not in missing]
    typed: Typed | None = None
    try:
        typed = _typed(name, present, mark, in_sheet, notes)
    except _Code as code:
        notes.add("upload_ids", f"{name} ({code})")
    except _Misfit as misfit:
        cell = misfit.args[0]
        notes.add_row("upload_mixed", rows[cells.index(cell)], [f"{name} = {cell}"])

    markers = [cell for cell in missing if cell]
    if typed is None:
        typed = "VARCHAR", {}
        markers = [cell for cell in markers if cell in ("NULL", "null", "\\N")]  # NA may be a region, None an answer
    if markers:
        notes.add("upload_nulls", f"{name} ({', '.join(markers)})")
        cells = ["" if cell in markers else cell for cell in cells]
    kind, values = typed
    return Column(name, kind, _converted(name, cells, values, notes))


def _without_guards(cells: Sequence[str]) -> dict[str, str]:
    guarded = [cell for cell in cells if cell.startswith(('="', "`", "'"))]
    if guarded and all(cell.rfind("`") == 0 for cell in cells if cell):  # as in a WeChat Pay bill
        return {cell: cell[1:] for cell in guarded}
    bare = {}
    for cell in guarded:
        if guard := _TEXT_GUARD.fullmatch(cell):
            bare[cell] = guard[1] or guard[2] or ""
    return bare


def _typed(name: str, cells: list[str], mark: str, in_sheet: bool, notes: ReportNotes) -> Typed | None:
    """`cells` are distinct, and none is missing. None means text."""
    if not cells:
        return None
    if all(cell.lower() in ("true", "false") for cell in cells):
        return "BOOLEAN", {}
    if all(map(_DURATION.fullmatch, cells)):
        hours = [int(cell.partition(":")[0]) for cell in cells]
        if min(hours) < 0 or max(hours) >= 24:  # otherwise they may be times of day
            return "INTERVAL", {}
    shapes = Counter(shape(cell) for cell in cells[:: len(cells) // 200 + 1])
    if shapes["number"] >= max(1, shapes["text"], shapes["date"]):
        return _numbers(name, cells, mark, in_sheet, notes)
    if shapes["date"] >= max(1, shapes["text"]):
        return _dates(name, cells, notes)
    return None


def _converted(name: str, cells: Sequence[str], values: dict[str, str], notes: ReportNotes) -> Sequence[str]:
    """The one place where a cell's spelling changes, so that none changes without a word."""
    if not (changed := {cell: value for cell, value in values.items() if cell != value}):
        return cells
    example = max(changed, key=len)
    notes.add("upload_converted", f"{name} ({example} → {changed[example]})")
    return [changed.get(cell, cell) for cell in cells]


class _Misfit(Exception):
    """Carries the cell that does not fit with the rest of its column."""


class _Code(Exception):
    """Carries a cell that would lose a digit, or become equal to another, if it were converted."""


def _readings(cells: list[str], read: Callable[[str, str], T | None], styles: Sequence[str]) -> dict[str, list[T]]:
    """The cells as read in each style that fits them all."""
    readings: dict[str, list[T]] = {}
    for style in styles:
        values = readings[style] = []
        for cell in cells:
            raised = not cell.isascii() and "No" in map(unicodedata.category, cell)  # the ¹ of 120¹ is no digit
            if raised or (value := read(cell, style)) is None:
                break
            values.append(value)
    if fitting := {style: values for style, values in readings.items() if len(values) == len(cells)}:
        return fitting
    raise _Misfit(cells[max(map(len, readings.values()))])


def _numbers(name: str, cells: list[str], usual_mark: str, in_sheet: bool, notes: ReportNotes) -> Typed:
    padded = all(re.fullmatch(r"\d{15}0+", cell) for cell in cells)
    if example := next((cell for cell in cells if padded or _ROUNDED_ID.fullmatch(cell)), None):
        notes.add("upload_rounded", f"{name} ({example})")
    dotted = _DOTTED_NAME.fullmatch(name)
    if example := next((cell for cell in cells if _ID.fullmatch(cell) or (dotted and "." in cell)), None):
        raise _Code(example)
    certain = any(isinstance(cell, SheetNumber) and "." in cell for cell in cells)
    has_marks = any("." in cell or "," in cell for cell in cells)
    readings = _readings(cells, number, ".," if has_marks and not certain else ".")
    mark = usual_mark if usual_mark in readings else next(iter(readings))
    values = {cell: digits for cell, (digits, _) in zip(cells, readings[mark], strict=True)}
    units = {unit: cell for cell, (_, unit) in zip(cells, readings[mark], strict=True)}
    named = [unit for unit in units if unit]
    if len(named) > 1 or (named and "" in units and not re.fullmatch(CURRENCY, named[0])):
        raise _Misfit(units[named[-1]])

    # 1.10 is not 1.1 if it stands beside one or, typed as text in a sheet, beside any shorter fraction.
    scales = {cell: len(cell) - cell.index(".") for cell in cells if "." in cell and values[cell] == cell}
    shortest = min(scales.values(), default=0)
    for cell in scales:
        if cell.endswith("0") and scales[cell] > shortest and (in_sheet or cell.rstrip("0") in scales):
            raise _Code(cell)
    if not (kind := number_type(list(values.values()))):
        raise _Misfit(max(cells, key=lambda cell: len(values[cell])))
    if len(readings) > 1 or (mark == "," and usual_mark == "."):
        example = next(cell for cell in cells if "." in cell or "," in cell)
        notes.add("upload_ambiguous_number", f"{name} ({example} → {values[example]})")
    if _DATE_NAME.search(name) and all(25_000 < float(digits) < 60_000 for digits in values.values()):
        notes.add("upload_serial_dates", f"{name} ({cells[0]})")
    return kind, values


def number_type(numbers: list[str]) -> str | None:
    """The DuckDB type that holds every digit of these plain numbers, if one does."""
    whole = max(len(digits.partition(".")[0]) for digits in numbers)
    scale = max(len(digits.partition(".")[2]) for digits in numbers)
    if scale > 10 and all(Decimal(repr(float(digits))) == Decimal(digits) for digits in numbers):
        return "DOUBLE"  # computed ratios, whose products would overflow a decimal
    if whole + scale > 38:
        return None
    return f"DECIMAL(38,{scale})" if scale or whole > 18 else "BIGINT"


def _dates(name: str, cells: list[str], notes: ReportNotes) -> Typed | None:
    if example := next(filter(_NANOSECONDS.search, cells), None):
        raise _Code(example)
    moments, *others = _readings(cells, moment, DATE_ORDERS).values()
    if any(other != moments for other in others):
        example = next(cell for i, cell in enumerate(cells) if any(other[i] != moments[i] for other in others))
        notes.add("upload_ambiguous_date", f"{name} ({example})")
        return None
    for cell, each in zip(cells, moments, strict=True):
        if each.year >= 2040 and str(each.year) not in cell:
            notes.add("upload_century", f"{name} ({cell} → {each.year})")
            break
    offsets = {each.utcoffset(): cell for each, cell in zip(moments, cells, strict=True)}
    if len(offsets) > 1:
        if None in offsets:
            raise _Misfit(offsets[None])
        moments = [each.astimezone(UTC) for each in moments]
    if None not in offsets:
        notes.add("upload_zone", f"{name} ({moments[0].tzname()})")
        moments = [each.replace(tzinfo=None) for each in moments]
    timed = any(":" in cell or "时" in cell for cell in cells)
    pairs = zip(cells, moments, strict=True)
    return "TIMESTAMP" if timed else "DATE", {cell: str(each if timed else each.date()) for cell, each in pairs}
