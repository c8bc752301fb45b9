"""Finds a table's header below its titles and notes, and makes column names of it."""

import re
from itertools import pairwise, zip_longest
from typing import NamedTuple

from bot.data.uploads.report import ReportNotes
from bot.data.uploads.rows import TOP, Row
from bot.data.uploads.values import Label, is_value, shape

_YEAR = re.compile(r"(19|20)\d\d")
_PERIOD = re.compile(r"(19|20)\d\d(\.?(0[1-9]|1[0-2])([0-3]\d)?)?")
_UNIT = re.compile(r"[(\[（].*[)\]）]|units?|单位|-*", re.I)
# Text that nobody names a column with: an address, a link, a time of day, or a code with many digits.
_DATA_TEXT = {
    "email": re.compile(r"[\w.+-]{1,64}@[\w-]+(\.[\w-]+)+"),
    "link": re.compile(r"[a-z]{2,10}://\S+"),
    "address": re.compile(r"\d{1,3}(\.\d{1,3}){3}([:/]\d+)?"),
    "time": re.compile(r"\d\d?:\d\d(:\d\d)?"),
    "hex": re.compile(r"[\da-f-]{24,64}", re.I),
    "code": re.compile(r"[a-z]{1,8}[-_]?(?!(19|20)\d\d(\d\d)?$)\d{3,30}", re.I),
}


class Headed(NamedTuple):
    names: list[str]
    body: list[Row]


def label_periods(rows: list[Row], notes: ReportNotes) -> None:
    """Periods that stand over amounts, with no full row of names above them, are names themselves."""
    for index, (row, below) in enumerate(pairwise(rows[:TOP])):
        periods = row.values()
        amounts = [cell for place, cell in below.values().items() if place in periods]
        is_named = any(all(above.cell(place) for place in periods) for above in rows[:index])
        if not is_named and _are_periods(list(periods.values())) and not _are_periods(amounts):
            notes.add_row("upload_period_header", *row)
            for place, cell in periods.items():
                row.cells[place] = Label(cell)
            return


def header_place(rows: list[Row]) -> int:
    """How many rows stand above the header."""
    titles = _count_titles(rows[:TOP])
    return titles + _count_wide_notes(rows[titles : titles + TOP])


def split_header(rows: list[Row], notes: ReportNotes, only_sheet: bool) -> Headed:
    """`rows` begin with the header, if there is one. Beside other sheets, a lone row is a cover and not a table."""
    first, *body = rows
    has_no_header = _is_like(first, body[0]) if body else only_sheet and _is_data_alone(first)
    if has_no_header:
        notes.add_row("upload_no_header", *first)
        width = max(place for place, cell in enumerate(first.cells, 1) if cell)
        return Headed([f"column_{place}" for place in range(1, width + 1)], rows)

    names = first.cells
    header_rows = [first.cells]
    if len(body) > 1 and _spans(first, body[0]) and body[1].values():
        lower = body.pop(0)
        notes.add_row("upload_groups", *first)
        names = _grouped_names(first.cells, lower.cells)
        header_rows.append(lower.cells)
    if len(body) > 1 and _is_units(body[0], body[1]):
        units = body.pop(0)
        notes.add_row("upload_units_row", *units)
        header_rows.append(units.cells)

    kept = []
    for row in body:
        if row.cells in header_rows:
            notes.add_row("upload_repeated_header", row.number, row.cells[:2])
        else:
            kept.append(row)
    return Headed(names, kept)


def _are_periods(cells: list[str]) -> bool:
    """Such as 2025, 2026 or 202601, 202602, or a count such as 1, 2, 3."""
    if len(cells) > 2 and all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        steps = {int(later) - int(earlier) for earlier, later in pairwise(cells)}
        if steps == {1}:
            return True
    return all(_PERIOD.fullmatch(cell) or shape(cell) == "date" for cell in cells)


def _count_titles(top: list[Row]) -> int:
    for index, row in enumerate(top[:-1]):
        if not _is_title(row, top[index + 1 :]):
            return index
    return max(len(top) - 1, 0)


