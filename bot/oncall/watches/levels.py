"""Finds the number in a reading that is compared with a watch's limit."""

import re
from dataclasses import dataclass
from decimal import Decimal

from bot.agent.tools import ToolError
from bot.display.blocks import Table, clip
from bot.oncall.watches.conditions import NUMBER, Condition
from bot.oncall.watches.readings import Reading

_PLAIN = re.compile(rf"{NUMBER}%?", re.ASCII)
# Also 1,234, ¥12, 4.0G and 12 MB: were they taken for labels, another column would be compared in their place.
_QUANTITY = re.compile(rf"[-+]?[$¥￥€£]?{NUMBER}(?:,\d+(?:\.\d+)?)* ?(?:[%,元]|[kKMGTPB]i?B?|m?s)?", re.ASCII)


@dataclass(frozen=True)
class Level:
    written: str  # as the result has it, such as 85%
    row: int = 0  # of a table

    @property
    def number(self) -> Decimal:
        return Decimal(self.written.rstrip("%"))


@dataclass(frozen=True)
class Levels:
    found: list[Level]
    doubt: str = ""  # why there may be a worse one


def levels_of(reading: Reading, condition: Condition) -> Levels:
    """Raises ToolError if there is no number to compare."""
    if condition.column and reading.table:
        return _of_column(reading.table, condition.column, reading.truncated)
    return Levels([_only_number(reading)])


def _only_number(reading: Reading) -> Level:
    if reading.table:
        words = [cell.strip() for row in reading.table.rows for cell in row if cell]
        advice = "Name the one to judge in `column`, or use a form like `select coalesce(sum(x), 0) from t`."
    else:
        words = reading.output.split()
        advice = "Use a form that gives one, like `df --output=pcent /`."
    numbers = [word for word in words if _QUANTITY.fullmatch(word)]
    if len(numbers) != 1 or reading.truncated or not _PLAIN.fullmatch(numbers[0]):
        found = clip(" ".join(numbers), 100) or "none"
        raise ToolError(f"above and below need exactly one plain number, and the result has: {found}. {advice}")
    return Level(numbers[0])


def _of_column(table: Table, column: str, truncated: bool) -> Levels:
    index = column_index(table, column)
    if not table.rows:
        raise ToolError(f"the query gave no row, so there is no {column} to judge.")
    found = []
    doubt = (
        "the result is truncated, so a worse row could go unseen. Aggregate it, or select less." if truncated else ""
    )
    for number, row in enumerate(table.rows):
        cell = row[index]
        if cell is None:  # as a replica's lag is when it has stopped
            doubt = f"{column} is NULL."
        elif _PLAIN.fullmatch(cell.strip()):
            found.append(Level(cell.strip(), number))
        else:
            doubt = f"{column} is {clip(cell, 60)!r}, which is no plain number."
    return Levels(found, doubt)


def column_index(table: Table, column: str) -> int:
    matching = [index for index, name in enumerate(table.columns) if name.casefold() == column.casefold()]
    if len(matching) > 1:
        raise ToolError(f"the result has several columns named {column}. Give one a name of its own.")
    if not matching:
        numeric = [name for name, *cells in zip(table.columns, *table.rows, strict=True) if _may_be_numbers(cells)]
        raise ToolError(f"the result has no column {column}. It has: {', '.join(numeric or table.columns)}.")
    return matching[0]


def _may_be_numbers(cells: list[str | None]) -> bool:
    return all(cell is None or _PLAIN.fullmatch(cell) for cell in cells)
