from bot.tools.sql.catalog.relations import Relation, relation, remark
from bot.tools.sql.postgres import Connection

TABLES = """
select c.oid, c.oid::regclass, obj_description(c.oid, 'pg_class'), case
  when relkind = 'v' then 'view'
  when relkind = 'p' then 'partitioned by ' || pg_get_partkeydef(c.oid) || coalesce((
    select '; ~' || sum(p.reltuples::bigint) || ' rows' from pg_partition_tree(c.oid) t
    join pg_class p on p.oid = t.relid where t.isleaf and p.reltuples > 0), '')
  when reltuples > 0 then '~' || reltuples::bigint || ' rows'
  else '~' || nullif(pg_stat_get_live_tuples(c.oid), 0) || ' rows' end
from pg_class c join pg_namespace n on n.oid = relnamespace
where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition and nspname !~ '^(pg_|information_schema$)'
  and has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select')
order by not pg_table_is_visible(c.oid), nspname, relname
"""
COLUMNS = """
select attrelid, quote_ident(attname) || ' ' || format_type(atttypid, atttypmod) || coalesce((
    select ' enum(' || string_agg(quote_literal(enumlabel), ',' order by enumsortorder) || ')'
    from pg_enum where enumtypid in (t.oid, t.typelem, t.typbasetype)), ''), col_description(attrelid, attnum)
from pg_attribute join pg_type t on t.oid = atttypid
where attrelid >= 16384 and attnum > 0 and not attisdropped and has_column_privilege(attrelid, attnum, 'select')
order by attrelid, attnum
"""
KEYS = """
select relid, definition, null from (
  select conrelid, conkey, pg_get_constraintdef(oid, true) from pg_constraint where contype in ('p', 'u', 'f', 'c')
  union all
  select indrelid, indkey::int2[], case when indisunique then 'UNIQUE ' else 'INDEX ' end
    || regexp_replace(pg_get_indexdef(indexrelid, 0, true), '^.*? USING ', '')
  from pg_index where indexrelid not in (select conindid from pg_constraint where contype in ('p', 'u'))
) keys (relid, columns, definition)
where relid >= 16384 and (has_table_privilege(relid, 'select')
  or (select bool_and(coalesce(has_column_privilege(relid, n, 'select'), false)) from unnest(columns) n))
"""


def describe(connection: Connection) -> tuple[str, list[Relation]]:
    connection.db.execute("set local jit = off")
    parts: dict[str, list[str]] = {}
    for table, definition, comment in connection.fetch(COLUMNS) + connection.fetch(KEYS):
        short = definition.replace("character varying", "varchar").replace(" without time zone", "")
        parts.setdefault(table, []).append(short.replace("INDEX btree", "INDEX") + remark(comment))
    tables = [relation(name, about, parts.get(table, [])) for table, name, *about in connection.fetch(TABLES)]
    zone = connection.db.info.parameter_status("TimeZone")
    return f"PostgreSQL {connection.db.info.server_version // 10000}, time zone {zone}", tables