def _is_title(row: Row, later: list[Row]) -> bool:
    width = len(row.filled())
    below = later[0]
    if width > 1 and below.follows(row) and len(below.filled()) > 2 and below.values():
        return False  # however few its names, it stands right above the data

    text = row.filled()[0]
    if text.startswith(("# ", "```")) or (width <= 2 and text.endswith((":", "："))):
        return True

    widths = sorted(len(each.filled()) for each in later)
    usual_width = widths[len(widths) * 3 // 4]
    if not row.cells[0] and all(below.cells[: width + 1]) and usual_width == width + 1:
        return False  # a header that leaves the first column unnamed, as pandas writes it
    if width == 1 and usual_width > 1:
        return True

    is_narrow = width == 2 or width <= usual_width / 2
    wider_header_follows = any(len(each.filled()) > width and not each.values() for each in later)
    return is_narrow and wider_header_follows and not _spans(row, below)


def _count_wide_notes(top: list[Row]) -> int:
    """How many rows of notes, as wide as the table, stand above the row that names its numbers and dates."""
    for index in range(1, len(top) - 1):
        above, row, below = top[index - 1 : index + 2]
        places = below.values().keys()
        data_has_begun = any(len(places & each.values().keys()) > len(places) / 2 for each in top[:index])
        if data_has_begun:
            break
        # One word over one number may be data, unless an empty row sets it apart.
        is_clear = len(places) > 1 or (len(places) == 1 and not row.follows(above))
        if is_clear and could_name(row, below) and not _is_units(row, below):
            return index - 1 if _spans(above, row) else index
    return 0


def could_name(row: Row, below: Row) -> bool:
    """Whether `row` has a word of its own for each cell of `below`."""
    names = row.filled()
    if len(set(names)) < len(names) or len(names) < len(below.filled()):
        return False
    return all(shape(name) == "text" for name in names)


def _spans(upper: Row, lower: Row) -> bool:
    """Whether `upper` holds names that span the columns of `lower`, as merged cells do."""
    if not lower.follows(upper) or lower.values() or not any(upper.cells[2:]):
        return False
    start = upper.cells.index(upper.filled()[0])
    return any(lower.cells[place] and not upper.cell(place) for place in range(start, len(lower.cells)))


def _grouped_names(groups: list[str], lower: list[str]) -> list[str]:
    """A name that repeats gets its group's name before it."""
    names = []
    group = ""
    for above, name in zip_longest(groups, lower, fillvalue=""):
        group = above or group
        if name and lower.count(name) > 1:
            names.append(f"{group} {name}")
        else:
            names.append(name or above)
    return names


def _is_units(row: Row, below: Row) -> bool:
    if row.values():
        return False
    pairs = list(zip(row.cells, below.cells, strict=False))
    for cell, under in pairs:
        is_word_over_value = is_value(under) and shape(cell) == "text"
        if not is_word_over_value and not _UNIT.fullmatch(cell):
            return False
    return any(is_value(under) for _, under in pairs)


def _is_like(first: Row, second: Row) -> bool:
    """Whether the first row holds the same kinds of data as the second, and so is no header."""
    alike = False
    for cell, under in zip(first.cells, second.cells, strict=False):
        if _kind(under) in ("text", "missing"):
            continue
        if _kind(cell) == "text":
            return False
        if _kind(cell) == _kind(under):
            alike = True
    return alike


def _is_data_alone(row: Row) -> bool:
    """Whether a file's only row is data, and not the header of an empty export."""
    data = [cell for cell in row.cells if _kind(cell) not in ("text", "missing")]
    are_periods = len(data) > 1 and len(set(map(len, data))) == 1 and all(map(_PERIOD.fullmatch, data))
    return bool(data) and not are_periods


def _kind(cell: str) -> str:
    """Finer than a cell's shape."""
    if isinstance(cell, Label):
        return "text"
    if _YEAR.fullmatch(cell):
        return "year"
    if shape(cell) == "text" and len(cell) < 2000:
        for kind, pattern in _DATA_TEXT.items():
            if pattern.fullmatch(cell):
                return kind
    return shape(cell)
