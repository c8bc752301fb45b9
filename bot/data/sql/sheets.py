"""A result as a file for Excel. Rows go to a spool first, so that the database does not wait for the spreadsheet."""

import csv
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from bot.data.sql.driver import Moment, Number, Row
from bot.masking import MASK, mask_credentials

MAX_ROWS = 200_000
MAX_MB = 45  # Telegram takes 50
XLSX_CELL = 32_767

Cell = str | list[str] | dict[str, str] | None  # in the spool, a number is [digits] and a moment {"t": text}
_WHOLE_MASKS = (MASK, f'"{MASK}"')  # what the child or the server has put in place of a whole value
SURVIVES = re.compile(r"(?=.{1,11}$)(0|[1-9]\d*)(\.\d*[1-9])?")
TAKEN_FOR_A_DATE = re.compile(r"(?i)\d\d?[-/]\d\d?|(jan|feb|march|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)-?\d\d?")
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d(?:[ T](\d\d:\d\d)(:\d\d)?(\.\d+)?)?)(Z|[-+]\d\d(?::\d\d)?)?")


@dataclass(frozen=True)
class Spooled:
    columns: list[str]
    count: int
    more: bool  # rows were left out
    remarks: dict[str, str]


def spool(rows: Iterator[Row], path: str) -> dict[str, Any]:
    columns = next(rows)
    count = 0
    more = False
    with open(path, "wb") as file:
        size = file.write(_encoded(columns))
        for row in rows:
            line = _encoded(row)  # never shorter than the same row in CSV
            size += len(line)
            more = count == MAX_ROWS or size > MAX_MB * 1_000_000
            if more:
                break
            file.write(line)
            count += 1
    return {"columns": columns, "count": count, "more": more}


def mask_known(path: str, mask: Callable[[str], str]) -> None:
    """In the bot, which alone knows its own secrets. A masked cell becomes {"masked": text}, for mask_shapes."""

    def masked(cell: Cell) -> Cell:
        if isinstance(cell, str) and mask(cell) != cell:
            return {"masked": mask(cell)}
        return cell

    with _rewriting(path) as (lines, write_line):
        for line in lines:
            if "\\" in line or mask(line) != line:  # JSON's escapes may hide a secret
                line = json.dumps(list(map(masked, json.loads(line))), ensure_ascii=False) + "\n"
            write_line(line)


def mask_shapes(path: str) -> int:
    """In a child, since it is slow. Returns the number of cells in which anything was masked, here or before."""
    mask = lru_cache(maxsize=10_000)(mask_credentials)  # most columns repeat their values
    count = 0
    with _rewriting(path) as (lines, write_line):
        for line in lines:
            row = json.loads(line)
            count_before = count
            for index, cell in enumerate(row):
                if isinstance(cell, dict) and "masked" in cell:
                    row[index] = mask(cell["masked"])
                    count += 1
                elif isinstance(cell, str) and (cell in _WHOLE_MASKS or mask(cell) != cell):
                    row[index] = mask(cell)
                    count += 1
            write_line(line if count == count_before else json.dumps(row, ensure_ascii=False) + "\n")
    return count


@contextmanager
def _rewriting(path: str) -> Iterator[tuple[Iterator[str], Callable[[str], object]]]:
    """Gives a spool's rows, and a way to write those that replace them. The column names are kept."""
    with open(path, encoding="utf-8") as source, open(f"{path}.new", "w", encoding="utf-8") as target:
        target.write(next(source))
        yield source, target.write
    os.replace(f"{path}.new", path)


def write(source: str, target: str) -> int:
    """Returns the number of cells that were too long for the format."""
    with open(source, "rb") as file:
        return (_xlsx if target.endswith(".xlsx") else _csv)(map(json.loads, file), target)


def _encoded(row: Row) -> bytes:
    return json.dumps(list(map(_spooled, row)), ensure_ascii=False).encode() + b"\n"


def _spooled(cell: str | bytes | None) -> Cell:
    if isinstance(cell, bytes):
        return f"0x{cell.hex()}"
    if isinstance(cell, Number):
        return [cell]
    return {"t": cell} if isinstance(cell, Moment) else cell


def text_of(cell: Cell) -> str | None:
    if isinstance(cell, list):
        return cell[0]
    return cell["t"] if isinstance(cell, dict) else cell


def _fits_excel(number: str) -> bool:
    """Excel keeps 15 digits. That is plenty for a fraction, but would change an id."""
    return len(number.lstrip("-").partition(".")[0]) <= 15 and math.isfinite(float(number))


def _csv(rows: Iterator[list[Cell]], target: str) -> int:
    with open(target, "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(csv_cell, row) for row in rows)
    return 0


def csv_cell(cell: Cell) -> str | None:
    text = text_of(cell)
    if text is None or (isinstance(cell, list) and _fits_excel(text)):
        return text
    # Excel gives back a short plain number as it was. Any other text that it takes for a number is changed.
    if re.fullmatch(r"-?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", text) and not SURVIVES.fullmatch(text):
        return text + "\t"  # unseen, and keeps it text
    if TAKEN_FOR_A_DATE.fullmatch(text):
        return text + "\t"
    return "'" + text if re.match(r"[\t\r]|\s*[-=+@＝＋－＠]", text) else text


def _xlsx(rows: Iterator[list[Cell]], target: str) -> int:
    import xlsxwriter

    clipped = 0
    with xlsxwriter.Workbook(target, {"constant_memory": True, "tmpdir": os.path.dirname(target)}) as book:
        sheet = book.add_worksheet()
        bold = book.add_format({"bold": True})
        style = cache(lambda shape: book.add_format({"num_format": shape}))
        sheet.freeze_panes(1, 0)
        for y, row in enumerate(rows):
            if y == 0:
                sheet.set_column(0, len(row) - 1, 26)  # a date that does not fit is shown as ###
            for x, cell in enumerate(row):
                text = text_of(cell)
                if text is None:
                    continue
                dated = _dated(text) if isinstance(cell, dict) else None
                if isinstance(cell, list) and _fits_excel(text):
                    sheet.write_number(y, x, float(text), style("0") if text.lstrip("-").isdigit() else None)
                elif dated:
                    sheet.write_datetime(y, x, dated[0], style(dated[1]))
                else:
                    # XlsxWriter copies text of this shape into the sheet as XML, which could hold a formula.
                    if text.startswith("<r>") and text.endswith("</r>"):
                        text += " "
                    if len(text) > XLSX_CELL:
                        clipped += 1
                    sheet.write_string(y, x, text[:XLSX_CELL], None if y else bold)
    return clipped


def _dated(text: str) -> tuple[datetime, str] | None:
    """The local time, and a format that shows it as written. Excel has no zones, and no true dates before 1901."""
    match = MOMENT.fullmatch(text)
    if not match or text < "1901":
        return None
    local, minutes, seconds, fraction, zone = match.groups()
    shape = "yyyy-mm-dd"
    if minutes:
        shape += " hh:mm"
    if seconds:
        shape += ":ss"
    if fraction:
        shape += ".000"
    if zone:
        shape += f'"{zone}"'
    try:
        return datetime.fromisoformat(local), shape
    except ValueError:
        return None
