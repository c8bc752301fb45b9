"""From a file's bytes to rows of text cells."""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from datetime import timedelta
from typing import NamedTuple

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from bot.data.uploads.report import Notes, Refusal
from bot.data.uploads.values import SheetNumber
from bot.display.decoding import plain_lines

MAX_COLUMNS, MAX_ROWS, MAX_CELLS, MAX_SHEETS, MAX_UNPACKED_MB = 500, 2_000_000, 10_000_000, 50, 300
SEPARATORS = "\t;|,，"  # a tie goes to the one that is less likely to be part of a value
_TAB_BETWEEN_VALUES = re.compile(r'[^,;|\s"]"? *\t[\t ]*"?[^,;|\s"]')
ZIP, OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Row(NamedTuple):
    number: int  # as the person's editor shows it
    cells: list[str]


def read_csv(text: str, legacy: bool = False) -> tuple[list[Row], str]:
    """Returns the rows that hold anything, and the separator."""
    lines = io.StringIO(_plain(text)).readlines()
    _check_size(len(lines), 1)
    csv.field_size_limit(2**31 - 1)
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.I):
        lines[0] = ""
    separator = declared[1] if declared else _separator([line for line in lines[:300] if line.strip()], legacy)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    for cells in reader:
        if reader.line_num > start + 1:  # a quote left open would swallow the rows after it
            try:
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            except csv.Error:
                raise Refusal("open_quote", number=start + 1) from None
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(Row(start + 1, cells))
        start = reader.line_num
    _check_size(len(rows), max((len(row.cells) for row in rows), default=0))
    return rows, separator


def _separator(lines: list[str], legacy: bool) -> str:
    def agreement(separator: str) -> float:
        """A share of the rows, since the wrong separator also makes rows of the lines inside a quoted cell."""
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))
        agreeing = max((count for width, count in widths.items() if width > 1), default=0)
        return agreeing / widths.total() if agreeing > 1 and (agreeing > widths[1] or separator != "，") else 0

    if lines and "," not in lines[0] and all(re.fullmatch(r"-?[\d.]+(,\d+)?\s*", line) for line in lines[1:]):
        return ";"  # one column, with decimal commas
    tabs_separate = legacy or any(map(_TAB_BETWEEN_VALUES.search, lines))  # else they only pad ids, as in bank bills
    best = max(SEPARATORS if tabs_separate else SEPARATORS[1:], key=agreement)
    return best if agreement(best) else ","


def read_workbook(data: bytes, notes: Notes, legacy: bool) -> dict[str, list[Row]]:
    try:
        if data.startswith(ZIP):
            _inspect_archive(data, notes)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if len(workbook.sheet_names) > MAX_SHEETS:
            raise Refusal("many_sheets", limit=MAX_SHEETS)
        sheets, cells = {}, 0
        for about in workbook.sheets_metadata:
            if about.visible != SheetVisibleEnum.Visible:
                notes.add("hidden_sheets", about.name)
            elif (sheet := workbook.get_sheet_by_name(about.name)).start:
                _check_size(sheet.height, sheet.width, cells)
                cells += sheet.height * sheet.width
                sheets[about.name] = _sheet_rows(sheet, notes, legacy)
        return sheets
    except PasswordError:
        raise Refusal("password") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise Refusal("unreadable" if "limit exceeded" in str(error) else "corrupt") from None


def _inspect_archive(data: bytes, notes: Notes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MB << 20:
            raise Refusal("unpacks_large", limit=MAX_UNPACKED_MB)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):  # calamine returns these cells as empty, with no sign
                xml = archive.read(name)
                for failed in re.finditer(rb' t="e"|</f>(?:<v ?/>|<v></v>)?</c>', xml):
                    start = xml.rfind(b"<c ", 0, failed.start())
                    tag = xml[start : xml.find(b">", start)]
                    if b't="str"' not in tag and (place := re.search(rb' r="(\w+)"', tag)):
                        notes.add("failed_cells", place[1].decode())


def _sheet_rows(sheet: CalamineSheet, notes: Notes, legacy: bool) -> list[Row]:
    top, left = sheet.start or (0, 0)
    grid = [[_cell_text(value) for value in row] for row in sheet.to_python()]
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        below = grid[first - top + 1 : last - top + 1] if first >= top and 0 <= column - left < sheet.width else []
        if below and (label := grid[first - top][column - left]):
            # An amount would be added up again on each row. A whole number that leads its rows is their key.
            once = isinstance(label, SheetNumber) and (legacy or column > left or not label.isdigit())
            notes.add("merged_once" if once else "merged", label)
            for cells in () if once else filter(any, below):
                cells[column - left] = label
    return [Row(number, cells) for number, cells in enumerate(grid, top + 1) if any(cells)]


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        digits = 16 if 1e15 <= value < 2**53 else 15  # an id that a program stored whole; otherwise no binary noise
        return SheetNumber(f"{value:.{digits}g}")
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours:02}{str(rest)[1:]}"
    return _plain(str(value)).strip()


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", plain_lines(text)).replace("\ufeff", "").replace("\xa0", " ")


def _check_size(rows: int, columns: int, earlier_cells: int = 0) -> None:
    if columns > MAX_COLUMNS or rows > MAX_ROWS or earlier_cells + rows * columns > MAX_CELLS:
        limits = {"max_rows": MAX_ROWS, "max_columns": MAX_COLUMNS, "max_cells": MAX_CELLS}
        raise Refusal("many_cells", rows=rows, columns=columns, **limits)
