"""What every catalogue is read into."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bot.data.sql.driver import quoted

_NAME_PART = re.compile(r'"(?:[^"]|"")*"|`(?:[^`]|``)*`|[^.]+')


@dataclass
class Relation:
    """A table or a view. It may stand for others: its partitions, or the shards of its shape."""

    name: str  # as a query would write it
    columns: dict[str, str]  # with their types
    body: str  # the columns, keys and comments, in parentheses
    comment: str = ""
    rows: int = 0
    counting: Literal["exact", "estimate", "at_least"] = "estimate"  # an estimate of 0 means unknown
    notes: list[str] = field(default_factory=list)
    sample: str = ""  # the table to read a few rows of; none where even that could be slow
    indexed: list[str] = field(default_factory=list)  # the columns that lead an ordered index, the primary key first
    has_rowid: bool = False  # the engine numbers its rows as they come
    partitions: list[str] = field(default_factory=list)
    shards: dict[str, int] = field(default_factory=dict)  # itself among them, in order, each with its rows

    @property
    def names(self) -> list[str]:
        """Of every table that it stands for."""
        return list(self.shards) or [self.name, *self.partitions]

    @property
    def all_rows(self) -> int:
        return sum(self.shards.values()) or self.rows

    def heading(self, counted: bool = True) -> str:
        about = [self.comment, *self.notes]
        if counted:
            about.append(self._size(self.rows))
        if self.shards:
            names = list(self.shards)
            about.append(f"one of {len(names)} tables of this shape, {names[0]} to {names[-1]}")
        if counted and self.shards and self.all_rows:
            about.append(f"{self._size(self.all_rows)} in all")
        return self.name + remark("; ".join(filter(None, about)))

    def definition(self, counted: bool = True) -> str:
        return f"{self.heading(counted)} {self.body}"

    def _size(self, rows: int) -> str:
        if self.counting == "exact":
            return f"{rows} rows"
        if not rows:
            return ""
        if self.counting == "at_least":
            return f"at least {rows} rows"
        return f"~{rows} rows"


class Schema(NamedTuple):
    dialect: str  # the product, its version and its time zone
    tables: list[Relation]


def count_tables(tables: list[Relation]) -> int:
    """With every shard and partition."""
    return sum(len(table.shards) or len(table.partitions) or 1 for table in tables)


def in_order(name: str) -> list[int]:
    """A key that sorts log_9 before log_10."""
    return [int(digits) for digits in re.findall(r"\d+", name)]


def bare(name: str) -> str:
    """Without its schema and quotes."""
    last: str = _NAME_PART.findall(name)[-1]
    mark = last[0]
    if mark in '"`':
        return last[1:-1].replace(mark + mark, mark)
    return last


def spelt(name: str, mark: str = '"') -> str:
    """Quoted only if it is more than one plain word."""
    return name if name.isidentifier() else quoted(name, mark)


def remark(text: str | None) -> str:
    if not text:
        return ""
    one_line = " ".join(text.split()).replace("*/", "* /")
    return f" /* {one_line} */"
