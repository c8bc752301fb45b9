"""Tables as text: a grid where one fits, else a card per row."""

import re
from collections.abc import Sequence
from itertools import product, zip_longest

from bot.display.blocks import Table, clip, well_formed

PHONE_WIDTH = 40
_GAP = "  "
_REPEATED_NAME = 24  # cards after the first shorten a column's name to this
_FOLDED_NAME = 4  # a name is folded to no fewer columns
_NAME_LINES = 4  # and to no more lines
_NUMBER = re.compile(r"[-+−]?[$¥￥€£]?\d[\d,]*(\.\d+)?([eE][-+]?\d+)?( ?(%|[KMGT]i?B?|B|m?s|[万亿]?元?))?")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def layout(table: Table, width: int = PHONE_WIDTH) -> str:
    return grid(table, width) or "\n\n".join("\n".join(card) for card in cards(table))


def grid(table: Table, width: int = PHONE_WIDTH) -> str | None:
    """None when the table needs more than `width` columns of a fixed-width font."""
    from wcwidth import wcswidth  # slow to import, and most answers have no table

    if len(table.columns) - 1 > width / 2:
        return None
    numeric = [all(_NUMBER.fullmatch(value) for value in column if value) for column in zip_longest(*table.rows)]
    lines = [_lines(row) for row in table.rows]
    names = _lines(table.columns)
    rows = [names, *lines]
    gap = _GAP
    widths = _widths(rows)
    # Numbers are compared down a column, so a table of them gives up its gaps and folds its names to stay a table.
    if len(lines) > 1 and any(numeric[1:]) and all(numeric[2:]):
        least = _widths([[[""]] * len(names), *lines])
        for most, narrow in product(range(width, _FOLDED_NAME - 1, -1), (_GAP, " ")):
            if _total_width(widths, gap) <= width:
                break
            rows[0] = [_folded(name, max(most, room)) for name, room in zip(names, least, strict=False)]
            widths = list(map(max, zip_longest(_widths(rows[:1]), least, fillvalue=0)))
            gap = narrow
    if _total_width(widths, gap) > width or max(map(len, rows[0]), default=0) > _NAME_LINES:
        return None

    def pad(text: str, column: int) -> str:
        room = " " * (widths[column] - wcswidth(text))
        return room + text if column < len(numeric) and numeric[column] else text + room

    def draw(row: list[list[str]]) -> str:
        lines = zip_longest(*row, fillvalue="")
        return "\n".join(gap.join(pad(text, column) for column, text in enumerate(line)).rstrip() for line in lines)

    head, *body = map(draw, rows)
    rule = gap.join("-" * each for each in widths)
    between = f"\n{rule}\n" if any("\n" in row for row in body) else "\n"  # tall rows would run together
    return f"{head}\n{rule}\n{between.join(body)}" if body else f"{head}\n{rule}"


def cards(table: Table) -> list[list[str]]:
    """For each row, a "name: value" entry per column."""
    names = [_cell(name) for name in table.columns]
    if not table.rows:
        return [[", ".join(names)]]
    short = [clip(name, _REPEATED_NAME) for name in names]
    if len(set(short)) < len(set(names)):
        short = names
    first, *others = table.rows
    return [_card(names, first + [""] * (len(names) - len(first))), *(_card(short, row) for row in others)]


def printable(text: str) -> str:
    """Shows a stand-in for characters that would be dropped, steer a terminal or reverse the text around them."""
    text = well_formed(text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub(lambda match: chr(0x2400 + ord(match[0])) if match[0] < " " else "\ufffd", text)


def _card(names: list[str], row: list[str | None]) -> list[str]:
    values = [_cell(value).replace("\n", "\n  ") for value in row]
    pairs = zip_longest(names[: len(values)], values)
    return [f"{name}: {value}".rstrip() if name else value for name, value in pairs]


def _widths(rows: list[list[list[str]]]) -> list[int]:
    from wcwidth import wcswidth

    return [max(wcswidth(line) for cell in column for line in cell) for column in zip_longest(*rows, fillvalue=[""])]


def _total_width(widths: list[int], gap: str) -> int:
    return sum(widths) + len(gap) * (len(widths) - 1)


def _folded(lines: list[str], width: int) -> list[str]:
    from wcwidth import wrap

    return [part.replace("_ ", "_") for line in lines for part in wrap(line.replace("_", "_ "), width)] or [""]


def _lines(row: Sequence[str | None]) -> list[list[str]]:
    return [_cell(value).split("\n") for value in row]


def _cell(value: str | None) -> str:
    if value is None:
        return "NULL"
    return '"NULL"' if value == "NULL" else printable(value).expandtabs(4)
