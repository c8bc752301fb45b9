"""SQLite: opened read-only, with an authorizer that sees every action."""

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from bot.data.sql.driver import Driver, FileChanged, Moment, Number, Row, Target
from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.documents import SQLITE_MASK, masked_in_sqlite

READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
REPORTS = r"(table|index)_x?info|(table|index|foreign_key|database|function|module|collation)_list|\w+_check"
VALUES = (
    r"\w+_(version|count|size)|journal_mode|encoding|compile_options|auto_vacuum|foreign_keys|synchronous"
    "|application_id"
)
DATED = re.compile(r"\d{4}-\d\d-\d\d")  # SQLite has no type for dates
READER_LOCK = 510, (1 << 30) + 2  # the length and start of the bytes that SQLite's readers lock
CHANGE_COUNTER = 4, 24  # the length and start of the number that each commit raises
MAX_COPY_MB = 400
KEEPS_CHANGING = (
    "the file kept changing while it was read, and a lock on it would make the application's writes fail. Try a faster "
    "query. The owner can end this for good with: PRAGMA journal_mode = WAL"
)


class Stamp(NamedTuple):
    modified: int
    size: int
    commits: bytes


class Connection(Driver):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.path = Path(target["options"]["path"])
        self.watched: Stamp | None = None  # the file as it must stay, while it is read without a lock
        try:
            self.file = self.path.open("rb", buffering=0)
            is_wal = self.file.read(20)[18:] == b"\2\2"
            self.db = self._open_wal() if is_wal else self._open_unlocked()
        except (PermissionError, sqlite3.OperationalError) as error:
            # A child cannot open a file, or a side file, that a writer made or replaced after it was confined.
            if isinstance(error, PermissionError) or error.sqlite_errorname.startswith("SQLITE_CANTOPEN"):
                raise FileChanged(f"cannot open the database: {error}") from None
            raise
        self.db.text_factory = lambda data: data.decode(errors="replace")
        self.db.executescript("pragma query_only = on; pragma temp_store = memory")
        self.db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100 << 20)
        self.db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self.db.create_function(SQLITE_MASK, 3, masked_in_sqlite, deterministic=True)
        self.db.set_authorizer(_authorize)
        deadline = time.monotonic() + target["seconds"]
        self.db.set_progress_handler(lambda: time.monotonic() > deadline or self._has_changed(), 20_000)

    def read(self, sql: str, limit: int) -> Generator[Row]:
        try:
            cursor = self.db.execute(sql)
        except sqlite3.Error as error:
            if re.match("not authorized|authorization denied|attempt to write", str(error)):
                raise QueryRefused("the database is read-only. Send one SELECT, WITH or EXPLAIN statement.") from None
            if re.match("no such (table|column)", str(error)):
                raise QueryRefused(f"{error}. Call get_schema for the names, then try again.") from None
            raise
        if not cursor.description:
            raise QueryRefused("that is not a query. Send one SELECT, WITH or EXPLAIN statement.")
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
        has_changed = self._has_changed()
        self.file.close()
        if has_changed:
            raise FileChanged(KEEPS_CHANGING)

    def _connect(self, options: str = "") -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?mode=ro{options}"
        return sqlite3.connect(address, timeout=self.target["seconds"] / 2, isolation_level=None, uri=True)

    def _open_unlocked(self) -> sqlite3.Connection:
        """Outside WAL mode a reader's lock stops every commit, so the file is read without one.

        The result is dropped if a commit came meanwhile. The next try then reads a copy in memory.
        """
        with closing(self._connect()) as locking:
            # The lock is held only for an instant, to be sure that no commit is half done.
            locking.executescript("begin; pragma schema_version")
            self.watched = self._stamp()
        if not self.target["is_retry"] or not 0 < self.watched.size <= MAX_COPY_MB << 20:
            return self._connect("&immutable=1")
        self.file.seek(0)
        content = self.file.read()
        if self._has_changed():
            raise FileChanged(KEEPS_CHANGING)
        self.watched = None
        copy = sqlite3.connect(":memory:", isolation_level=None)
        copy.deserialize(content)
        return copy

    def _open_wal(self) -> sqlite3.Connection:
        fcntl.lockf(self.file, fcntl.LOCK_SH, *READER_LOCK)  # a writer that leaves now keeps its log
        before = self._stamp()
        has_log = os.path.exists(f"{self.path}-wal")
        if has_log and os.path.exists(f"{self.path}-shm"):
            db = self._connect()
        else:
            # A database that nobody has open lacks its side files, and a reader must not create them.
            # It is read without them, and the result is dropped if a writer's checkpoint came meanwhile.
            self.watched = before
            db = self._connect("&vfs=unix-none" if has_log else "&immutable=1")
            db.execute("pragma locking_mode = exclusive")  # keeps the log's index in memory
        _await_log(db)
        return db

    def _stamp(self) -> Stamp:
        status = self.path.stat()
        return Stamp(status.st_mtime_ns, status.st_size, os.pread(self.file.fileno(), *CHANGE_COUNTER))

    def _has_changed(self) -> bool:
        return self.watched is not None and self._stamp() != self.watched


def _await_log(db: sqlite3.Connection) -> None:
    """Only a writer can set up the log's index, and one that has just arrived needs a moment for it."""
    for tries_left in reversed(range(50)):
        try:
            db.execute("pragma schema_version")
            return
        except sqlite3.OperationalError as error:
            if not (tries_left and error.sqlite_errorname.startswith("SQLITE_READONLY")):
                raise
            time.sleep(0.01)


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
