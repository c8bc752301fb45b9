import re

from bot.data.sql.catalog.relations import Relation, remark, spelt
from bot.data.sql.driver import quoted
from bot.data.sql.mysql import Connection

OWN = "table_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')"
COUNT = f"select count(*) from information_schema.tables where {OWN}"
STAMP = "show global status where variable_name rlike '^Com_(create|alter|drop|rename|grant|revoke)' and value > 0"
TABLES = f"""
select table_schema, table_name, table_type, coalesce(table_rows, 0), table_comment
from information_schema.tables where {OWN} order by not table_schema <=> database(), 1, 2
"""
COLUMNS = f"""
select table_schema, table_name, column_name, column_type, column_comment
from information_schema.columns where {OWN} and privileges like '%select%' order by ordinal_position
"""
KEYS = f"""
select table_schema, table_name, group_concat(column_name order by seq_in_index),
  if(index_name = 'PRIMARY', 'PRIMARY KEY', if(min(non_unique), 'INDEX', 'UNIQUE')), ''
from information_schema.statistics where {OWN} group by table_schema, table_name, index_name
"""
REFERENCES = f"""
select table_schema, table_name, group_concat(column_name order by ordinal_position), 'FOREIGN KEY', concat(
  ' REFERENCES ', if(min(referenced_table_schema) = database(), '', concat(min(referenced_table_schema), '.')),
  min(referenced_table_name), '(', group_concat(referenced_column_name order by ordinal_position), ')')
from information_schema.key_column_usage where {OWN} and referenced_table_name is not null
group by table_schema, table_name, constraint_name
"""


def describe(connection: Connection) -> tuple[str, list[Relation]]:
    columns: dict[tuple[str, str], dict[str, str]] = {}
    parts: dict[tuple[str, str], list[str]] = {}
    for schema, table, name, kind, comment in connection.fetch(COLUMNS):
        columns.setdefault((schema, table), {})[name] = kind
        short = re.sub(r"(?<=int)\(\d+\)(?!.*zerofill)", "", kind)  # a display width, which limits nothing
        parts.setdefault((schema, table), []).append(f"{_spelt(name)} {short}{remark(comment)}")
    for schema, table, names, kind, target in connection.fetch(KEYS) + connection.fetch(REFERENCES):
        if names and set(names.split(",")) <= columns.get((schema, table), {}).keys():
            parts[schema, table].append(f"{kind} ({names}){target}")
    tables = []
    for schema, name, kind, rows, comment in connection.fetch(TABLES):
        if (schema, name) in parts:
            written = f"{_spelt(schema)}." * (schema != connection.database) + _spelt(name)
            tables.append(table := Relation(written, columns[schema, name], f"({', '.join(parts[schema, name])})"))
            if kind == "VIEW":
                table.notes.append("view")
            else:
                table.comment, table.rows, table.sample = (
                    comment,
                    int(rows),
                    f"{quoted(schema, '`')}.{quoted(name, '`')}",
                )
    ((zone,),) = connection.fetch("select if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)")
    product = "MariaDB" if "MariaDB" in connection.version else "MySQL"
    return f"{product} {connection.version.partition('-')[0]}, time zone {zone}", tables


def _spelt(name: str) -> str:
    return spelt(name, "`")
