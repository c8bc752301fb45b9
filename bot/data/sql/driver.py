"""What each engine's module provides: a `Connection(target)`. They are imported only in children."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator
from typing import Any, TypedDict

CONNECT_SECONDS = 4
OWN_MARK = "/* pocketops */"  # begins each statement, so that it can be told in a list of slow ones

Row = list[str | bytes | None]


class Target(TypedDict):
    """All that a child is told of a database, and of the person who asks."""

    engine: str
    options: dict[str, str]
    seconds: float
    timezone: str  # the team's
    allow_admin: bool
    hide: list[str]  # DATABASE_HIDE, where it applies
    show: list[str]  # DATABASE_SHOW
    functions: list[str]  # DATABASE_FUNCTIONS
    held: bool  # the person is an analyst who may read only some databases
    schemas: list[str]  # the only databases of a MySQL server that they may read; empty means all
    is_retry: bool  # a SQLite file changed under an earlier try


class FileChanged(Exception):
    """A SQLite file was written or replaced while it was being read, so the call may work if it is made again."""


class Number(str):
    """A number, in the engine's own digits."""


class Moment(str):
    """A date, or a date and time, as the engine writes it."""


class Driver(ABC):
    """One read-only connection, for one call."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.remarks: dict[str, str] = {}  # what the rows alone would hide: the key of a text, and its detail

    def check(self, sql: str) -> None:  # noqa: B027
        """Refuses a statement that is not a plain read, unless the engine will do so itself."""

    def has_effects(self, function: str) -> bool:
        """Whether a function of this name can reach files, take locks or change state."""
        return False

    @abstractmethod
    def read(self, sql: str, limit: int) -> Generator[Row]:
        """Runs untrusted SQL. Yields the column names, then rows, of which at most `limit` will be asked for."""

    @abstractmethod
    def fetch(self, sql: str, *values: str) -> list[Any]:
        """Runs the bot's own SQL."""

    def fetch_whole(self, sql: str, *values: str) -> list[Any]:
        """As `fetch`, for an answer that a guard relies on: it raises if the server left something out."""
        return self.fetch(sql, *values)

    def inspect(self) -> str:
        """Raises if the database cannot be read. Returns a warning for the owner, or nothing."""
        return ""

    @abstractmethod
    def close(self) -> None: ...


class ServerDriver(Driver):
    """Notes its session before it runs a query, and None once the query is known to have ended."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.tables: set[str] = set()  # those that the query reads, also through its views

    @abstractmethod
    def set_zone(self, zone: str) -> bool:
        """Returns whether the session follows the zone all year, and not only its present offset."""

    @abstractmethod
    def gave_up_on_a_lock(self, error: Exception) -> bool: ...

    @abstractmethod
    def lock_holders(self) -> str:
        """For the model, after a query has given up on a lock."""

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
    return mark + name.replace(mark, mark + mark) + mark


def literal(text: str, dialect: str) -> str:
    if dialect == "mysql":
        text = text.replace("\\", "\\\\")
    return quoted(text, "'")
