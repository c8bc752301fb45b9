"""A result as a file for Excel. Rows go to a spool first, so that the database does not wait for the spreadsheet."""

import csv
import json
import math
import os
import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

from bot.data.sql.driver import Moment, Number, Row

MAX_ROWS = 200_000
MAX_MB = 45  # Telegram takes 50
XLSX_CELL = 32_767

Cell = str | list[str] | dict[str, str] | None  # in the spool, a number is [digits] and a moment {"t": text}
SURVIVES = re.compile(r"(?=.{1,11}$)(0|[1-9]\d*)(\.\d*[1-9])?")
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d(?:[ T](\d\d:\d\d)(:\d\d)?(\.\d+)?)?)(Z|[-+]\d\d(?::\d\d)?)?")


def spool(rows: Iterator[Row], path: str) -> dict[str, Any]:
    columns = next(rows)
    count, more = 0, False
    with open(path, "wb") as file:
        size = file.write(_encoded(columns))
        for row in rows:
            line = _encoded(row)  # never shorter than the same row in CSV
            if more := count == MAX_ROWS or (size := size + len(line)) > MAX_MB * 1_000_000:
                break
            file.write(line)
            count += 1
    return {"columns": columns, "count": count, "more": more}


def write(source: str, target: str) -> int:
    """Returns the number of cells that were too long for the format."""
    with open(source, "rb") as file:
        return (_xlsx if target.endswith(".xlsx") else _csv)(map(json.loads, file), target)


def _encoded(row: Row) -> bytes:
    return json.dumps(list(map(_spooled, row)), ensure_ascii=False).encode() + b"\n"


def _spooled(cell: str | bytes | None) -> Cell:
    if isinstance(cell, bytes):
        return f"0x{cell.hex()}"
    return [cell] if isinstance(cell, Number) else {"t": cell} if isinstance(cell, Moment) else cell


def text_of(cell: Cell) -> str | None:
    return cell[0] if isinstance(cell, list) else cell["t"] if isinstance(cell, dict) else cell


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
    return "'" + text if re.match(r"[\t\r]|\s*[-=+@＝＋－＠]", text) else text


def _xlsx(rows: Iterator[list[Cell]], target: str) -> int:
    import xlsxwriter

    clipped = 0
    with xlsxwriter.Workbook(target, {"constant_memory": True, "tmpdir": os.path.dirname(target)}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        style = cache(lambda shape: book.add_format({"num_format": shape}))
        sheet.freeze_panes(1, 0)
        for y, row in enumerate(rows):
            if y == 0:
                sheet.set_column(0, len(row) - 1, 26)  # a date that does not fit is shown as ###
            for x, cell in enumerate(row):
                if (text := text_of(cell)) is None:
                    continue
                if isinstance(cell, list) and _fits_excel(text):
                    sheet.write_number(y, x, float(text), style("0") if text.lstrip("-").isdigit() else None)
                elif isinstance(cell, dict) and (dated := _dated(text)):
                    sheet.write_datetime(y, x, dated[0], style(dated[1]))
                else:
                    # XlsxWriter copies text of this shape into the sheet as XML, which could hold a formula.
                    text += " " if text.startswith("<r>") and text.endswith("</r>") else ""
                    clipped += len(text) > XLSX_CELL
                    sheet.write_string(y, x, text[:XLSX_CELL], None if y else bold)
    return clipped


def _dated(text: str) -> tuple[datetime, str] | None:
    """The local time, and a format that shows it as written. Excel has no zones, and no true dates before 1901."""
    if not (match := MOMENT.fullmatch(text)) or text < "1901":
        return None
    local, minutes, seconds, fraction, zone = match.groups()
    shape = "yyyy-mm-dd" + " hh:mm" * bool(minutes) + ":ss" * bool(seconds) + ".000" * bool(fraction)
    try:
        return datetime.fromisoformat(local), shape + (f'"{zone}"' if zone else "")
    except ValueError:
        return None
