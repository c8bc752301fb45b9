import re
import sqlite3

from bot.tools.sql.catalog.relations import Relation, relation
from bot.tools.sql.driver import quoted
from bot.tools.sql.sqlite import Connection

COUNTED_ROWS = 1_000_000  # for one schema, shared among its tables


def describe(connection: Connection) -> tuple[str, list[Relation]]:
    shadows = {row[1] for row in connection.db.execute("pragma table_list") if row[2] == "shadow"}
    listed = "select name, type, sql from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*'"
    tables = [row for row in connection.db.execute(f"{listed} order by name") if row[0] not in shadows]
    indexes: dict[str, str] = {}
    for table, sql in connection.db.execute(
        "select tbl_name, sql from sqlite_master where type = 'index' and sql > ''"
    ):
        keys = " ".join(sql[sql.find("(") :].split())
        indexes[table] = f"{indexes.get(table, '')} {'UNIQUE' if sql[7] == 'U' else 'INDEX'} {keys}"
    most = COUNTED_ROWS // max(len(tables), 10)
    found = [_relation(connection, name, kind, sql, indexes.get(name, ""), most) for name, kind, sql in tables]
    return f"SQLite {sqlite3.sqlite_version}", found


def _relation(connection: Connection, name: str, kind: str, sql: str, indexes: str, most: int) -> Relation:
    table = quoted(name)
    try:
        if kind == "view" or sql.startswith("CREATE VIRTUAL"):
            columns = connection.db.execute(f"pragma table_info({table})")
            about = kind if kind == "view" else " ".join(sql[7:].split())
            return relation(name, [about], [f"{row[1]} {row[2]}".strip() for row in columns])
        (count,) = connection.db.execute(f"select count(*) from (select 1 from {table} limit {most + 1})").fetchone()
    except sqlite3.OperationalError as error:  # a broken view, or a module that is not loaded here
        return relation(name, [f"unreadable: {error}"], [])
    # SQLite's only comments are those in the statement that made the table.
    text = re.sub(r"\s*\n\s*", "\n", re.sub("[ \t]+", " ", sql.removeprefix("CREATE TABLE ")))
    return Relation(name, f"{text}{indexes} /* {count if count <= most else f'over {most}'} rows */")
