"""What the schema may show of a table's values."""

from collections.abc import Collection

from bot.data.sql.driver import Driver
from bot.data.sql.hiding.patterns import Patterns
from bot.data.sql.hiding.relations import Relations
from bot.data.sql.worker import Target


def hidden_columns(target: Target, table: str, columns: Collection[str]) -> list[str]:
    """Those that their names alone hide."""
    patterns = Patterns(target["hide"])
    return [column for column in columns if patterns.hides([table], [column])]


def unsampled_columns(target: Target, connection: Driver, table: str, columns: Collection[str]) -> set[str]:
    if not target["hide"]:
        return set()
    relations = Relations(target["engine"], connection.fetch, Patterns(target["hide"]))
    relations.load([table])
    return relations.hidden(table) & set(columns)


def is_hidden_value(text: str) -> bool:
    return text.startswith(("$2", "SCRAM-", "sk_live_"))
