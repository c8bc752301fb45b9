"""Finds the tables among the titles, units, totals and footers around them. Every row that it drops is named."""

import re
from itertools import groupby, pairwise, zip_longest

from bot.data.uploads import headers, totals
from bot.data.uploads.columns import Column, read_column
from bot.data.uploads.marks import decimal_mark
from bot.data.uploads.names import identifier, unique
from bot.data.uploads.report import ReportNotes
from bot.data.uploads.rows import TOP, Row
from bot.data.uploads.values import is_value, shape

MAX_STACKED = 20  # tables in one sheet

_REMARK = re.compile(r"[#*(（`]|-{3}|注|共|.*(:\s|:$|：)|(source|note|generated|exported|page|end of)\b|\d+ rows", re.I)


def stacked_tables(rows: list[Row]) -> list[list[Row]]:
    """Parts a sheet where an empty row is followed by another header, or by a title and another header."""
    top = headers.header_place(rows)
    header = rows[top : top + 2]
    starts = [0]
    for index in range(top + 2, len(rows) - 1):
        row = rows[index]
        previous = rows[index - 1]
        if row.follows(previous) or any("\n" in cell for cell in previous.cells) or index < starts[-1] + 2:
            continue
        has_title = len(row.filled()) == 1
        opening = rows[index + 1 : index + 3] if has_title else rows[index : index + 2]
        if len(opening) == 2 and _is_new_header(opening[0], opening[1], header, has_title):
            starts.append(index)
            header = opening
        if len(starts) == MAX_STACKED:
            break
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def read_table(rows: list[Row], separator: str, notes: ReportNotes, only_sheet: bool = True) -> list[Column]:
    """Returns no columns if there are no data rows. A workbook's rows have no separator."""
    if not rows:
        return []
    headers.label_periods(rows, notes)
    start = headers.header_place(rows)
    for row in rows[:start]:
        notes.add_row("upload_titles", *row)
    names, body = headers.split_header(rows[start:], notes, only_sheet)
    body = _without_footer(body, notes)
    body = totals.without_named_totals(body, notes)
    if not body:
        return []
    _note_tables_side_by_side([Row(rows[start].number, names), *body], notes)

    # Sums need typed columns, but a total's label may spoil a column's type. So the rows that stay are typed anew.
    typing_notes = ReportNotes(notes.language)
    columns = _columns(names, body, separator, typing_notes)
    found = totals.find_by_sums(body, columns)
    for index in sorted(found.doubtful):
        notes.add_row("upload_total_kept", *body[index])
    for index in sorted(found.totals):
        notes.add_row("upload_totals", *body[index])
    if found.totals:
        kept = [row for index, row in enumerate(body) if index not in found.totals]
        return _columns(names, kept, separator, notes)
    notes.extend(typing_notes)
    return columns


def _is_new_header(row: Row, below: Row, earlier: list[Row], has_title: bool) -> bool:
    """`earlier` is the header of the table above, and the row under it."""
    if len(row.filled()) < 2 or not below.follows(row) or any(row.cells == each.cells for each in earlier):
        return False
    if not below.values() or not headers.could_name(row, below):
        return False
    # One word over one number may be a record, such as "Bo, absent". Then something else must show a new table.
    shares_a_name = bool(set(row.filled()) & set(earlier[0].filled()))
    has_other_width = len(row.filled()) != len(earlier[0].filled())
    return len(below.values()) > 1 or has_title or shares_a_name or has_other_width


def _note_tables_side_by_side(rows: list[Row], notes: ReportNotes) -> None:
    """Nothing tells them for sure from one table with a spacer column, so they stay together and the person is told."""
    width = max(len(row.cells) for row in rows)
    tops = [next((row.cell(place) for row in rows if row.cell(place)), "") for place in range(width)]
    blocks = [list(places) for is_filled, places in groupby(range(width), lambda place: bool(tops[place])) if is_filled]
    for left, right in pairwise(blocks):
        are_wide = len(left) > 1 and len(right) > 1
        outlasts_the_left = any(map(rows[-1].cell, right)) and not any(map(rows[-1].cell, left))
        if are_wide or outlasts_the_left:  # a lone column beside a table is usually its remarks
            notes.add("upload_side_by_side", f"{tops[left[-1]]} | {tops[right[0]]}")


def _columns(header: list[str], body: list[Row], separator: str, notes: ReportNotes) -> list[Column]:
    width = max(place for place, name in enumerate(header, 1) if name)
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            notes.add_row("upload_ragged", *row)

    grid = list(zip_longest(*(row.cells for row in body), fillvalue=""))
    wanted_names: list[str] = []
    kept_cells = []
    for name, cells in zip_longest(header, grid, fillvalue=""):
        if name or any(cells):
            wanted_names.append(identifier(name) or f"column_{len(wanted_names) + 1}")
            kept_cells.append(cells or [""] * len(body))

    numbers = [row.number for row in body]
    mark = decimal_mark(grid, separator)
    in_sheet = not separator
    return [
        read_column(name, cells, numbers, mark, in_sheet, notes)
        for name, cells in zip(unique(wanted_names), kept_cells, strict=True)
    ]


def _without_footer(body: list[Row], notes: ReportNotes) -> list[Row]:
    width = max((len(row.filled()) for row in body[:TOP]), default=0)
    end = len(body)
    for index in range(len(body) - 1, max(len(body) - TOP, 0), -1):
        text, *rest = body[index].filled()
        if shape(text) != "text" or totals.LABEL.fullmatch(text) or len(rest) >= max(width / 2, 1):
            break
        if _is_remark(body[index], body[index - 1], body[0], width):
            end = index
    if end > 2 and _heads_totals(body[end - 2], width):
        end -= 2
    for row in body[end:]:
        notes.add_row("upload_footer", *row)
    return body[:end]


def _is_remark(row: Row, previous: Row, first: Row, width: int) -> bool:
    """Whether a row of few words, at the end of a table, is no record. `first` shows what a record is like."""
    text, *rest = row.filled()
    usual = first.cell(row.cells.index(text))
    if _REMARK.match(text) and not _REMARK.match(usual) and (width > 1 or text == "```"):
        return True
    if rest or width == 1 or not row.cells[0]:
        return False
    is_set_apart = not row.follows(previous) or bool(totals.LABEL.fullmatch(previous.filled()[0]))
    return is_set_apart or is_value(usual)


def _heads_totals(row: Row, width: int) -> bool:
    """A WeChat Pay bill ends with its totals, under a header of their own."""
    names = row.filled()
    return 2 < len(names) < width and all("总" in name for name in names)
