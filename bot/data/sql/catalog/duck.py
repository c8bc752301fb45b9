"""The catalogue of a chat's uploads."""

import duckdb

from bot.data.sql.catalog.relations import Relation, Schema, remark, spelt
from bot.data.sql.driver import quoted
from bot.data.sql.duck import Connection

_TABLES = """
select table_name, t.estimated_size, t.comment, list((column_name, data_type, c.comment) order by column_index)
from duckdb_columns() c left join duckdb_tables() t using (schema_name, table_name)
where not c.internal group by all order by 1
"""


def describe(connection: Connection) -> Schema:
    tables = []
    for name, rows, comment, columns in connection.fetch(_TABLES):
        types = {column: kind for column, kind, _ in columns}
        body = ", ".join(f"{spelt(column)} {kind}{remark(about)}" for column, kind, about in columns)
        table = Relation(spelt(name), types, f"({body})", comment or "")
        if rows is None:
            table.notes.append("view")
        else:
            table.rows = rows
            table.counting = "exact"
            table.sample = quoted(name)
            table.has_rowid = True
        tables.append(table)
    return Schema(f"DuckDB {duckdb.__version__}", tables)
