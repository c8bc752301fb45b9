"""Hides the credentials in a chat's uploads. Each table that has one is covered by a view of the same name."""

from bot.data.sql.driver import Driver, quoted
from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.paths import refuse_hidden_keys
from bot.data.sql.hiding.patterns import HOW_TO_OPEN, HidingRules
from bot.data.sql.statement import Statement, fold
from bot.masking import MASK

COLUMNS = "select database_name, table_name, column_name from duckdb_columns() where not internal"
# These take a table's name in a string, or show its stored values.
PAST_THE_VIEW = {"query", "query_table", "json_execute_serialized_sql", "pragma_storage_info"}


def hide_uploaded_credentials(statement: Statement, connection: Driver, rules: HidingRules) -> None:
    refuse_hidden_keys(statement, rules)
    hidden: dict[str, list[str]] = {}
    for database, table, column in connection.fetch(COLUMNS):
        if rules.hides_field(column) and not rules.shown.match([table], column):
            _refuse_if_reached(statement, database, table, column)
            hidden.setdefault(table, []).append(column)
    for table, columns in hidden.items():
        masks = ", ".join(f"if({name} is null, null, '{MASK}') as {name}" for name in map(quoted, columns))
        stored = f"{quoted(database)}.main.{quoted(table)}"
        connection.fetch(f"create temporary view {quoted(table)} as select * replace ({masks}) from {stored}")


def _refuse_if_reached(statement: Statement, database: str, table: str, column: str) -> None:
    named = {fold(token.name) for index, token in enumerate(statement.tokens) if statement.is_column(index)}
    if fold(column) in named:  # a filter on the mask would give a wrong answer
        raise QueryRefused(f"the column {column} is hidden. {HOW_TO_OPEN} Leave it out, and tell the user.")
    names = set(map(fold, statement.names))
    if PAST_THE_VIEW & set(map(fold, statement.calls)) or {fold(database), fold(table)} <= names:
        raise QueryRefused(f"{table} has a hidden column, so name the table plainly, and without `{database}.`.")
