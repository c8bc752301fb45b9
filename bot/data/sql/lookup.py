"""Asks the server, at each query, what the named tables and views hold."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bot.data.sql.driver import quoted
from bot.data.sql.gate import QueryRefused
from bot.data.sql.statement import Statement, TablePlace, fold

Fetch = Callable[..., list[Any]]

POSTGRES_TABLES = """
with recursive named as (select oid from pg_class where relname in ({names}) and relkind in ('r', 'p', 'v', 'm', 'f')),
up (oid, kin) as (select oid, oid from named union select oid, inhparent from up join pg_inherits on inhrelid = kin),
down (oid, kin) as (
  select oid, oid from named union select oid, inhrelid from down join pg_inherits on inhparent = kin)
select c.oid, nspname, relname, pg_table_is_visible(c.oid),
  relkind = 'r' and not relhassubclass and not relrowsecurity and c.oid >= 16384,
  case when c.oid >= 16384 then pg_get_viewdef(c.oid) end,
  (select string_agg(relname, '/') from pg_class where oid in (
    select kin from up where up.oid = c.oid union select kin from down where down.oid = c.oid)),
  (select string_agg(attname, '/') from pg_rewrite r
    join pg_depend on classid = 'pg_rewrite'::regclass and objid = r.oid and refobjid <> ev_class
    join pg_attribute on attrelid = refobjid and attnum = refobjsubid where ev_class = c.oid),
  relkind = 'm'
from named join pg_class c using (oid) join pg_namespace n on n.oid = relnamespace
"""
POSTGRES_COLUMNS = """
select attrelid, attname, format_type(coalesce(nullif(typbasetype, 0), atttypid), null),
  has_column_privilege(attrelid, attnum, 'select') and has_schema_privilege(relnamespace, 'usage'),
  (select pg_get_expr(adbin, adrelid) from pg_attrdef
    where adrelid = attrelid and adnum = attnum and attgenerated <> ''),
  exists (select from pg_constraint where conrelid = attrelid and contype = 'p' and attnum = any(conkey))
from pg_attribute join pg_type t on t.oid = atttypid join pg_class c on c.oid = attrelid
where attrelid in ({ids}) and attnum > 0 and not attisdropped order by attnum
"""
# The limits override any sql_select_limit.
MYSQL_COLUMNS = """
select table_schema, table_name, table_schema <=> database(), column_name, data_type,
  locate('select', privileges) > 0, generation_expression, column_type, extra
from information_schema.columns where lower(table_name) in ({names}) order by ordinal_position limit 1000000
"""
MYSQL_VIEWS = """
select table_schema, table_name, table_schema <=> database(), view_definition from information_schema.views
where lower(table_name) in ({names}) and table_schema not in ('sys', 'mysql', 'information_schema') limit 1000000
"""
MYSQL_TEXT_COLUMNS = """
select table_name, column_name, column_type from information_schema.columns
where table_schema = %s and character_maximum_length is not null and table_name not in (
  select table_name from information_schema.views where table_schema = %s) limit 1000000
