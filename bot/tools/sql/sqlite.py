"""SQLite: opened read-only, with an authorizer that sees every action."""

import fcntl
import os
import re
import sqlite3
import time
from collections.abc import Generator
from pathlib import Path

from bot.tools.sql.engine import Engine, Number, Relation, Row, blob, quoted, relation
from bot.tools.sql.gate import Refused

READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
REPORTS = r"(table|index)_x?info|(table|index|foreign_key|database|function|module|collation)_list|\w+_check"
VALUES = (
    r"\w+_(version|count|size)|journal_mode|encoding|compile_options|auto_vacuum|foreign_keys|synchronous"
    "|application_id"
)
READER_LOCK = 510, (1 << 30) + 2  # the length and start of the bytes that SQLite's readers lock
COUNTED_ROWS = 1_000_000  # for one schema, shared among its tables


class Connection(Engine):
    def __init__(self, options: dict[str, str], seconds: float) -> None:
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

    def describe(self) -> tuple[str, list[Relation]]:
        shadows = {row[1] for row in self.db.execute("pragma table_list") if row[2] == "shadow"}
        listed = (
            "select name, type, sql from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*'"
        )
        tables = [row for row in self.db.execute(f"{listed} order by name") if row[0] not in shadows]
        indexes: dict[str, str] = {}
        for table, sql in self.db.execute("select tbl_name, sql from sqlite_master where type = 'index' and sql > ''"):
            keys = " ".join(sql[sql.find("(") :].split())
            indexes[table] = f"{indexes.get(table, '')} {'UNIQUE' if sql[7] == 'U' else 'INDEX'} {keys}"
        most = COUNTED_ROWS // max(len(tables), 10)
        found = [self._relation(name, kind, sql, indexes.get(name, ""), most) for name, kind, sql in tables]
        return f"SQLite {sqlite3.sqlite_version}", found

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

    def _relation(self, name: str, kind: str, sql: str, indexes: str, most: int) -> Relation:
        table = quoted(name)
        try:
            if kind == "view" or sql.startswith("CREATE VIRTUAL"):
                columns = self.db.execute(f"pragma table_info({table})")
                about = kind if kind == "view" else " ".join(sql[7:].split())
                return relation(name, [about], [f"{row[1]} {row[2]}".strip() for row in columns])
            (count,) = self.db.execute(f"select count(*) from (select 1 from {table} limit {most + 1})").fetchone()
        except sqlite3.OperationalError as error:  # a broken view, or a module that is not loaded here
            return relation(name, [f"unreadable: {error}"], [])
        # SQLite's only comments are those in the statement that made the table.
        text = re.sub(r"\s*\n\s*", "\n", re.sub("[ \t]+", " ", sql.removeprefix("CREATE TABLE ")))
        return Relation(name, f"{text}{indexes} /* {count if count <= most else f'over {most}'} rows */")

    def _stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size


def _authorize(action: int, name: str | None, value: str | None, database: str | None, _: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        allowed = bool(re.fullmatch(REPORTS if value else f"{REPORTS}|{VALUES}", name or "", re.I))
    else:  # virtual tables prepare writes that they never run; mode=ro stops real ones
        allowed = action in READS or (action in WRITES and database == "main")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _cell(value: str | bytes | float | None) -> str | None:
    if isinstance(value, int | float):
        return Number(value)
    return blob(len(value)) if isinstance(value, bytes) else value
