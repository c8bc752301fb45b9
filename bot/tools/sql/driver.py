"""What each engine's module provides. They are imported only in children."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

CONNECT_SECONDS = 4

Row = list[str | None]


class Number(str):
    """A number, in the engine's own digits."""


class Driver(ABC):
    """One read-only connection, for one call."""

    @abstractmethod
    def __init__(self, options: dict[str, str], seconds: float) -> None: ...

    @abstractmethod
    def read(self, sql: str, limit: int) -> Generator[Row]:
        """Runs untrusted SQL. Yields the column names, then rows, of which at most `limit` will be asked for."""

    @abstractmethod
    def fetch(self, sql: str, *values: str) -> list[Any]:
        """Runs the bot's own SQL."""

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


def blob(size: int) -> str:
    return f"<{size} bytes>"


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark
