"""SQLite: opened read-only, with an authorizer that sees every action."""

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from bot.data.sql.driver import Driver, Moment, Number, Row
from bot.data.sql.gate import Refused

READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
REPORTS = r"(table|index)_x?info|(table|index|foreign_key|database|function|module|collation)_list|\w+_check"
VALUES = (
    r"\w+_(version|count|size)|journal_mode|encoding|compile_options|auto_vacuum|foreign_keys|synchronous"
    "|application_id"
)
DATED = re.compile(r"\d{4}-\d\d-\d\d")  # SQLite has no type for dates
READER_LOCK = 510, (1 << 30) + 2  # the length and start of the bytes that SQLite's readers lock


class Connection(Driver):
    def __init__(self, options: dict[str, str], seconds: float) -> None:
        super().__init__()
        self.path = path = Path(options["path"])
        self.file = path.open("rb")
        if wal := self.file.read(20)[18:] == b"\2\2":
            fcntl.lockf(self.file, fcntl.LOCK_SH, *READER_LOCK)  # a writer that leaves now keeps its log
        # A WAL database that nobody has open lacks its side files, and a reader must not create them.
        # It is read without them, and the result is dropped if a writer's checkpoint came meanwhile.
        self.before = self._stamp()
        logged, shared = os.path.exists(f"{path}-wal"), os.path.exists(f"{path}-shm")
        self.unlocked = wal and not (logged and shared)
        how = "" if not self.unlocked else "&vfs=unix-none" if logged else "&immutable=1"
        self.db = sqlite3.connect(f"{path.as_uri()}?mode=ro{how}", timeout=seconds / 2, isolation_level=None, uri=True)
        self.db.text_factory = lambda data: data.decode(errors="replace")
        if self.unlocked:
            self.db.execute("pragma locking_mode = exclusive")  # keeps the log's index in memory
        self._await_log()
        self.db.executescript("pragma query_only = on; pragma temp_store = memory")
        self.db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100 << 20)
        self.db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self.db.set_authorizer(_authorize)
        deadline = time.monotonic() + seconds
        self.db.set_progress_handler(lambda: time.monotonic() > deadline, 20_000)

    def read(self, sql: str, limit: int) -> Generator[Row]:
        try:
            cursor = self.db.execute(sql)
        except sqlite3.Error as error:
            if re.match("not authorized|authorization denied|attempt to write", str(error)):
                raise Refused("the database is read-only. Send one SELECT, WITH or EXPLAIN statement.") from None
            if re.match("no such (table|column)", str(error)):
                raise Refused(f"{error}. Call get_schema for the names, then try again.") from None
            raise
        if not cursor.description:
            raise Refused("that is not a query. Send one SELECT, WITH or EXPLAIN statement.")
        yield [column[0] for column in cursor.description]
        for row in cursor:
            yield [_cell(value) for value in row]

    def fetch(self, sql: str, *values: str) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def inspect(self) -> str:
        self.fetch("select 1 from sqlite_master limit 1")
        return ""

    def close(self) -> None:
        self.db.close()
        self.file.close()
        if self.unlocked and self._stamp() != self.before:
            raise Refused("the file changed while it was being read. Try again.")

    def _await_log(self) -> None:
        """Only a writer can set up the log's index, and one that has just arrived needs a moment for it."""
        for tries_left in reversed(range(50)):
            try:
                self.db.execute("pragma schema_version")
                return
            except sqlite3.OperationalError as error:
                if not (tries_left and error.sqlite_errorname.startswith("SQLITE_READONLY")):
                    raise
                time.sleep(0.01)

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def _authorize(action: int, name: str | None, value: str | None, database: str | None, _: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = bool(re.fullmatch(REPORTS if value else f"{REPORTS}|{VALUES}", name or "", re.I))
    else:  # virtual tables prepare writes that they never run; mode=ro stops real ones
        allowed = action in READS or (action in WRITES and database == "main")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _cell(value: str | bytes | float | None) -> str | bytes | None:
    if isinstance(value, int | float):
        return Number(value)
    return Moment(value) if isinstance(value, str) and DATED.match(value) else value
