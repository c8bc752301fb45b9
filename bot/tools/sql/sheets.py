"""A result as a file for Excel. Rows go to a spool first, so that the database does not wait for the spreadsheet."""

import csv
import json
import math
import os
import re
from collections.abc import Iterator
from typing import Any

from bot.tools.sql.driver import Number, Row

MAX_ROWS = 200_000
MAX_MB = 45  # Telegram takes 50
XLSX_CELL = 32_767

Cell = str | list[str] | None  # in the spool, a number is a list that holds its digits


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
    cells = [[cell] if isinstance(cell, Number) and _fits_excel(cell) else cell for cell in row]
    return json.dumps(cells, ensure_ascii=False).encode() + b"\n"


def _fits_excel(number: str) -> bool:
    """Excel keeps 15 digits. That is plenty for a fraction, but would change an id."""
    return len(number.lstrip("-").partition(".")[0]) <= 15 and math.isfinite(float(number))


def _csv(rows: Iterator[list[Cell]], target: str) -> int:
    with open(target, "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(_csv_cell, row) for row in rows)
    return 0


def _csv_cell(cell: Cell) -> str | None:
    if not isinstance(cell, str):
        return cell[0] if cell else None
    if re.fullmatch(r"0\d+|-?\d{12,}(\.\d+)?|\d+[eE]\d+", cell):
        return cell + "\t"  # unseen, and keeps Excel from reading a number
    return "'" + cell if re.match(r"[\t\r]|\s*[-=+@＝＋－＠]", cell) else cell


def _xlsx(rows: Iterator[list[Cell]], target: str) -> int:
    import xlsxwriter

    clipped = 0
    with xlsxwriter.Workbook(target, {"constant_memory": True, "tmpdir": os.path.dirname(target)}) as book:
        sheet = book.add_worksheet()
        bold, whole = book.add_format({"bold": True}), book.add_format({"num_format": "0"})
        sheet.freeze_panes(1, 0)
        for y, row in enumerate(rows):
            if y == 0:
                sheet.set_column(0, len(row) - 1, 20)
            for x, cell in enumerate(row):
                if isinstance(cell, list):
                    sheet.write_number(y, x, float(cell[0]), whole if cell[0].lstrip("-").isdigit() else None)
                elif cell is not None:
                    # XlsxWriter copies text of this shape into the sheet as XML, which could hold a formula.
                    text = cell + " " if cell.startswith("<r>") and cell.endswith("</r>") else cell
                    clipped += len(text) > XLSX_CELL
                    sheet.write_string(y, x, text[:XLSX_CELL], None if y else bold)
    return clipped
