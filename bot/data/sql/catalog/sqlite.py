import re
import sqlite3

from bot.data.sql.catalog.relations import Relation, spelt
from bot.data.sql.driver import quoted
from bot.data.sql.sqlite import Connection

COUNTED_ROWS = 1_000_000  # for one schema, shared among its tables
LISTED = "from sqlite_master where type in ('table', 'view') and name not glob 'sqlite_*'"
COUNT = f"select count(*) {LISTED}"
STAMP = "pragma schema_version"


def describe(connection: Connection) -> tuple[str, list[Relation]]:
    shadows = {row[1] for row in connection.fetch("pragma table_list") if row[2] == "shadow"}
    tables = [row for row in connection.fetch(f"select name, sql {LISTED} order by name") if row[0] not in shadows]
    indexes: dict[str, str] = {}
    for table, sql in connection.fetch("select tbl_name, sql from sqlite_master where type = 'index' and sql > ''"):
        keys = " ".join(sql[sql.find("(") :].split())
        indexes[table] = f"{indexes.get(table, '')} {'UNIQUE' if sql[7] == 'U' else 'INDEX'} {keys}"
    most = COUNTED_ROWS // max(len(tables), 10)
    found = [_relation(connection, name, sql, indexes.get(name, ""), most) for name, sql in tables]
    return f"SQLite {sqlite3.sqlite_version}", found


def _relation(connection: Connection, name: str, sql: str, indexes: str, most: int) -> Relation:
    table = quoted(name)
    try:
        columns = {row[1]: row[2] for row in connection.fetch(f"pragma table_xinfo({table})") if row[6] != 1}
        if not sql.startswith("CREATE TABLE"):
            body = ", ".join(f"{spelt(column)} {kind}".strip() for column, kind in columns.items())
            return Relation(spelt(name), columns, f"({body})", notes=["view" if sql[7:11] == "VIEW" else sql[7:]])
        ((count,),) = connection.fetch(f"select count(*) from (select 1 from {table} limit {most + 1})")
    except sqlite3.OperationalError as error:  # a broken view, or a module that is not loaded here
        return Relation(spelt(name), {}, "()", notes=[f"unreadable: {error}"])
    # SQLite's only comments are those in the statement that made the table.
    body = re.sub(r"\s*\n\s*", "\n", re.sub("[ \t]+", " ", sql[sql.find("(", 13 + len(name)) :]))
    comment = re.match(r"\( ?--(.*)", body)
    body = f"({body[comment.end() :]}" if comment else body
    size = "{} rows" if count <= most else "over {} rows"
    return Relation(
        spelt(name), columns, body + indexes, comment[1] if comment else "", min(count, most), size, [], table
    )
