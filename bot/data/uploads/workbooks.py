"""From a workbook to the rows of each sheet."""

import io
import re
import zipfile
import zlib
from datetime import timedelta

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from bot.data.uploads.report import BadFile, ReportNotes
from bot.data.uploads.rows import Row, check_size, plain
from bot.data.uploads.values import SheetNumber

MAX_SHEETS = 50
MAX_UNPACKED_MB = 300

_ZIP = b"PK\x03\x04"
_OLE = b"\xd0\xcf\x11\xe0"
_ERROR_OR_UNSAVED = re.compile(rb' t="e"|</f>(?:<v ?/>|<v></v>)?</c>')


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLE))


def read_sheets(data: bytes, notes: ReportNotes) -> dict[str, list[Row]]:
    try:
        if data.startswith(_ZIP):
            _inspect_parts(data, notes)
        return _visible_sheets(CalamineWorkbook.from_filelike(io.BytesIO(data)), notes)
    except PasswordError:
        raise BadFile("upload_password") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise BadFile("upload_unreadable" if "limit exceeded" in str(error) else "upload_corrupt") from None


def _inspect_parts(data: bytes, notes: ReportNotes) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MB << 20:
            raise BadFile("upload_unpacks_large", limit=MAX_UNPACKED_MB)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                _name_failed_cells(archive.read(name), notes)


def _name_failed_cells(xml: bytes, notes: ReportNotes) -> None:
    """Calamine returns these cells as empty, with no sign."""
    for failed in _ERROR_OR_UNSAVED.finditer(xml):
        start = xml.rfind(b"<c ", 0, failed.start())
        tag = xml[start : xml.find(b">", start)]
        place = re.search(rb' r="(\w+)"', tag)
        if place and b't="str"' not in tag:
            notes.add("upload_failed_cells", place[1].decode())


def _visible_sheets(workbook: CalamineWorkbook, notes: ReportNotes) -> dict[str, list[Row]]:
    if len(workbook.sheet_names) > MAX_SHEETS:
        raise BadFile("upload_many_sheets", limit=MAX_SHEETS)
    sheets = {}
    cells = 0
    for about in workbook.sheets_metadata:
        if about.visible != SheetVisibleEnum.Visible:
            notes.add("upload_hidden_sheets", about.name)
            continue
        sheet = workbook.get_sheet_by_name(about.name)
        if sheet.start:
            check_size(sheet.height, sheet.width, cells)
            cells += sheet.height * sheet.width
            sheets[about.name] = _sheet_rows(sheet, notes)
    return sheets


def _sheet_rows(sheet: CalamineSheet, notes: ReportNotes) -> list[Row]:
    top, left = sheet.start or (0, 0)
    grid = [[_cell_text(value) for value in row] for row in sheet.to_python()]
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < sheet.width:
            _fill_merged(grid[first - top : last - top + 1], column - left, notes)
    return [Row(number, cells) for number, cells in enumerate(grid, top + 1) if any(cells)]


def _fill_merged(spanned: list[list[str]], place: int, notes: ReportNotes) -> None:
    """Repeats a merged label on each of its rows. An amount is not repeated, since it would be added up again."""
    if len(spanned) < 2 or not spanned[0][place]:
        return
    label = spanned[0][place]
    is_key = place == 0 and label.isdigit()
    if isinstance(label, SheetNumber) and not is_key:
        notes.add("upload_merged_once", label)
        return
    notes.add("upload_merged", label)
    for cells in spanned[1:]:
        if any(cells):
            cells[place] = label


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        digits = 16 if 1e15 <= value < 2**53 else 15  # an id that a program stored whole; otherwise no binary noise
        return SheetNumber(f"{value:.{digits}g}")
    if isinstance(value, timedelta):
        sign = "-" if value.days < 0 else ""
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{sign}{hours:02}{str(rest).removeprefix('0')}"
    return plain(str(value)).strip()
