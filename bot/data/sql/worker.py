"""The functions that run in a child. Each opens one connection, and the child ends with it."""

import importlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, TypedDict

from bot.data.sql import results, sheets
from bot.data.sql.driver import Driver, Row, Server
from bot.data.sql.gate import Refused


class Target(TypedDict):
    engine: str
    options: dict[str, str]
    seconds: float
    timezone: str  # the team's
    allow_admin: bool
    hide: list[str]  # DATABASE_HIDE, where it applies


def query(target: Target, sql: str, max_rows: int, max_bytes: int) -> dict[str, Any]:
    with _read(target, sql, max_rows + 1) as (rows, remarks):
        return results.fit(next(rows), rows, max_rows, max_bytes) | {"remarks": remarks}


def spool(target: Target, sql: str, path: str) -> dict[str, Any]:
    with _read(target, sql, sheets.MAX_ROWS + 1) as (rows, remarks):
        return sheets.spool(rows, path) | {"remarks": remarks}


def inspect(target: Target) -> tuple[str, str]:
    """For an administrator's account, the statements that create a better one; and any warning."""
    with closing(_connect(target)) as connection:
        statements = connection.reader_statements() if isinstance(connection, Server) and connection.is_admin() else ""
        return statements, connection.inspect()


def end(target: Target, session: str) -> None:
    with closing(_connect(target)) as connection:
        assert isinstance(connection, Server)
        connection.end(session)


def timed_out(seconds: float) -> str:
    return f"timed out after {seconds:g} s. Narrow the query, or look at its plan with EXPLAIN."


@contextmanager
def _read(target: Target, sql: str, limit: int) -> Iterator[tuple[Iterator[Row], dict[str, str]]]:
    """The one way in for untrusted SQL. The remarks are complete once the block has ended."""
    with guarded(target) as connection:
        if target["hide"]:
            from bot.data.sql.hiding.rewrite import without_hidden

            sql, left_out = without_hidden(sql, target["engine"], connection.fetch, target["hide"])
            if left_out:
                connection.remarks["sql_hidden"] = left_out
        with closing(connection.read(sql, limit)) as rows:
            yield rows, connection.remarks


def _connect(target: Target) -> Driver:
    module = importlib.import_module(f"bot.data.sql.{target['engine']}")
    try:
        connection: Driver = module.Connection(dict(target["options"]), target["seconds"])
    except Exception as error:  # each driver has its own kinds, and ssl and os theirs
        raise ConnectionError(f"cannot open the database: {error}") from None
    return connection


@contextmanager
def guarded(target: Target) -> Iterator[Driver]:
    with closing(_connect(target)) as connection:
        if isinstance(connection, Server) and not target["allow_admin"] and connection.is_admin():
            raise Refused(
                "this database is disabled, because its account is an administrator's. The owner can run "
                "`pocketops doctor` for the statements that create a read-only one, or set DATABASE_ALLOW_ADMIN."
            )
        deadline = time.monotonic() + target["seconds"]
        try:
            yield connection
        finally:
            if time.monotonic() >= deadline:  # also without an error: MySQL's interrupted SLEEP returns a value
                raise TimeoutError(timed_out(target["seconds"]))
