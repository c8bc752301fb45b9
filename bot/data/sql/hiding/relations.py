"""Asks the server, at each query, what the named tables and views hold."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from bot.data.sql.gate import Refused
from bot.data.sql.hiding.patterns import Patterns, fold
from bot.data.sql.hiding.statement import Statement

Fetch = Callable[..., list[Any]]
RUNS_TEXT = re.compile(r"\w+_to_xml\w*|crosstab\d?|connectby|dblink|ts_stat")  # these take their tables in a string
ROW_IDS = {"rowid", "_rowid_", "oid"}  # in SQLite, other names for an integer primary key

# A row for each column: schema, table, whether the bare name finds it, other names whose rows it shares, the view's
# definition, column, whether the account may read it, and the expression that generates it.
POSTGRES = """
with recursive named as (select oid from pg_class where relname in ({names}) and relkind in ('r', 'p', 'v', 'm', 'f')),
up (oid, kin) as (select oid, oid from named union select oid, inhparent from up join pg_inherits on inhrelid = kin),
down (oid, kin) as (
  select oid, oid from named union select oid, inhrelid from down join pg_inherits on inhparent = kin),
about as (
  select oid, (select string_agg(relname, '/') from pg_class where oid in (
    select kin from up where up.oid = named.oid union select kin from down where down.oid = named.oid)) as kin,
  case when oid >= 16384 then pg_get_viewdef(oid) || coalesce(( -- a column list renames columns in the definition
    select string_agg(' ' || quote_ident(attname), '') from pg_rewrite r
    join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid and refobjid <> ev_class
    join pg_attribute on attrelid = refobjid and attnum = refobjsubid where ev_class = named.oid), '') end as definition
  from named offset 0)
select nspname, relname, pg_table_is_visible(c.oid)::int, kin, definition, attname,
  has_column_privilege(c.oid, attnum, 'select')::int,
  (select pg_get_expr(adbin, adrelid) from pg_attrdef where adrelid = c.oid and adnum = attnum and attgenerated <> '')
from about join pg_class c using (oid) join pg_namespace n on n.oid = relnamespace
join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped order by attnum
"""
# The limits override any sql_select_limit.
MYSQL = """
select table_schema, table_name, table_schema <=> database(), '', null, column_name,
  locate('select', privileges) > 0, generation_expression
from information_schema.columns where lower(table_name) in ({names}) order by ordinal_position limit 1000000
"""
MYSQL_VIEWS = """
select table_schema, table_name, view_definition from information_schema.views
where lower(table_name) in ({names}) and table_schema not in ('sys', 'mysql', 'information_schema') limit 1000000
"""


@dataclass
class Relation:
    schema: str
    name: str
    default: bool  # the name finds it without its schema
    definition: str | None  # of a view; empty if the account may not see it
    readable: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)


class Relations:
    def __init__(self, dialect: str, fetch: Fetch, patterns: Patterns) -> None:
        self.dialect, self.fetch, self.patterns = dialect, fetch, patterns
        self._asked: set[str] = set()
        self._found: dict[str, dict[tuple[str, str], Relation]] = {}

    def load(self, names: Collection[str]) -> None:
        new = sorted(set(names) - self._asked)
        self._asked.update(new)
        rows = {"postgres": _postgres, "mysql": _mysql, "sqlite": _sqlite}[self.dialect](self.fetch, new) if new else ()
        found: dict[tuple[str, str], Relation] = {}
        for schema, table, default, kin, definition, column, readable, expression in rows:
            relation = found.setdefault((schema, table), Relation(schema, table, bool(int(default)), definition))
            sources = {column, *self._names(expression or "")}
            if self.patterns.hides([table, *kin.split("/")], sources) or sources & set(relation.hidden):
                relation.hidden.append(column)
            elif int(readable):
                relation.readable.append(column)
        for key, relation in found.items():
            self._found.setdefault(fold(relation.name), {})[key] = relation

    def named(self, name: str) -> list[Relation]:
        """In every schema."""
        return list(self._found.get(fold(name), {}).values())

    def hidden(self, name: str) -> set[str]:
        return {column for relation in self.named(name) for column in relation.hidden}

    def fault(self, name: str, within: tuple[str, ...] = ()) -> str:
        """Why a view of this name cannot be read at all, if that is so."""
        for view in self.named(name) if fold(name) not in within else ():
            if view.definition == "":
                return "has a definition that the account may not see (it needs SHOW VIEW)"
            try:
                if view.definition and (fault := self._fault(view.definition, (*within, fold(name)))):
                    return fault
            except Refused:
                return "has a definition that cannot be checked"
        return ""

    def _names(self, expression: str) -> Collection[str]:
        if self.dialect == "mysql":  # it escapes the whole, which is then not valid SQL, and may not quote the names
            return [*filter(None, expression.split("`")), *re.findall(r"[\w$]+", expression)]
        return Statement(expression, self.dialect).names

    def _fault(self, definition: str, within: tuple[str, ...]) -> str:
        body = Statement(definition, self.dialect)
        self.load(body.names)
        places = list(body.tables())
        tables = {body.tokens[last].name for _, last in places}
        if definition.startswith("CREATE VIRTUAL"):  # its options name its tables
            tables = body.names
        hidden = {fold(column) for table in tables for column in self.hidden(table)}
        if self.patterns.hides(tables, body.names) or hidden & set(map(fold, body.names)):
            return "reads a hidden column"
        by_row_id = self.dialect == "sqlite" and ROW_IDS & set(map(fold, body.names))
        if (hidden and (by_row_id or body.takes_whole_rows())) or any(map(RUNS_TEXT.fullmatch, body.names)):
            return "reads whole rows that may hold a hidden column"
        if self.dialect == "mysql" and not all(self.named(body.tokens[b].name) for a, b in places if a < b):
            return "reads a table or view that the account cannot see"
        return next(filter(None, (self.fault(table, within) for table in tables)), "")


def _postgres(fetch: Fetch, names: list[str]) -> list[Any]:
    return fetch(POSTGRES.format(names=", ".join(["%s"] * len(names))), *names)


def _mysql(fetch: Fetch, names: list[str]) -> list[Any]:
    marks = ", ".join(["lower(%s)"] * len(names))
    views = {(schema, view): text or "" for schema, view, text in fetch(MYSQL_VIEWS.format(names=marks), *names)}
    return [(*row[:4], views.get((row[0], row[1])), *row[5:]) for row in fetch(MYSQL.format(names=marks), *names)]


def _sqlite(fetch: Fetch, names: list[str]) -> Iterator[Any]:
    wanted = set(map(fold, names))
    tables = fetch("select name, sql from sqlite_master where type in ('table', 'view')")
    virtual = {name: sql for name, sql in tables if sql.startswith("CREATE VIRTUAL")}
    for table, sql in tables:
        if fold(table) in wanted:
            owner = table.rpartition("_")[0]  # a virtual table keeps its rows in tables named after it
            definition = virtual.get(owner) if sql.startswith("CREATE TABLE") else sql
            for column, kind in fetch("select name, hidden from pragma_table_xinfo(?) where hidden <> 1", table):
                yield "main", table, 1, "", definition, column, 1, sql if kind else None
