"""What each engine's module provides: a `Connection(options, seconds)`. They are imported only in children."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator
from typing import Any

CONNECT_SECONDS = 4

Row = list[str | bytes | None]


class Number(str):
    """A number, in the engine's own digits."""


class Moment(str):
    """A date, or a date and time, as the engine writes it."""


class Driver(ABC):
    """One read-only connection, for one call."""

    def __init__(self) -> None:
        self.remarks: dict[str, str] = {}  # what the rows alone would hide: the key of a text, and its detail

    @abstractmethod
    def read(self, sql: str, limit: int) -> Generator[Row]:
        """Runs untrusted SQL. Yields the column names, then rows, of which at most `limit` will be asked for."""

    @abstractmethod
    def fetch(self, sql: str, *values: str) -> list[Any]:
        """Runs the bot's own SQL."""

    def inspect(self) -> str:
        """Raises if the database cannot be read. Returns a warning for the owner, or nothing."""
        return ""

    @abstractmethod
    def close(self) -> None: ...


class Server(Driver):
    """Notes its session before it runs a query, and None once the query is known to have ended."""

    @abstractmethod
    def is_admin(self) -> bool: ...

    @abstractmethod
    def reader_statements(self) -> str:
        """SQL that creates the account which the bot should use."""

    @abstractmethod
    def end(self, session: str) -> None: ...


def mentions(sql: str, words: Collection[str]) -> list[str]:
    """Those of the words that the SQL holds, also inside strings."""
    held = set(re.findall(r"\w+", sql.lower()))
    return [word for word in words if word.lower() in held]


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark
