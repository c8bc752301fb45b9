"""PostgreSQL's catalogue."""

from collections import defaultdict
from typing import NamedTuple

from bot.data.sql.catalog.relations import Relation, Schema, in_order, remark
from bot.data.sql.postgres import Connection

_OWN = "relkind in ('r', 'p', 'v', 'm', 'f') and c.oid >= 16384 and relpersistence <> 't'"
COUNT = f"select count(*) from pg_class c where {_OWN} and not relispartition"
_CATALOGUES = (
    "pg_class",
    "pg_attribute where attnum > 0",
    "pg_description",
    "pg_constraint",
    "pg_enum",
    "pg_namespace",
    "pg_auth_members",
    "pg_policy",
)
# A change to a row of a system catalogue gives it a new xmin.
STAMP = " union all ".join(f"select sum(xmin::text::bigint) from {rows}" for rows in _CATALOGUES)
_TABLES = f"""
select c.oid, c.oid::regclass, d.description, relkind,
  case when not row_security_active(c.oid) then 'off' when exists (
    select from pg_policy, unnest(polroles) as role where polrelid = c.oid and polpermissive and polcmd in ('r', '*')
      and case when role = 0 then true else pg_has_role(role, 'usage') end) then 'filters' else 'closed' end,
  case when relkind = 'p' then pg_get_partkeydef(c.oid) end,
  case when relkind = 'p' then 0 when reltuples > 0 then reltuples::bigint else pg_stat_get_live_tuples(c.oid) end,
  (select min(inhparent) from pg_inherits where inhrelid = c.oid and has_any_column_privilege(inhparent, 'select')
    and not exists (
      select from pg_attribute where attrelid = c.oid and attnum > 0 and attinhcount = 0 and not attisdropped))
from pg_class c join pg_namespace n on n.oid = relnamespace
left join pg_description d on (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, 0)
where {_OWN} and nspname !~ '^(pg_|information_schema$)'
  and has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select')
order by not pg_table_is_visible(c.oid), nspname, relname
"""
_COLUMNS = """
select attrelid, attname, quote_ident(attname), format_type(atttypid, atttypmod) || coalesce((
    select ' enum(' || string_agg(quote_literal(enumlabel), ',' order by enumsortorder) || ')'
    from pg_enum where enumtypid in (t.oid, t.typelem, t.typbasetype)), ''), col_description(attrelid, attnum)
from pg_attribute join pg_type t on t.oid = atttypid
where attrelid >= 16384 and attnum > 0 and not attisdropped and has_column_privilege(attrelid, attnum, 'select')
order by attrelid, attnum
"""
_KEYS = """
select relid, definition from (
  select conrelid, conkey, pg_get_constraintdef(oid, true) from pg_constraint where contype in ('p', 'u', 'f', 'c')
  union all
  select indrelid, indkey::int2[], case when indisunique then 'UNIQUE ' else 'INDEX ' end
    || regexp_replace(pg_get_indexdef(indexrelid, 0, true), '^.*? USING ', '')
  from pg_index where indexrelid not in (select conindid from pg_constraint where contype in ('p', 'u'))
) keys (relid, columns, definition)
where relid >= 16384 and (has_table_privilege(relid, 'select')
  or (select bool_and(coalesce(has_column_privilege(relid, n, 'select'), false)) from unnest(columns) n))
"""
# Indexes of every row in a column's own order. An index on a table does not cover those that inherit from it.
_INDEXED = """
select indrelid, attname from pg_index
join pg_attribute on attrelid = indrelid and attnum = indkey[0]
join pg_class i on i.oid = indexrelid join pg_am on pg_am.oid = i.relam join pg_class t on t.oid = indrelid
where indrelid >= 16384 and amname = 'btree' and indisvalid and indpred is null and indoption[0] in (0, 3)
  and (t.relkind = 'p' or not t.relhassubclass)
order by not indisprimary, indexrelid
"""
COMMON = """
select attname, rtrim(unnest(most_common_vals::text::text[])) from pg_stats where (schemaname, tablename) = (
  select nspname, relname from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = %s::regclass)
"""
_KIND_NOTES = {"v": "view", "m": "materialized view"}
_SECURITY_NOTES = {
    "filters": "row-level security: this account may see only some rows, or none",
    "closed": "closed by row-level security: it may hold rows, but no policy lets this account read any",
}


class _Listed(NamedTuple):
    """A row of _TABLES."""

    oid: str
    name: str
    comment: str | None
    kind: str
    security: str
    partitioning: str | None
    rows: str
    parent: str | None  # the table that stands for this one, if this is a partition or a child that adds no column


def describe(connection: Connection) -> Schema:
    connection.db.execute("set local jit = off")
    listed = [_Listed(*row) for row in connection.fetch(_TABLES)]
    tables = {each.oid: _relation(each) for each in listed}
    parts = defaultdict(list)
    for oid, column, written, kind, comment in connection.fetch(_COLUMNS):
        if oid in tables:
            short = kind.replace("character varying", "varchar").replace(" without time zone", "")
            tables[oid].columns[column] = short
            parts[oid].append(f"{written} {short}{remark(comment)}")
    for oid, key in connection.fetch(_KEYS):
        parts[oid].append(key.replace("character varying", "varchar").replace("INDEX btree", "INDEX"))
    for oid, column in connection.fetch(_INDEXED):
        if oid in tables and column in tables[oid].columns:
            tables[oid].indexed.append(column)
    for oid, table in tables.items():
        table.body = f"({', '.join(parts[oid])})"

    parents = {each.oid: each.parent for each in listed if each.parent and each.parent in tables}
    version = connection.db.info.server_version // 10000
    zone = connection.db.info.parameter_status("TimeZone")
    return Schema(f"PostgreSQL {version}, time zone {zone}", _roots(tables, parents))


def _relation(listed: _Listed) -> Relation:
    table = Relation(listed.name, {}, "", listed.comment or "", int(listed.rows))
    if listed.kind in _KIND_NOTES:
        table.notes.append(_KIND_NOTES[listed.kind])
    if listed.security in _SECURITY_NOTES:
        table.notes.append(_SECURITY_NOTES[listed.security])
    if listed.partitioning:
        table.notes.append(f"partitioned by {listed.partitioning}")
    # A policy may pass over any number of rows, and a materialized view may hold a hidden column's values.
    if listed.kind in ("r", "p") and listed.security == "off":
        table.sample = listed.name
    return table


def _roots(tables: dict[str, Relation], parents: dict[str, str]) -> list[Relation]:
    """The tables that have no parent, each with its descendants counted in."""
    for oid in parents:
        root = oid
        while root in parents:
            root = parents[root]
        tables[root].partitions.append(tables[oid].name)
        tables[root].rows += tables[oid].rows
    roots = [table for oid, table in tables.items() if oid not in parents]
    for table in roots:
        if names := sorted(table.partitions, key=in_order):
            table.notes.append(f"includes {len(names)} child tables, {names[0]} to {names[-1]}")
    return roots
