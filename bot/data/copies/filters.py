"""Lets `in (select id from uploads.vip)` filter another database: the subquery's values take its place, as literals."""

import re
from collections.abc import Awaitable, Callable

from bot.agent.tools import ToolError
from bot.data.sql import gate
from bot.data.sql.driver import quoted
from bot.data.sql.results import Rows

MAX_VALUES, MAX_CHARS, MAX_SQL = 20_000, 1_000_000, 10_000
_SUBQUERY = re.compile(r"\bin\s*\(\s*(select\s(?:(?!\bfrom\b)[^;]){1,300}from\s+uploads\.)", re.I)


async def with_uploaded_values(sql: str, engine: str, query: Callable[..., Awaitable[Rows]]) -> str:
    """`query` reads the chat's uploads. What is returned must still pass the gate."""
    matches = list(_SUBQUERY.finditer(sql))
    if matches and len(sql) > MAX_SQL:
        raise ToolError(f"SQL that reads from uploads may have at most {MAX_SQL:,} characters.")
    parts, done = [], 0
    for start in (match.start(1) for match in matches):
        if start < done or not (end := _closing(sql, start, "mysql" if engine == "mysql" else "postgres")):
            continue
        found = await query(f"select distinct * from ({sql[start:end]}\n)", max_rows=MAX_VALUES)
        values = [row[0] for row in found.rows if row[0] is not None]  # one blank cell would make NOT IN match nothing
        if found.truncated or len(found.columns) != 1 or not values or any("\0" in value for value in values):
            raise ToolError(f"a subquery on uploads must give one column of 1 to {MAX_VALUES:,} short values.")
        parts += [sql[done:start], ", ".join(_literal(value, engine) for value in values)]
        done = end
        if sum(map(len, parts)) > MAX_CHARS:
            raise ToolError(f"the uploaded values come to over {MAX_CHARS:,} characters. Filter by a part of them.")
    return "".join([*parts, sql[done:]])


def _closing(sql: str, start: int, dialect: str) -> int | None:
    """Where the subquery ends. None inside a string or a comment, from which a quoted value could break out."""
    try:
        if gate.tokens(sql[: start + len("select")], dialect)[-1:] != [("word", "select")]:
            return None
    except gate.Refused:
        return None
    depth = 1
    for token in re.compile(r"""'[^']*'|"[^"]*"|[()]""").finditer(sql, start):
        if not (depth := depth + (token[0] == "(") - (token[0] == ")")):
            return token.start()
    return None


def _literal(value: str, engine: str) -> str:
    """Servers give quoted text the column's type, and so use its index. SQLite does not always, for a number."""
    if engine == "sqlite" and re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d*[1-9])?", value, re.ASCII):
        return f"{value}, '{value}'"
    return quoted(value.replace("\\", "\\\\") if engine == "mysql" else value, "'")
