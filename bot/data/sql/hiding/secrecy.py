"""Works out what is hidden in each table and view that a statement names."""

import re
from collections.abc import Collection
from typing import NoReturn

from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding import masks, paths, views
from bot.data.sql.hiding.masks import RowMask
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.lookup import MYSQL_TEXT_COLUMNS, Lookup, NamedTable, TableColumn
from bot.data.sql.statement import Statement, TablePlace, fold

ROW_IDS = {"sqlite": {"rowid", "_rowid_", "oid"}, "mysql": {"_rowid"}}  # other names for an integer primary key
RUNS_TEXT = re.compile(r"\w+_to_xml\w*|crosstab\d?|connectby|dblink|ts_stat")  # these take their tables in a string
# These give the queries of every database on a PostgreSQL server, and cannot be narrowed to one.
ALL_QUERIES = re.compile(r"pg_stat_get_(backend_)?activity|pg_stat_statements|pg_stat_monitor\w*|pg_qualstats\w*")


class Secrecy:
    def __init__(self, lookup: Lookup, rules: HidingRules, is_held: bool = False) -> None:
        """`is_held`: the person may read this database, but not every other one on its server."""
        self.lookup = lookup
        self.rules = rules
        self.is_held = is_held
        self._hidden: dict[str, set[str]] = {}

    def hidden(self, name: str) -> set[str]:
        """The columns to leave out, in the tables of this name in every schema. Refuses a view that is closed."""
        return {column for table in self.lookup.named(name) for column in self._hidden_in(table)}

    def row_masks(self, statement: Statement, place: TablePlace) -> list[RowMask]:
        """For the columns that the statement may read there."""
        table = self.lookup.meant(place)
        if not table:
            return []
        wanted = {column.name for column in table.columns}
        if not reaches_unnamed_columns(statement, place, table):
            named = set(map(fold, statement.names))
            wanted = {name for name in wanted if fold(name) in named}
        return self.masks_of(table, wanted)

    def masks_of(self, table: NamedTable, names: Collection[str]) -> list[RowMask]:
        hidden = self._hidden_in(table)
        columns = [each for each in table.columns if each.name in names and each.readable and each.name not in hidden]
        closed = [each for each in columns if not self.rules.shown.match([table.name], each.name)]
        found = masks.settings_masks(table, closed, self.lookup.fetch)
        found += masks.prefix_masks(table, closed, self.lookup.fetch)
        if self.is_held and table.dialect == "postgres":
            found += masks.neighbour_masks(table, columns)
        return found

    def hidden_row_ids(self, name: str) -> set[str]:
        """The names that may stand for a hidden column of the table, since it holds integers."""
        hidden = self.hidden(name)
        columns = [column for table in self.lookup.named(name) for column in table.columns]
        if not any(column.name in hidden and "int" in column.kind for column in columns):
            return set()
        return ROW_IDS.get(self.lookup.dialect, set()) - {fold(column.name) for column in columns}

    def _hidden_in(self, table: NamedTable) -> set[str]:
        if table.written in self._hidden:
            return self._hidden[table.written]
        names = [table.name, *table.kin]
        hidden = {each.name for each in table.columns if self.rules.hides(names, each.name, table.schema, each.kind)}
        self._hidden[table.written] = hidden  # already, since a view may name itself
        try:
            hidden |= self._hidden_through_definition(table)
        except QueryRefused:
            del self._hidden[table.written]
            raise
        for column in table.columns:
            made_from_hidden = set(map(fold, column.made_from)) & set(map(fold, hidden))
            if (made_from_hidden or self._is_from_a_key(table, column)) and not self._is_opened(table, column.name):
                hidden.add(column.name)
        return hidden

    def _is_from_a_key(self, table: NamedTable, column: TableColumn) -> bool:
        """Whether it is generated from a credential in a document."""
        if not any(map(self.rules.hides_field, re.findall(r"[\w-]+", column.expression))):
            return False
        try:
            return bool(paths.unkeyed_tokens(Statement(column.expression, table.dialect), self.rules))
        except QueryRefused:  # MySQL escapes the expression, which is then not valid SQL
            return True

    def _is_opened(self, table: NamedTable, column: str) -> bool:
        return not self.rules.listed and self.rules.shown.match([table.name], column)

    def _hidden_through_definition(self, view: NamedTable) -> set[str]:
        if view.definition == "" and self.rules.listed:
            _close(view, "has a definition that the account may not see (it needs SHOW VIEW)")
        if view.definition == "":
            return {name for name in self._perhaps_renamed(view) if not self._is_opened(view, name)}
        body = view.body
        if not body or (view.dialect == "postgres" and view.name == "pg_stat_statements"):  # which gets a mask
            return set()
        self._check_calls(view, body)
        if body.words[:2] == ["create", "virtual"]:
            self._check_virtual_table(view, body)
            return set()
        secret = self._secret_columns(view, body)
        if (secret & set(map(fold, view.depends_on))) - set(map(fold, body.names)):
            _close(view, "reads a hidden column under another name")
        unkeyed = self._unkeyed_tokens(view, body)
        exposing = self._exposing_tokens(body, secret) + unkeyed
        if not exposing:
            return set()
        columns = [column.name for column in view.columns]
        made = views.exposing_columns(body, exposing, columns)
        if made is None and unkeyed:
            raise QueryRefused(
                f"the view {view.name} takes a document's values without their keys, so a credential could not be "
                f"hidden. Query its tables instead. If it holds none, the owner can add {view.name}.* to DATABASE_SHOW."
            )
        if made is None:
            _close(view, "reads a hidden column in a way that cannot be followed")
        if body.has_star:  # SQLite numbers a name that a star repeats, as in `token:1`
            made |= {name for name in columns if fold(name.partition(":")[0]) in secret}
        return {name for name in made if not self._is_opened(view, name)}

    def _perhaps_renamed(self, view: NamedTable) -> set[str]:
        """Without a MySQL view's definition: its columns that have a credential's type, and no open column's name."""
        secret_kinds = set()
        open_columns = set()
        for table, column, kind in self.lookup.fetch(MYSQL_TEXT_COLUMNS, view.schema, view.schema):
            if self.rules.hides([table], column, view.schema):
                secret_kinds.add(kind)
            else:
                open_columns.add((fold(column), kind))
        suspects = [column for column in view.columns if column.exact_kind in secret_kinds]
        return {column.name for column in suspects if (fold(column.name), column.exact_kind) not in open_columns}

    def _check_calls(self, view: NamedTable, body: Statement) -> None:
        if self.is_held and any(map(ALL_QUERIES.fullmatch, body.calls)):
            _close(view, "shows the queries of other databases")
        if not any(map(RUNS_TEXT.fullmatch, body.calls)):
            return
        if self.rules.listed:
            _close(view, "runs SQL from a string, which may read a hidden column")
        words = set(re.findall(r"\w+", body.sql))
        self.lookup.load(words)
        holds_hidden = any(self.hidden(word) for word in words if word != view.name)
        takes_whole_rows = "*" in body.sql or "_to_xml" in body.sql
        if any(map(self.rules.hides_field, words)) or (holds_hidden and takes_whole_rows):
            _close(view, "runs SQL from a string, which may read a hidden column")

    def _check_virtual_table(self, table: NamedTable, body: Statement) -> None:
        """Its options name its columns and the tables that it reads, and a search looks in all of its columns."""
        names = body.names - {table.name}
        self.lookup.load(names)
        hidden = {fold(column) for name in names for column in self.hidden(name)}
        options = [token.name for token in body.tokens[body.words.index("using") :] if token.name]
        if any(fold(name) in hidden or self.rules.hides(body.names, name) for name in options):
            _close(table, "reads a hidden column")

    def _secret_columns(self, view: NamedTable, body: Statement) -> set[str]:
        """The folded names of the columns in a view's tables that hold secrets, in all rows or in some."""
        self.lookup.load([place.name for place in body.places])
        secret = set()
        for place in body.places:
            if view.dialect == "mysql" and place.schema and self.rules.listed and not self.lookup.named(place.name):
                _close(view, "reads a table or view that the account cannot see")
            secret |= self.hidden(place.name) | self.hidden_row_ids(place.name)
            secret |= {mask.column.name for mask in self.row_masks(body, place) if mask.is_certain}
        return set(map(fold, secret))

    def _unkeyed_tokens(self, view: NamedTable, body: Statement) -> list[int]:
        """The indexes of the tokens through which a credential in a document may reach the view's rows."""
        if view.columns and all(self.rules.shown.match([view.name], column.name) for column in view.columns):
            return []
        in_condition = views.in_conditions(body)
        return [index for index in paths.unkeyed_tokens(body, self.rules) if not in_condition[index]]

    def _exposing_tokens(self, body: Statement, secret: set[str]) -> list[int]:
        """The indexes of the tokens through which a secret may reach the view's rows."""
        tables = [place.name for place in body.places]
        declared = {index for place in body.places for index in range(place.first, place.after)}
        rows = {fold(place.alias or place.name) for place in body.places}
        start = body.words.index("as") if body.words[:1] == ["create"] else 0
        exposing = []
        for index, in_condition in enumerate(views.in_conditions(body)):
            name = body.at(index).name
            if in_condition or index < start:
                continue
            if secret and body.is_star(index):
                exposing.append(index)
            elif index not in declared and body.is_column(index):
                is_whole_row = body.dialect == "postgres" and fold(name) in rows and body.word(index - 1) != "."
                if fold(name) in secret or self.rules.hides(tables, name) or (secret and is_whole_row):
                    exposing.append(index)
        return exposing


def reaches_unnamed_columns(statement: Statement, place: TablePlace, table: NamedTable) -> bool:
    """Whether the statement may read a column of the table without naming it. In doubt, it may."""
    if statement.has_star or statement.groups_tables or "natural" in statement.words:
        return True
    if statement.word(place.first - 1) in ("table", "in") or statement.word(place.after) in ("(", "*"):
        return True
    return names_a_row(statement, place, table)


def names_a_row(statement: Statement, place: TablePlace, table: NamedTable) -> bool:
    """As in `to_json(u)`, or in `u.to_json`, which PostgreSQL takes for the same."""
    row = {fold(place.name), fold(place.alias)} - {""}
    columns = {column.name for column in table.columns}
    declared = {
        index for each in statement.places if each.name == place.name for index in range(each.first, each.after)
    }
    for index, token in enumerate(statement.tokens):
        if fold(token.name) not in row or index in declared:
            continue
        if statement.word(index + 1) != ".":
            return True
        if statement.dialect == "postgres" and statement.at(index + 2).name not in columns:
            return True
    return False


def _close(view: NamedTable, why: str) -> NoReturn:
    raise QueryRefused(f"the view {view.name} {why}, so it is closed. Query its tables instead.")
