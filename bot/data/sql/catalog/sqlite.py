"""SQLite's catalogue."""

import re
import sqlite3

from bot.data.sql.catalog.relations import Relation, Schema, spelt
from bot.data.sql.driver import quoted
from bot.data.sql.sqlite import Connection

COUNTED_ROWS = 1_000_000  # for one schema, shared among its tables

_LISTED = "from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*'"
COUNT = f"select count(*) {_LISTED}"
STAMP = "pragma schema_version"
_INDEXES = "select tbl_name, sql from sqlite_master where type = 'index' and sql > ''"
# An index of every row, in the column's own order.
_LEADING_COLUMN = re.compile(r"""\( ?["`\[]?(\w+)["`\]]?(?: asc| desc)? ?[,)](?!.*\bwhere\b)""", re.I)
_HIDDEN_IN_A_VIRTUAL_TABLE = 1


def describe(connection: Connection) -> Schema:
    shadows = {name for _, name, kind, *_ in connection.fetch("pragma table_list") if kind == "shadow"}
    listed = connection.fetch(f"select name, sql {_LISTED} order by name")
    statements = {name: sql for name, sql in listed if name not in shadows}
    most_rows = COUNTED_ROWS // max(len(statements), 10)
    tables = {}
    for name, sql in statements.items():
        try:
            tables[name] = _relation(connection, name, sql, most_rows)
        except sqlite3.OperationalError as error:  # a broken view, or a module that is not loaded here
            tables[name] = Relation(spelt(name), {}, "()", notes=[f"unreadable: {error}"])
    for name, sql in connection.fetch(_INDEXES):
        if name in tables:
            _add_index(tables[name], sql)
    return Schema(f"SQLite {sqlite3.sqlite_version}", list(tables.values()))


def _relation(connection: Connection, name: str, sql: str, most_rows: int) -> Relation:
    table = Relation(spelt(name), {}, "")
    for _, column, kind, _, _, place_in_key, hidden in connection.fetch(f"pragma table_xinfo({quoted(name)})"):
        if hidden != _HIDDEN_IN_A_VIRTUAL_TABLE:
            table.columns[column] = kind
        if place_in_key == 1:
            table.indexed.append(column)
    if not sql.startswith("CREATE TABLE"):
        columns = ", ".join(f"{spelt(column)} {kind}".strip() for column, kind in table.columns.items())
        table.body = f"({columns})"
        table.notes.append("view" if sql.startswith("CREATE VIEW") else sql.removeprefix("CREATE "))
        return table

    ((count,),) = connection.fetch(f"select count(*) from (select 1 from {quoted(name)} limit {most_rows + 1})")
    table.rows = count
    table.counting = "exact" if count <= most_rows else "at_least"
    table.sample = quoted(name)
    table.has_rowid = not re.search(r"without\s+rowid", sql, re.I)

    # SQLite's only comments are those in the statement that made the table.
    body = sql[sql.find("(", len(f"CREATE TABLE {name}")) :]
    table.body = re.sub(r"\s*\n\s*", "\n", re.sub("[ \t]+", " ", body))
    if comment := re.match(r"\( ?--(.*)", table.body):
        table.comment = comment[1]
        table.body = "(" + table.body[comment.end() :]
    return table


def _add_index(table: Relation, sql: str) -> None:
    keys = " ".join(sql[sql.find("(") :].split())
    kind = "UNIQUE" if sql.startswith("CREATE UNIQUE") else "INDEX"
    table.body += f" {kind} {keys}"
    leading = _LEADING_COLUMN.match(keys)
    if leading and leading[1] in table.columns:
        table.indexed.append(leading[1])
