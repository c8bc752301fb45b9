"""Gives each column one type. Whatever does not fit stays text, exactly as written, and is named."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from bot.tools.uploads.report import Notes
from bot.tools.uploads.values import CURRENCY, DATE_ORDERS, MISSING, SheetNumber, moment, number, shape

_OCTET = r"(1\d\d|2[0-5]\d)"  # 192.168.100.200 is also a number with dots between its thousands
_ID = re.compile(rf"0\d[\d.]*|\d{{16,}}|\+\d{{8,}}|\d{{17}}[xX]|{_OCTET}(\.{_OCTET}){{3}}")
_DOTTED_NAME = re.compile(r"(.*_)?version|.*版本号?|month|月份|年月")  # where 1.10 is not 1.1
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[eE]\+(1[1-9]|2\d)")
_DATE_NAME = re.compile(r"date|day|time|month|created|updated|_at$|_on$|日|时间")
_TEXT_GUARD = re.compile(r'="(.*)"|[`\']([^`\']*)')  # how exports stop a spreadsheet from changing a value
T = TypeVar("T")
Typed = tuple[str, dict[str, str]]  # the SQL type, and each cell's value in the form that DuckDB reads


class Column(NamedTuple):
    name: str
    type: str
    values: Sequence[str]  # an empty one is NULL


def decimal_mark(columns: Sequence[Sequence[str]], separator: str) -> str:
    """The mark that the table's unambiguous numbers use or, failing that, the one that goes with its separator."""
    sample = [cell for cells in columns for cell in cells[:100]]
    lead = sum(bool(number(cell, ",")) - bool(number(cell, ".")) for cell in sample)
    return "," if lead > 0 or (lead == 0 and separator == ";") else "."


def read_column(name: str, cells: Sequence[str], rows: Sequence[int], usual_mark: str, notes: Notes) -> Column:
    if any(cell.startswith(('="', "`", "'")) for cell in cells[:50]):
        cells = [(guard[1] or guard[2] or "") if (guard := _TEXT_GUARD.fullmatch(cell)) else cell for cell in cells]
    distinct = dict.fromkeys(cells)
    missing = list(filter(MISSING.fullmatch, distinct))
    for cell in missing:
        del distinct[cell]
    present = list(distinct)
    shapes = Counter(shape(cell) for cell in present[:: len(present) // 200 + 1])
    typed: Typed | None = None
    try:
        if present and all(cell.lower() in ("true", "false") for cell in present):
            typed = "BOOLEAN", {cell: cell.lower() for cell in present}
        elif shapes["number"] >= max(1, shapes["text"], shapes["date"]):
            typed = _numbers(name, present, usual_mark, notes)
        elif shapes["date"] >= max(1, shapes["text"]):
            typed = _dates(name, present, notes)
    except _Misfit as misfit:
        notes.add_row("mixed", rows[cells.index(misfit.args[0])], [f"{name} = {misfit.args[0]}"])
    if not typed:  # in text, NA may be a region and None an answer
        missing = [cell for cell in missing if cell in ("NULL", "null", "\\N")]
    if markers := list(filter(None, missing)):
        notes.add("nulls", f"{name} ({', '.join(markers)})")
    kind, values = typed or ("VARCHAR", {})
    changed = {cell: value for cell, value in values.items() if cell != value} | dict.fromkeys(markers, "")
    return Column(name, kind, [changed.get(cell, cell) for cell in cells] if changed else cells)


class _Misfit(Exception):
    """Carries the cell that does not fit with the rest of its column."""


def _readings(cells: list[str], read: Callable[[str, str], T | None], styles: Sequence[str]) -> dict[str, list[T]]:
    """The cells as read in each style that fits them all."""
    readings: dict[str, list[T]] = {}
    for style in styles:
        values = readings[style] = []
        for cell in cells:
            if (value := read(cell, style)) is None:
                break
            values.append(value)
    if fitting := {style: values for style, values in readings.items() if len(values) == len(cells)}:
        return fitting
    raise _Misfit(cells[max(map(len, readings.values()))])


def _numbers(name: str, cells: list[str], usual_mark: str, notes: Notes) -> Typed | None:
    padded = all(re.fullmatch(r"\d{15}0+", cell) for cell in cells)
    if example := next((cell for cell in cells if padded or _ROUNDED_ID.fullmatch(cell)), None):
        notes.add("rounded", f"{name} ({example})")
    dotted = _DOTTED_NAME.fullmatch(name)
    if example := next((cell for cell in cells if _ID.fullmatch(cell) or (dotted and "." in cell)), None):
        notes.add("ids", f"{name} ({example})")
        return None
    certain = any(isinstance(cell, SheetNumber) and "." in cell for cell in cells)
    has_marks = any("." in cell or "," in cell for cell in cells)
    readings = _readings(cells, number, ".," if has_marks and not certain else ".")
    mark = usual_mark if usual_mark in readings else next(iter(readings))
    values = {cell: digits for cell, (digits, _) in zip(cells, readings[mark], strict=True)}
    units = {unit: cell for cell, (_, unit) in zip(cells, readings[mark], strict=True)}
    named = [unit for unit in units if unit]
    if len(named) > 1 or (named and "" in units and not re.fullmatch(CURRENCY, named[0])):
        raise _Misfit(units[named[-1]])

    whole = max(len(digits.partition(".")[0]) for digits in values.values())
    scale = max(len(digits.partition(".")[2]) for digits in values.values())
    if scale > 10 and all(len(digits.replace(".", "").strip("-0")) <= 17 for digits in values.values()):
        kind = "DOUBLE"  # computed ratios, whose products would overflow a decimal
    elif whole + scale > 38:
        raise _Misfit(max(cells, key=lambda cell: len(values[cell])))
    else:
        kind = f"DECIMAL(38,{scale})" if scale or whole > 18 else "BIGINT"

    if named:
        notes.add("units", f"{name} ({units[named[0]]} → {values[units[named[0]]]})")
    if len(readings) > 1 or (mark == "," and usual_mark == "."):
        example = next(cell for cell in cells if "." in cell or "," in cell)
        notes.add("ambiguous_number", f"{name} ({example} → {values[example]})")
    if _DATE_NAME.search(name) and all(25_000 < float(digits) < 60_000 for digits in values.values()):
        notes.add("serial_dates", f"{name} ({cells[0]})")
    return kind, values


def _dates(name: str, cells: list[str], notes: Notes) -> Typed | None:
    moments, *others = _readings(cells, moment, DATE_ORDERS).values()
    if any(other != moments for other in others):
        example = next(cell for i, cell in enumerate(cells) if any(other[i] != moments[i] for other in others))
        notes.add("ambiguous_date", f"{name} ({example})")
        return None
    for cell, each in zip(cells, moments, strict=True):
        if each.year >= 2040 and str(each.year) not in cell:
            notes.add("century", f"{name} ({cell} → {each.year})")
            break
    offsets = {each.utcoffset(): cell for each, cell in zip(moments, cells, strict=True)}
    if len(offsets) > 1:
        if None in offsets:
            raise _Misfit(offsets[None])
        moments = [each.astimezone(UTC) for each in moments]
    if None not in offsets:
        notes.add("zone", f"{name} ({moments[0].tzname()})")
        moments = [each.replace(tzinfo=None) for each in moments]
    timed = any(":" in cell or "时" in cell for cell in cells)
    form = datetime.isoformat if timed else lambda each: each.date().isoformat()
    return "TIMESTAMP" if timed else "DATE", dict(zip(cells, map(form, moments), strict=True))
