"""Reads a little of a table. Each statement follows an index or stops after so many rows, however large the table."""

import re
from functools import cached_property
from typing import Any, Literal, NamedTuple

from bot.data.sql.catalog.relations import Relation
from bot.data.sql.driver import Driver, quoted

ROWS = 1000  # from each end
WIDTH = 100  # characters of a cell
DOCUMENTS = 100  # from each end
DOCUMENT_WIDTH = 4000
SCANNED_ROWS = 50_000  # a table of no more is read to its end

Kind = Literal["text", "integer", "fraction", "time", "json"]

_KINDS: dict[Kind, str] = {
    "text": r"(n?(var)?char|character|(ci|tiny|medium|long)?text|clob)\b|$",
    "integer": r"u?(tiny|small|medium|big)?int(eger)?\b",
    "fraction": r"(decimal|numeric|real|float|double)\b",
    "time": r"(date|datetime|timestamp(tz)?)\b",
    "json": r"jsonb?\b",
}
TIME_NAME = re.compile(r"(?i:time|date|day|(^|_)(at|on|ts|dt|ms)$|epoch|created|updated|expir)|[a-z]At$|时间|日期")


class TableSample(NamedTuple):
    rows: list[dict[str, str]]  # without their NULLs
    is_whole: bool
    has_newest: bool


class Bounds(NamedTuple):
    least: str
    greatest: str


class Sampler:
    def __init__(self, connection: Driver, engine: str, table: Relation) -> None:
        self._connection = connection
        self._engine = engine
        self._table = table

    def kind(self, column: str) -> Kind | None:
        """None for a type that is not sampled."""
        declared = self._table.columns[column]
        if "[" in declared or " enum(" in declared:
            return None
        return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, declared, re.I)), None)

    def is_declared_text(self, column: str) -> bool:
        """In SQLite a column may have no type, and then hold numbers."""
        return self.kind(column) == "text" and bool(self._table.columns[column])

    def sample(self, columns: list[str]) -> TableSample:
        cells = [self._cell(column, WIDTH) for column in columns]
        rows = self._fetch(cells, f"limit {ROWS}")
        is_whole = len(rows) < ROWS
        endings = [] if is_whole else self._last_rows()
        for ending in endings:
            rows += self._fetch(cells, ending)
        named = [{name: str(cell) for name, cell in zip(columns, row, strict=True) if cell is not None} for row in rows]
        return TableSample(named, is_whole, has_newest=is_whole or bool(endings))

    def documents(self, column: str) -> list[str]:
        """The start of a column's first and last cells that are not NULL."""
        cell = self._cell(column, DOCUMENT_WIDTH)
        name = self._quoted(column)
        found = []
        for ending in [f"limit {ROWS}", *self._last_rows()]:
            rows = f"(select {name} from {self._table.sample} {ending}) part"
            found += self._connection.fetch(f"select {cell} from {rows} where {name} is not null limit {DOCUMENTS}")
        return [str(text) for (text,) in found]

    def extents(self, floors: dict[str, str]) -> dict[str, Bounds]:
        """The least and greatest value of each column for which that is cheap. A floor is SQL, and may be empty."""
        columns = [column for column in floors if self._is_indexed(column) or self._count is not None]
        if not columns:
            return {}
        ends = []
        for column in columns:
            name = self._quoted(column)
            counts = f"{name} > {floors[column]}" if floors[column] else f"{name} is not null"
            for end in "min", "max":
                if self._count is None:
                    ends.append(f"(select {end}({name}) from {self._table.sample} where {counts})")
                else:
                    ends.append(f"{end}(case when {counts} then {name} end)")
        source = "" if self._count is None else f" from {self._table.sample}"
        (row,) = self._connection.fetch(f"select {', '.join(ends)}{source}")
        return {column: Bounds(str(row[2 * n]), str(row[2 * n + 1])) for n, column in enumerate(columns)}

    def _last_rows(self) -> list[str]:
        """Endings of statements that give the newest rows: by the key, and by a time. Else by their place."""
        keys = [column for column in self._table.indexed[:1] if self.kind(column) == "integer"]
        times = [column for column in self._table.indexed if self._is_indexed(column) and self._is_time(column)]
        orders = [self._quoted(column) for column in dict.fromkeys(keys + times[:1])]
        if self._table.has_rowid:
            orders = ["rowid"]
        endings = [f"where {order} is not null order by {order} desc limit {ROWS}" for order in orders]
        if not endings and self._count is not None:
            endings.append(f"limit {ROWS} offset {max(self._count - ROWS, 0)}")
        return endings

    @cached_property
    def _count(self) -> int | None:
        """None if the table is too large to read to its end."""
        if self._engine == "duck":  # an upload is small, and its columns are quick to scan
            return self._table.rows
        if self._table.rows > SCANNED_ROWS:
            return None
        start = f"select 1 from {self._table.sample} limit {SCANNED_ROWS + 1}"
        count = int(self._connection.fetch(f"select count(*) from ({start}) part")[0][0])
        return count if count <= SCANNED_ROWS else None

    def _is_indexed(self, column: str) -> bool:
        """A server's index on text may be in another order than its comparisons."""
        return column in self._table.indexed and (self._engine == "sqlite" or self.kind(column) != "text")

    def _is_time(self, column: str) -> bool:
        return self.kind(column) == "time" or (self.kind(column) is not None and bool(TIME_NAME.search(column)))

    def _cell(self, column: str, width: int) -> str:
        name = self._quoted(column)
        if self.kind(column) not in ("text", "json"):
            return name
        if self._engine == "postgres":
            name += "::text"
        return f"substr({name}, 1, {width})"

    def _fetch(self, cells: list[str], ending: str) -> list[Any]:
        return self._connection.fetch(f"select {', '.join(cells)} from {self._table.sample} {ending}")

    def _quoted(self, column: str) -> str:
        # SQLite would take an unknown name in double quotes for a string.
        return quoted(column, "`" if self._engine in ("mysql", "sqlite") else '"')
