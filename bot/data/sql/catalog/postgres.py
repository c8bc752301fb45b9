from bot.data.sql.catalog.relations import Relation, in_order, remark
from bot.data.sql.postgres import Connection

OWN = "relkind in ('r', 'p', 'v', 'm', 'f') and c.oid >= 16384 and relpersistence <> 't'"
COUNT = f"select count(*) from pg_class c where {OWN} and not relispartition"
# A change to a row of a system catalogue gives it a new xmin.
STAMP = " union all ".join(
    f"select sum(xmin::text::bigint) from pg_{name}"
    for name in (
        "class",
        "attribute where attnum > 0",
        "description",
        "constraint",
        "enum",
        "namespace",
        "auth_members",
    )
)
# The last column is the table that stands for this one: a partition, or a child that adds no column.
TABLES = f"""
select c.oid, c.oid::regclass, d.description, relkind, row_security_active(c.oid),
  case when relkind = 'p' then pg_get_partkeydef(c.oid) end,
  case when relkind = 'p' then 0 when reltuples > 0 then reltuples::bigint else pg_stat_get_live_tuples(c.oid) end,
  (select min(inhparent) from pg_inherits where inhrelid = c.oid and has_any_column_privilege(inhparent, 'select')
    and not exists (
      select from pg_attribute where attrelid = c.oid and attnum > 0 and attinhcount = 0 and not attisdropped))
from pg_class c join pg_namespace n on n.oid = relnamespace
left join pg_description d on (d.objoid, d.classoid, d.objsubid) = (c.oid, 'pg_class'::regclass, 0)
where {OWN} and nspname !~ '^(pg_|information_schema$)'
  and has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select')
order by not pg_table_is_visible(c.oid), nspname, relname
"""
COLUMNS = """
select attrelid, attname, quote_ident(attname), format_type(atttypid, atttypmod) || coalesce((
    select ' enum(' || string_agg(quote_literal(enumlabel), ',' order by enumsortorder) || ')'
    from pg_enum where enumtypid in (t.oid, t.typelem, t.typbasetype)), ''), col_description(attrelid, attnum)
from pg_attribute join pg_type t on t.oid = atttypid
where attrelid >= 16384 and attnum > 0 and not attisdropped and has_column_privilege(attrelid, attnum, 'select')
order by attrelid, attnum
"""
KEYS = """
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
COMMON = """
select attname, rtrim(unnest(most_common_vals::text::text[])) from pg_stats where (schemaname, tablename) = (
  select nspname, relname from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = %s::regclass)
"""
ROW_SECURITY = "row-level security: this account may see only some rows, or none"


def describe(connection: Connection) -> tuple[str, list[Relation]]:
    connection.db.execute("set local jit = off")
    columns: dict[str, dict[str, str]] = {}
    parts: dict[str, list[str]] = {}
    for oid, name, written, kind, comment in connection.fetch(COLUMNS):
        short = kind.replace("character varying", "varchar").replace(" without time zone", "")
        columns.setdefault(oid, {})[name] = short
        parts.setdefault(oid, []).append(f"{written} {short}{remark(comment)}")
    for oid, key in connection.fetch(KEYS):
        parts.setdefault(oid, []).append(key.replace("character varying", "varchar").replace("INDEX btree", "INDEX"))
    tables, parents = {}, {}
    for oid, name, comment, kind, secured, partitioning, rows, parents[oid] in connection.fetch(TABLES):
        notes = ["view"] * (kind == "v") + ["materialized view"] * (kind == "m")
        notes += [ROW_SECURITY] * (secured == "t")
        notes += [f"partitioned by {partitioning}"] * bool(partitioning)
        body = f"({', '.join(parts.get(oid, []))})"
        # A policy may pass over any number of rows, and a materialized view may hold a hidden column's values.
        sample = name if kind in "rp" and secured == "f" else ""
        tables[oid] = Relation(name, columns.get(oid, {}), body, comment or "", int(rows), notes=notes, sample=sample)
    zone = connection.db.info.parameter_status("TimeZone")
    return f"PostgreSQL {connection.db.info.server_version // 10000}, time zone {zone}", _roots(tables, parents)


def _roots(tables: dict[str, Relation], parents: dict[str, str]) -> list[Relation]:
    for oid, table in tables.items():
        root = oid
        while parents[root] in tables:
            root = parents[root]
        if root != oid:
            tables[root].members.append(table.name)
            tables[root].rows += table.rows
    roots = [table for oid, table in tables.items() if parents[oid] not in tables]
    for table in roots:
        if names := sorted(table.members, key=in_order):
            table.notes.append(f"includes {len(names)} child tables, {names[0]} to {names[-1]}")
    return roots
