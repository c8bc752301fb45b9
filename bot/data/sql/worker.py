"""The functions that run in a child. Each opens one connection, and the child ends with it."""

import importlib
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from bot.data.sql import results, sheets, tls
from bot.data.sql.driver import Driver, FileChanged, Moment, Row, ServerDriver, Target
from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.cells import masked_by_name
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.screening import screen
from bot.sandbox import note

AGAIN = "again"  # the note of a child whose call may work if it is made once more


class _Reading(NamedTuple):
    rows: Iterator[Row]  # the column names come first
    remarks: dict[str, str]  # complete only once the reading has ended


def query(target: Target, sql: str, max_rows: int, max_bytes: int) -> dict[str, Any]:
    with _read(target, sql, max_rows + 1) as reading:
        found = results.fit(next(reading.rows), reading.rows, max_rows, max_bytes)
    return found | {"remarks": reading.remarks}


def spool(target: Target, sql: str, path: str) -> dict[str, Any]:
    with _read(target, sql, sheets.MAX_ROWS + 1) as reading:
        found = sheets.spool(reading.rows, path)
    return found | {"remarks": reading.remarks}


def inspect(target: Target) -> tuple[str, str]:
    """For an administrator's account, the statements that create a better one; and any warning."""
    with _connected(target) as connection:
        statements = ""
        if isinstance(connection, ServerDriver) and connection.is_admin():
            statements = connection.reader_statements()
        return statements, connection.inspect()


def end(target: Target, session: str) -> None:
    with _connected(target) as connection:
        assert isinstance(connection, ServerDriver)
        connection.end(session)


def timed_out(seconds: float) -> str:
    return f"timed out after {seconds:g} s. Narrow the query, or look at its plan with EXPLAIN."


@contextmanager
def guarded(target: Target) -> Iterator[Driver]:
    with _connected(target) as connection:
        if isinstance(connection, ServerDriver) and not target["allow_admin"] and connection.is_admin():
            raise QueryRefused(
                "this database is disabled, because its account is an administrator's. The owner can run "
                "`pocketops doctor` for the statements that create a read-only one, or set DATABASE_ALLOW_ADMIN."
            )
        deadline = time.monotonic() + target["seconds"]
        try:
            yield connection
        except Exception as error:  # each driver has its own kinds
            if isinstance(connection, ServerDriver) and connection.gave_up_on_a_lock(error):
                raise QueryRefused(f"timed out waiting for a lock. {connection.lock_holders()}") from None
            if time.monotonic() < deadline:
                raise
        if time.monotonic() >= deadline:  # also without an error: MySQL's interrupted SLEEP returns a value
            raise TimeoutError(timed_out(target["seconds"]))


@contextmanager
def _read(target: Target, sql: str, limit: int) -> Iterator[_Reading]:
    """The one way in for untrusted SQL."""
    with guarded(target) as connection:
        screened = screen(sql, connection, target)
        with closing(connection.read(screened.sql, limit)) as read:
            rows: Iterator[Row] = read
            if target["engine"] != "redis":  # its driver knows the keys, and has masked by them
                rules = HidingRules(target["hide"], target["show"])
                rows = masked_by_name(rows, rules, screened.aliases, screened.tables)
            if screened.stored_zone:
                rows = _remarking_on_times(rows, connection.remarks, screened.stored_zone)
            yield _Reading(rows, connection.remarks)


def _remarking_on_times(rows: Iterator[Row], remarks: dict[str, str], zone: str) -> Iterator[Row]:
    for row in rows:
        if any(isinstance(cell, Moment) and ":" in cell for cell in row):
            remarks["sql_stored_zone"] = zone
        yield row


@contextmanager
def _connected(target: Target) -> Iterator[Driver]:
    try:
        with closing(_connect(target)) as connection:
            yield connection
    except FileChanged:
        note(AGAIN)
        raise


def _connect(target: Target) -> Driver:
    module = importlib.import_module(f"bot.data.sql.{target['engine']}")
    options = tls.settled(target["options"])
    try:
        connection: Driver = module.Connection(target | {"options": options})
    except FileChanged:
        raise
    except Exception as error:  # each driver has its own kinds, and ssl and os theirs
        failure = " ".join(str(error).split())
        raise ConnectionError(f"cannot open the database: {failure} {tls.advice(options, failure)}".strip()) from None
    return connection
