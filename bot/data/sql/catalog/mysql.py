"""The catalogue of MySQL and MariaDB."""

import re

from bot.data.sql.catalog.relations import Relation, Schema, remark, spelt
from bot.data.sql.driver import quoted
from bot.data.sql.mysql import Connection

_OWN = "table_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')"
COUNT = f"select count(*) from information_schema.tables where {_OWN}"
STAMP = "show global status where variable_name rlike '^Com_(create|alter|drop|rename|grant|revoke)' and value > 0"
_TABLES = f"""
select table_schema, table_name, table_type, coalesce(table_rows, 0), table_comment
from information_schema.tables where {_OWN} order by not table_schema <=> database(), 1, 2
"""
_COLUMNS = f"""
select table_schema, table_name, column_name, column_type, column_comment
from information_schema.columns where {_OWN} and privileges like '%select%' order by ordinal_position
"""
_INDEXES = f"""
select table_schema, table_name, group_concat(column_name order by seq_in_index),
  if(index_name = 'PRIMARY', 'PRIMARY KEY', if(min(non_unique), 'INDEX', 'UNIQUE')), min(index_type)
from information_schema.statistics where {_OWN} group by table_schema, table_name, index_name
order by index_name <> 'PRIMARY', index_name
"""
_REFERENCES = f"""
select table_schema, table_name, group_concat(column_name order by ordinal_position), concat(
  if(min(referenced_table_schema) = database(), '', concat(min(referenced_table_schema), '.')),
  min(referenced_table_name), '(', group_concat(referenced_column_name order by ordinal_position), ')')
from information_schema.key_column_usage where {_OWN} and referenced_table_name is not null
group by table_schema, table_name, constraint_name
"""
_ZONE = "select if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)"
_DISPLAY_WIDTH = re.compile(r"(?<=int)\(\d+\)(?!.*zerofill)")  # it limits nothing

Tables = dict[tuple[str, str], Relation]  # by schema and name


def describe(connection: Connection) -> Schema:
    tables = _tables(connection)
    parts: dict[tuple[str, str], list[str]] = {key: [] for key in tables}
    for schema, name, column, kind, comment in connection.fetch(_COLUMNS):
        if table := tables.get((schema, name)):
            table.columns[column] = kind
            parts[schema, name].append(f"{_spelt(column)} {_DISPLAY_WIDTH.sub('', kind)}{remark(comment)}")
    for schema, name, columns, kind, method in connection.fetch(_INDEXES):
        if _may_read(tables.get((schema, name)), columns):
            parts[schema, name].append(f"{kind} ({columns})")
            if method == "BTREE":
                tables[schema, name].indexed.append(columns.partition(",")[0])
    for schema, name, columns, target in connection.fetch(_REFERENCES):
        if _may_read(tables.get((schema, name)), columns):
            parts[schema, name].append(f"FOREIGN KEY ({columns}) REFERENCES {target}")
    for key, table in tables.items():
        table.body = f"({', '.join(parts[key])})"

    ((zone,),) = connection.fetch(_ZONE)
    product = "MariaDB" if "MariaDB" in connection.version else "MySQL"
    version = connection.version.partition("-")[0]
    return Schema(f"{product} {version}, time zone {zone}", [table for table in tables.values() if table.columns])


def _tables(connection: Connection) -> Tables:
    tables = {}
    for schema, name, kind, rows, comment in connection.fetch(_TABLES):
        if not connection.may_read(schema):
            continue
        table = Relation(_spelt(name), {}, "")
        if schema != connection.database:
            table.name = f"{_spelt(schema)}.{table.name}"
        if kind == "VIEW":
            table.notes.append("view")
        else:
            table.comment = comment
            table.rows = int(rows)
            table.sample = f"{quoted(schema, '`')}.{quoted(name, '`')}"
        tables[schema, name] = table
    return tables


def _may_read(table: Relation | None, columns: str | None) -> bool:
    """An index on an expression has no columns."""
    if table is None or not columns:
        return False
    return all(column in table.columns for column in columns.split(","))


def _spelt(name: str) -> str:
    return spelt(name, "`")