"""
MYSQL_OWN = ("sys", "mysql", "information_schema", "performance_schema")
SQLITE_ROWS = 5  # in which the form of a column's times is looked for
SQLITE_UTC = re.compile(r"current_timestamp|datetime\('now'\)", re.I)
SQLITE_BARE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+")
SQLITE_LOCAL = re.compile("time zone|local ?time|时区|北京时间|本地时间", re.I)  # in a default or a comment
SQLITE_ZONED = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+ ?(Z|[-+]\d\d:\d\d)")  # its functions turn such a time into UTC


@dataclass(frozen=True)
class TableColumn:
    name: str
    kind: str  # its type, in lower case
    readable: bool = True
    made_from: Collection[str] = ()  # the names in the expression of a generated column
    stamped_in_utc: bool = False  # SQLite fills it with the time, or reads its times as UTC
    is_key: bool = False  # it is part of a PostgreSQL table's primary key
    exact_kind: str = ""  # MySQL's type with its length
    holds_bare_times: bool = False  # SQLite has times in it as text, in a zone that nothing names
    expression: str = ""  # of a generated column
    is_invisible: bool = False  # MySQL's `*` leaves it out


@dataclass
class NamedTable:
    dialect: str
    schema: str
    name: str
    is_default: bool = True  # the name finds it without its schema
    is_plain: bool = False  # a few of its rows cost next to nothing
    definition: str | None = None  # of a view; empty if the account may not see it
    is_materialized: bool = False
    kin: Collection[str] = ()  # the parents and children whose rows it shares
    depends_on: Collection[str] = ()  # the columns that a view reads, where the server says so
    columns: list[TableColumn] = field(default_factory=list)

    @property
    def written(self) -> str:
        return f"{self.quote(self.schema)}.{self.quote(self.name)}"

    def quote(self, name: str) -> str:
        return quoted(name, '"' if self.dialect == "postgres" else "`")

    @cached_property
    def body(self) -> Statement | None:
        if not self.definition:
            return None
        try:
            return Statement(self.definition, self.dialect)
        except QueryRefused:
            raise QueryRefused(f"the view {self.name} cannot be checked. Query its tables instead.") from None


class Lookup:
    def __init__(self, dialect: str, fetch: Fetch) -> None:
        self.dialect = dialect
        self.fetch = fetch
        self._asked: set[str] = set()
        self._found: dict[str, dict[str, NamedTable]] = {}

    def load(self, names: Collection[str]) -> None:
        new = sorted(set(names) - self._asked)
        if not new:
            return
        self._asked.update(new)
        for table in _READERS[self.dialect](self.fetch, new):
            self._found.setdefault(fold(table.name), {}).setdefault(table.written, table)

    def named(self, name: str) -> list[NamedTable]:
        """In every schema."""
        self.load([name])
        return list(self._found.get(fold(name), {}).values())

    def meant(self, place: TablePlace) -> NamedTable | None:
        """The table that the server most likely finds there."""

        def likelihood(table: NamedTable) -> tuple[bool, bool]:
            in_schema = fold(table.schema) == fold(place.schema) if place.schema else table.is_default
            return in_schema, table.name == place.name

        return max(self.named(place.name), key=likelihood, default=None)

    def tables(self, statement: Statement) -> list[NamedTable]:
        """Those that the statement itself names."""
        self.load([place.name for place in statement.places])
        return [table for table in map(self.meant, statement.places) if table]

    def reached(self, statement: Statement) -> list[NamedTable]:
        """Also those behind its views, at any depth."""
        found: dict[str, NamedTable] = {}
        waiting = self.tables(statement)
        while waiting:
            table = waiting.pop()
            if table.written in found:
                continue
            found[table.written] = table
            if table.body:
                waiting += self.tables(table.body)
        return list(found.values())


def marks(values: Collection[str], mark: str = "%s") -> str:
    """Placeholders for a list of values."""
    return ", ".join(mark for _ in values)


def _postgres(fetch: Fetch, names: list[str]) -> list[NamedTable]:
    tables = {}
    for row in fetch(POSTGRES_TABLES.format(names=marks(names)), *names):
        oid, schema, name, visible, plain, definition, kin, depends_on, materialized = row
        tables[oid] = NamedTable(
            "postgres",
            schema,
            name,
            is_default=visible == "t",
            is_plain=plain == "t",
            definition=definition,
            is_materialized=materialized == "t",
            kin=kin.split("/"),
            depends_on=depends_on.split("/") if depends_on else (),
        )
    if not tables:
        return []
    for oid, name, kind, readable, expression, is_key in fetch(POSTGRES_COLUMNS.format(ids=marks(tables)), *tables):
        made_from = Statement(expression or "", "postgres").names
        found = TableColumn(name, kind, readable == "t", made_from, is_key=is_key == "t", expression=expression or "")
        tables[oid].columns.append(found)
    return list(tables.values())


def _mysql(fetch: Fetch, names: list[str]) -> list[NamedTable]:
    def about_names(query: str) -> list[Any]:
        return fetch(query.format(names=marks(names, "lower(%s)")), *names)

    # A view that calls a function which the account may not call is listed without its columns, yet it runs.
    tables = {
        (schema, name): NamedTable("mysql", schema, name, default == "1", definition=definition or "")
        for schema, name, default, definition in about_names(MYSQL_VIEWS)
    }
    for schema, name, default, column, kind, readable, expression, exact_kind, extra in about_names(MYSQL_COLUMNS):
        if (schema, name) not in tables:
            is_plain = schema.lower() not in MYSQL_OWN
            tables[schema, name] = NamedTable("mysql", schema, name, default == "1", is_plain)
        # MySQL escapes the whole expression, which is then not valid SQL, and may not quote the names in it.
        made_from = [*(expression or "").split("`"), *re.findall(r"[\w$]+", expression or "")]
        found = TableColumn(
            column,
            kind.lower(),
            readable == "1",
            made_from,
            exact_kind=exact_kind,
            expression=expression or "",
            is_invisible="invisible" in (extra or "").lower(),
        )
        tables[schema, name].columns.append(found)
    return list(tables.values())


def _sqlite(fetch: Fetch, names: list[str]) -> Iterator[NamedTable]:
    wanted = set(map(fold, names))
    created = dict(fetch("select name, sql from sqlite_master where type in ('table', 'view')"))
    for name, sql in created.items():
        if fold(name) not in wanted:
            continue
        table = NamedTable("sqlite", "main", name, definition=sql)
        if sql.startswith("CREATE TABLE"):
            owner = created.get(name.rpartition("_")[0], "")  # a virtual table keeps its rows in tables named after it
            table.definition = owner if owner.startswith("CREATE VIRTUAL") else None
            table.is_plain = True
        columns = fetch("select cid, name, type, dflt_value, hidden from pragma_table_xinfo(?) where hidden <> 1", name)
        for position, column, kind, default, generated in columns:
            expression = _column_definition(sql, position) if generated else ""
            made_from = Statement(expression, "sqlite").names
            texts = []
            if table.is_plain and not generated and "blob" not in kind.lower():
                texts = _first_texts(fetch, table, column)
            stamped = bool(SQLITE_UTC.fullmatch(default or "")) or any(map(SQLITE_ZONED.fullmatch, texts))
            bare = not stamped and not SQLITE_LOCAL.search(sql) and any(map(SQLITE_BARE.fullmatch, texts))
            table.columns.append(
                TableColumn(
                    column, kind.lower(), True, made_from, stamped, holds_bare_times=bare, expression=expression
                )
            )
        yield table


def _first_texts(fetch: Fetch, table: NamedTable, column: str) -> list[str]:
    rows = fetch(f"select substr({table.quote(column)}, 1, 40) from {table.written} limit {SQLITE_ROWS}")
    return [start for (start,) in rows if isinstance(start, str)]


def _column_definition(create_table: str, position: int) -> str:
    statement = Statement(create_table, "sqlite")
    definitions = statement.items(statement.words.index("(") + 1, len(statement.tokens))
    tokens = definitions[position]
    return create_table[statement.at(tokens[0]).start : statement.at(tokens[-1]).end]


_READERS: dict[str, Callable[[Fetch, list[str]], Iterable[NamedTable]]] = {
    "postgres": _postgres,
    "mysql": _mysql,
    "sqlite": _sqlite,
}
