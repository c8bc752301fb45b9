"""Refuses a call of a stored function whose code reads a hidden column. What it returns cannot be rewritten."""

import re
from collections.abc import Iterable

from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.secrecy import Secrecy
from bot.data.sql.routines import Routine, mentions_in
from bot.data.sql.statement import fold

_WHOLE_ROWS = re.compile(r"(?i)\.\s*\*|\*\s*(,|from\b|into\b)|\b(row_to_json|to_jsonb?|jsonb?_agg)\s*\(\s*\w+\s*\)")


def refuse_readers(routines: Iterable[Routine], secrecy: Secrecy) -> None:
    for routine in routines:
        names = mentions_in(routine.code).names
        secrecy.lookup.load(names)
        hidden = {fold(column) for name in names for column in _secret_columns(name, secrecy)}
        if hidden & set(map(fold, names)) or (hidden and _WHOLE_ROWS.search(routine.code)):
            raise QueryRefused(
                f"{routine.name}() may read a hidden column. Query the tables instead. If it returns no secret, the "
                f"owner can add {routine.name} to DATABASE_FUNCTIONS."
            )


def _secret_columns(name: str, secrecy: Secrecy) -> set[str]:
    """Also those that hold a secret in only some rows, such as the values of a table of settings."""
    secret = secrecy.hidden(name)
    for table in secrecy.lookup.named(name):
        masks = secrecy.masks_of(table, [column.name for column in table.columns])
        secret.update(mask.column.name for mask in masks if mask.is_certain)
    return secret
