"""Columns in which only some rows hold a secret. The server is given a condition that picks those rows."""

import re
from collections.abc import Collection
from typing import NamedTuple

from bot.data.sql.driver import literal
from bot.data.sql.lookup import Fetch, NamedTable, TableColumn
from bot.masking import MASK, is_credential_name, is_credential_value

NAME_ROWS = 2000  # of a settings table, whose names are read
VALUE_ROWS = 20  # of any table, in which hashes and keys are looked for
VALUE_CHARS = 400
PREFIX_CHARS = 3

_TEXT = re.compile(r"(\w+ )?(n?(var)?char|character|(ci|tiny|medium|long)?text|clob|string)\b[^[]*|")
_DOCUMENT = re.compile(r"jsonb?|.*blob|bytea|varbinary")
_NAMES = re.compile(
    r"(.*_)?(name|key|k|code|setting|option|param|parameter|property|prop|variable|var|item|field|attr|attribute|path)"
    r"|(config?|cfg|setting|option|param|meta|prop|var|[cs])(name|key)|.*(键|名|名称|项)"
)
_VALUES = re.compile(r"(.*_)?(val|v|setting)|.*value|value_\w+|.*值")
_CONTENTS = re.compile(r"(.*_)?(data|content|text|body)|内容")
_SETTINGS_TABLE = re.compile(
    r"conf|cfg|setting|option|param|propert|secret|credential|variable|(^|_)(env|kv)|配置|参数"
)
# For the rows that were not read, this is how a credential's name ends, in the syntax of LIKE.
_ENDINGS = (
    "password", "passwd", "pwd", "!_pass", "secret", "token", "api_key", "apikey", "access_key", "secret_key",
    "private_key",
)  # fmt: skip
# The queries of PostgreSQL's other databases.
_NEIGHBOURS = {
    "pg_stat_activity": "t.datname is distinct from current_database()",
    "pg_stat_statements": "t.dbid <> (select oid from pg_database where datname = current_database())",
}


class RowMask(NamedTuple):
    column: TableColumn
    condition: str  # SQL on the table `t`
    is_certain: bool  # some row is known to meet it

    def expression(self, table: NamedTable) -> str:
        name = table.quote(self.column.name)
        mask = f"'\"{MASK}\"'" if "json" in self.column.kind else f"'{MASK}'"
        masked = f"case when t.{name} is not null and ({self.condition}) then {mask} else t.{name} end"
        if table.dialect == "sqlite" and re.search("char|text|clob", self.column.kind):
            masked = f"cast({masked} as text)"  # or `value = 5` would no longer find '5'
        return f"{masked} as {name}"


def names_a_setting(column: str) -> bool:
    return bool(_NAMES.fullmatch(_plain(column))) and not is_credential_name(column)


def holds_a_setting(column: str, table: str = "") -> bool:
    name = _plain(column)
    if _VALUES.fullmatch(name):
        return True
    return bool(_CONTENTS.fullmatch(name) and _SETTINGS_TABLE.search(_plain(table)))


def settings_masks(table: NamedTable, wanted: Collection[TableColumn], fetch: Fetch) -> list[RowMask]:
    """For a table of names and values, such as ('smtp_password', …)."""
    if table.schema == "pg_catalog":  # pg_settings has this shape, and keeps its secrets to itself
        return []
    values = [
        column
        for column in wanted
        if holds_a_setting(column.name, table.name) and (_is_text(column) or _DOCUMENT.fullmatch(column.kind))
    ]
    masks = []
    for value in values:
        names = [
            column
            for column in table.columns
            if column != value and column.readable and _is_text(column) and names_a_setting(column.name)
        ]
        found = [_secret_rows(table, name, value, fetch) for name in names]
        masks += [mask for mask in found if mask]
    return masks


def prefix_masks(table: NamedTable, wanted: Collection[TableColumn], fetch: Fetch) -> list[RowMask]:
    """For a column whose name says nothing, but whose first rows hold hashes or keys."""
    texts = [column for column in wanted if _is_text(column)]
    if not texts or not table.is_plain:
        return []
    starts = ", ".join(_start(table, column) for column in texts)
    rows = fetch(f"select {starts} from {table.written} limit {VALUE_ROWS}")
    masks = []
    for index, column in enumerate(texts):
        cells = [row[index] for row in rows if isinstance(row[index], str)]
        prefixes = sorted({cell[:PREFIX_CHARS] for cell in cells if is_credential_value(cell)})
        if prefixes:
            listed = ", ".join(literal(prefix, table.dialect) for prefix in prefixes)
            masks.append(
                RowMask(column, f"substr(t.{table.quote(column.name)}, 1, {PREFIX_CHARS}) in ({listed})", True)
            )
    return masks


def neighbour_masks(table: NamedTable, wanted: Collection[TableColumn]) -> list[RowMask]:
    """For an analyst who is held to one database of a PostgreSQL server."""
    if table.name not in _NEIGHBOURS:
        return []
    return [RowMask(column, _NEIGHBOURS[table.name], True) for column in wanted if column.name == "query"]


def _secret_rows(table: NamedTable, name: TableColumn, value: TableColumn, fetch: Fetch) -> RowMask | None:
    written = f"t.{table.quote(name.name)}"
    rows = []
    if table.is_plain:
        rows = fetch(f"select {written} from {table.written} t limit {NAME_ROWS}")
    names = {row[0] for row in rows if isinstance(row[0], str)}
    secret = sorted(filter(is_credential_name, names))
    conditions = []
    if secret:
        conditions.append(f"{written} in ({', '.join(literal(each, table.dialect) for each in secret)})")
    if not table.is_plain or len(rows) == NAME_ROWS:
        conditions += [f"lower({written}) like '%{ending}' escape '!'" for ending in _ENDINGS]
    if not conditions:
        return None
    return RowMask(value, " or ".join(conditions), is_certain=bool(secret))


def _start(table: NamedTable, column: TableColumn) -> str:
    start = f"substr({table.quote(column.name)}, 1, {VALUE_CHARS})"
    if table.dialect == "postgres":  # bytes that do not fit the connection's encoding would fail the query
        return f"substring({start} collate \"C\" from '^[ -~\\n]+')"
    return start


def _is_text(column: TableColumn) -> bool:
    return bool(_TEXT.fullmatch(column.kind))


def _plain(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", name).lower()
