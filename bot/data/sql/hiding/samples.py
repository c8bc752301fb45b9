"""What the schema may show of a table's values."""

from collections.abc import Mapping

from bot.data.sql.driver import Driver, Target
from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.masks import holds_a_setting, names_a_setting
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.hiding.secrecy import Secrecy
from bot.data.sql.lookup import Lookup
from bot.masking import is_credential_value, mask_credentials


def hidden_columns(target: Target, table: str, columns: Mapping[str, str]) -> list[str]:
    """Those that their names and types alone hide."""
    rules = HidingRules(target["hide"], target["show"])
    return [column for column, kind in columns.items() if rules.hides([table], column, kind=kind)]


def unsampled_columns(target: Target, connection: Driver, table: str, columns: Mapping[str, str]) -> set[str]:
    """Also those that are made from a hidden one, and the values of a table of settings."""
    unsampled = set(hidden_columns(target, table, columns))
    if any(map(names_a_setting, columns)):
        unsampled.update(column for column in columns if holds_a_setting(column, table))
    if target["engine"] == "duck":
        return unsampled
    secrecy = Secrecy(Lookup(target["engine"], connection.fetch_whole), HidingRules(target["hide"], target["show"]))
    try:
        return unsampled | (secrecy.hidden(table) & set(columns))
    except QueryRefused:
        return set(columns)


def is_hidden_value(text: str) -> bool:
    return is_credential_value(text) or mask_credentials(text) != text
