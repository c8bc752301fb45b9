"""A row of text cells, as delimited text and workbooks both give it, and how many of them a file may have."""

import unicodedata
from typing import NamedTuple

from bot.data.uploads.report import BadFile
from bot.data.uploads.values import is_value
from bot.display.decoding import plain_lines

MAX_COLUMNS = 500
MAX_ROWS = 2_000_000
MAX_CELLS = 10_000_000
TOP = 50  # how many rows are looked at to learn what a table is like


class Row(NamedTuple):
    number: int  # as the person's editor shows it
    cells: list[str]

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def values(self) -> dict[int, str]:
        """Its numbers and dates, by their place."""
        return {place: cell for place, cell in enumerate(self.cells) if is_value(cell)}

    def follows(self, other: "Row") -> bool:
        """Whether no empty row stands between the two."""
        return self.number == other.number + 1


def plain(text: str) -> str:
    """Without the differences that nobody can see."""
    return unicodedata.normalize("NFC", plain_lines(text)).replace("\ufeff", "").replace("\xa0", " ")


def check_size(rows: int, columns: int, earlier_cells: int = 0) -> None:
    if columns > MAX_COLUMNS or rows > MAX_ROWS or earlier_cells + rows * columns > MAX_CELLS:
        limits = {"max_rows": MAX_ROWS, "max_columns": MAX_COLUMNS, "max_cells": MAX_CELLS}
        raise BadFile("upload_many_cells", rows=rows, columns=columns, **limits)
