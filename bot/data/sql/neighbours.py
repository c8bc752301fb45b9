"""Keeps an analyst inside the databases that they were given, on a MySQL account that can read others too."""

import re
from collections.abc import Collection

from bot.data.sql.gate import QueryRefused
from bot.data.sql.lookup import MYSQL_OWN, Fetch
from bot.data.sql.statement import Statement, fold

# The other forms of SHOW list sessions, databases, accounts or logs.
_SHOWS = re.compile(
    r"show (extended )?(full )?(tables|columns|fields|index|indexes|keys|table status|create (table|view)|triggers"
    r"|(global |session |local )?(variables|status)|collation|character set|charset|engines) "
)


def refuse_neighbours(statement: Statement, allowed: Collection[str], fetch: Fetch) -> None:
    words = " ".join(statement.words) + " "
    is_show = statement.word(0) == "show"
    if (is_show and not _SHOWS.match(words)) or " for connection " in words:
        raise QueryRefused("that shows the whole server, and this person may read only some of its databases.")
    on_server = [name for (name,) in fetch("select schema_name from information_schema.schemata limit 1000000")]
    others = {fold(name) for name in [*on_server, *MYSQL_OWN] if name not in allowed}
    for name in sorted(_possible_schemas(statement)):
        if fold(name) in others:
            raise QueryRefused(
                f"this person may not read the database {name}. Use get_schema to see what they may read. "
                "If that is only an alias, choose another."
            )


def _possible_schemas(statement: Statement) -> set[str]:
    if statement.word(0) == "show" or statement.unclear:
        return statement.names
    # A name that starts with a digit is more than one token, and the dot before it is part of a number.
    odd = statement.names - {token.name for token in statement.tokens}
    qualifiers = {
        token.name for index, token in enumerate(statement.tokens) if statement.text(index + 1).startswith(".")
    }
    return odd | qualifiers
