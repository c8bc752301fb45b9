"""Tables as text: a grid where one fits, else a card per row."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from bot.display.blocks import Table, clip, well_formed

PHONE_WIDTH = 40
_GAP = "  "
_REPEATED_NAME = 24  # cards after the first shorten a column's name to this
_NUMBER = re.compile(r"[-+−]?[$¥￥€£]?\d[\d,]*(\.\d+)?([eE][-+]?\d+)?( ?(%|[KMGT]i?B?|B|m?s|[万亿]?元?))?")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def layout(table: Table, width: int = PHONE_WIDTH) -> str:
    return grid(table, width) or "\n\n".join("\n".join(card) for card in cards(table))


def grid(table: Table, width: int = PHONE_WIDTH) -> str | None:
    """None when the table needs more than `width` columns of a fixed-width font."""
    from wcwidth import wcswidth  # slow to import, and most answers have no table

    if len(_GAP) * (len(table.columns) - 1) > width:
        return None
    rows = [_lines(table.columns), *map(_lines, table.rows)]
    widths = [max(wcswidth(line) for cell in column for line in cell) for column in zip_longest(*rows, fillvalue=[""])]
    if sum(widths) + len(_GAP) * (len(widths) - 1) > width:
        return None
    numeric = [all(_NUMBER.fullmatch(value) for value in column if value) for column in zip_longest(*table.rows)]

    def pad(text: str, column: int) -> str:
        room = " " * (widths[column] - wcswidth(text))
        return room + text if column < len(numeric) and numeric[column] else text + room

    def draw(row: list[list[str]]) -> str:
        lines = zip_longest(*row, fillvalue="")
        return "\n".join(_GAP.join(pad(text, column) for column, text in enumerate(line)).rstrip() for line in lines)

    head, *body = map(draw, rows)
    rule = _GAP.join("-" * each for each in widths)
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


def _lines(row: Sequence[str | None]) -> list[list[str]]:
    return [_cell(value).split("\n") for value in row]


def _cell(value: str | None) -> str:
    if value is None:
        return "NULL"
    return '"NULL"' if value == "NULL" else printable(value).expandtabs(4)
