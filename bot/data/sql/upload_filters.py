"""Lets `in (select id from uploads.vip)` filter another database: the subquery's values take its place, as literals."""

import re
from collections.abc import Awaitable, Callable

from bot.agent.tools import ToolError
from bot.data.sql import gate
from bot.data.sql.driver import quoted
from bot.data.sql.results import Rows
from bot.masking import MASK

MAX_VALUES = 20_000
MAX_CHARS = 1_000_000  # of the statement with the values in it
MAX_SQL = 10_000  # of the statement as it was written

Query = Callable[..., Awaitable[Rows]]

_SUBQUERY = re.compile(r"\bin\s*\(\s*(?P<select>select\s(?:(?!\bfrom\b)[^;]){1,300}from\s+uploads\.)", re.I)
_QUOTED_OR_BRACKET = re.compile(r"""'[^']*'|"[^"]*"|[()]""")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d*[1-9])?", re.ASCII)


async def with_uploaded_values(sql: str, engine: str, query: Query) -> str:
    """`query` reads the chat's uploads. What is returned must still pass the gate."""
    starts = [match.start("select") for match in _SUBQUERY.finditer(sql)]
    if starts and len(sql) > MAX_SQL:
        raise ToolError(f"SQL that reads from uploads may have at most {MAX_SQL:,} characters.")
    rewritten = ""
    done = 0  # how much of `sql` is in `rewritten`
    for start in starts:
        is_nested = start < done
        if is_nested or not _is_code(sql, start, engine):
            continue
        end = _closing_bracket(sql, start)
        if end is None:
            continue
        values = await _values(sql[start:end], query)
        rewritten += sql[done:start] + ", ".join(_literal(value, engine) for value in values)
        done = end
        if len(rewritten) > MAX_CHARS:
            raise ToolError(f"the uploaded values come to over {MAX_CHARS:,} characters. Filter by a part of them.")
    return rewritten + sql[done:]


def _is_code(sql: str, start: int, engine: str) -> bool:
    """False if the `select` at `start` is inside a string or a comment, from which a quoted value could break out."""
    dialect = "mysql" if engine == "mysql" else "postgres"
    try:
        tokens = gate.tokens(sql[: start + len("select")], dialect)
    except gate.QueryRefused:
        return False
    return tokens[-1:] == [("word", "select")]


def _closing_bracket(sql: str, start: int) -> int | None:
    depth = 1
    for token in _QUOTED_OR_BRACKET.finditer(sql, start):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if depth == 0:
            return token.start()
    return None


async def _values(subquery: str, query: Query) -> list[str]:
    found = await query(f"select distinct * from ({subquery}\n)", max_rows=MAX_VALUES)
    # One blank cell would make NOT IN match nothing.
    values = [row[0] for row in found.rows if row[0] is not None]
    holds_nul = any("\0" in value for value in values)
    if found.truncated or len(found.columns) != 1 or not values or holds_nul:
        raise ToolError(f"a subquery on uploads must give one column of 1 to {MAX_VALUES:,} short values.")
    if any(MASK in value for value in values):
        raise ToolError("some of the uploaded values look like secrets and are masked, so they would match nothing.")
    return values


def _literal(value: str, engine: str) -> str:
    """Servers give quoted text the column's type, and so use its index. SQLite does not always, for a number."""
    if engine == "sqlite" and _PLAIN_NUMBER.fullmatch(value):
        return f"{value}, '{value}'"
    if engine == "mysql":
        value = value.replace("\\", "\\\\")
    return quoted(value, "'")
