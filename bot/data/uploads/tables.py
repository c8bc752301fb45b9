"""Puts typed columns into a chat's DuckDB file, and describes each table for the report."""

import csv
from pathlib import Path
from typing import NamedTuple

import duckdb

from bot.data.uploads.columns import Column
from bot.data.uploads.report import ReportNotes
from bot.display.texts import say

MAX_COLUMNS_SHOWN = 60  # in the whole report

_CREATE = """
create or replace table "{table}" as from read_csv(?, columns = ?, auto_detect = false, header = false,
  delim = ',', quote = '"', escape = '"', max_line_size = 64000000, buffer_size = 64000000)
"""
_RESERVED = "select keyword_name from duckdb_keywords() where keyword_category in ('reserved', 'type_function')"


class NewTable(NamedTuple):
    name: str
    columns: list[Column]
    notes: ReportNotes


def store(tables: list[NewTable], origin: str, database: Path, known_names: dict[str, list[str]]) -> list[str]:
    """Returns each table's part of the report. A table's comment names its file, which may be sent again."""
    config = {"threads": "1", "memory_limit": "500MB", "autoinstall_known_extensions": "false"}
    with duckdb.connect(database, config={**config}) as db:
        for (old,) in db.execute("select table_name from duckdb_tables() where comment = ?", [origin]).fetchall():
            db.execute(f'drop table "{old}"')
        existing = {name for (name,) in db.execute("show tables").fetchall()}
        reserved = {word for (word,) in db.execute(_RESERVED).fetchall()}
        for table in tables:
            names = known_names.get(table.name, [])
            if len(names) != len(table.columns):
                names = [column.name for column in table.columns]
            _create(db, table, names, database.with_name("rows.csv"))
            db.execute(f'comment on table "{table.name}" is {duckdb.ConstantExpression(origin)}')
    most_columns = max(MAX_COLUMNS_SHOWN // len(tables), 5)
    return [_describe(table, table.name in existing, reserved, most_columns) for table in tables]


def _create(db: duckdb.DuckDBPyConnection, table: NewTable, names: list[str], staged: Path) -> None:
    with staged.open("w", encoding="utf-8", newline="") as file:
        rows = zip(*(column.values for column in table.columns), strict=True)
        csv.writer(file, lineterminator="\n").writerows(rows)
    types = {name: column.type for name, column in zip(names, table.columns, strict=True)}
    db.execute(_CREATE.format(table=table.name), [str(staged), types])
    staged.unlink()
    for name, column in zip(names, table.columns, strict=True):
        if name != column.name:  # the schema then shows what the file calls it
            db.execute(f'comment on column "{table.name}"."{name}" is {duckdb.ConstantExpression(column.name)}')


def _describe(table: NewTable, replaces: bool, reserved: set[str], most_columns: int) -> str:
    def spelled(name: str) -> str:
        return f'"{name}"' if name in reserved or name[0].isdigit() else name

    key = "upload_table_replaced" if replaces else "upload_table"
    heading = say(table.notes.language, key, name=spelled(table.name), rows=len(table.columns[0].values))
    listed = [f"  {spelled(column.name)}: {column.type.partition('(')[0].lower()}" for column in table.columns]
    return "\n".join([heading, table.notes.some(listed, most_columns, "\n"), *table.notes.lines()])
