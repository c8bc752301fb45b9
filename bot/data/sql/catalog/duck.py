import duckdb

from bot.data.sql.catalog.relations import Relation, remark, spelt
from bot.data.sql.duck import Connection

COLUMNS = """
select table_name, t.estimated_size, t.comment, list((column_name, data_type, c.comment) order by column_index)
from duckdb_columns() c left join duckdb_tables() t using (schema_name, table_name)
where not c.internal group by all order by 1
"""


def describe(connection: Connection) -> tuple[str, list[Relation]]:
    found = []
    for name, rows, comment, columns in connection.fetch(COLUMNS):
        body = ", ".join(f"{spelt(column)} {kind}{remark(about)}" for column, kind, about in columns)
        table = Relation(spelt(name), {column: kind for column, kind, _ in columns}, f"({body})", comment or "")
        if rows is None:
            table.notes.append("view")
        else:
            table.rows, table.size, table.sample = rows, "{} rows", table.name
        found.append(table)
    return f"DuckDB {duckdb.__version__}", found
