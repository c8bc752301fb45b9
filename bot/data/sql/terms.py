"""Cuts a statement into expressions, and finds those that it passes on under a name."""

from collections.abc import Iterator
from typing import NamedTuple

from bot.data.sql.statement import Statement, fold

_CLAUSES = {"select", "from", "where", "group", "having", "order", "limit", "on", "join", "union", "and", "or", ","}
_AFTER_A_LIST = {"from", "where", "having", "window", "union", "intersect", "except", "order", "limit", "fetch", ";"}
_NO_ALIAS = {"end", "null", "true", "false"}


class NamedTerm(NamedTuple):
    name: str  # folded
    term: range  # the indexes of its tokens, without the name


def terms(statement: Statement) -> Iterator[list[int]]:
    """The token indexes of each item of a list and each part of a condition, in every query and subquery."""
    queries: list[tuple[int, list[int]]] = [(0, [])]  # the depth of each open query, and its unfinished term
    for index, word in enumerate(statement.words):
        depth = statement.depths[index]
        if depth < queries[-1][0] and len(queries) > 1:
            yield queries.pop()[1]
        elif statement.word(index - 1) == "(" and _stands_alone(statement, index - 1, queries[-1][1]):
            queries.append((depth, []))
        query_depth, term = queries[-1]
        ends_a_between = word == "and" and _awaits_and(statement, term)
        if word in _CLAUSES and depth == query_depth and not ends_a_between:
            yield term.copy()
            term.clear()
        else:
            term.append(index)
    for _, term in queries:
        yield term


def named_terms(statement: Statement) -> Iterator[NamedTerm]:
    """Items of a select list that have an alias or a place in a column list, and each series in a FROM clause."""
    for index, word in enumerate(statement.words):
        if word == "select":
            items = _list_after(statement, index)
            for name, item in zip(_column_list(statement, index - 1), items, strict=False):
                yield NamedTerm(name, item)
            for item in items:
                yield from _aliased(statement, item)
        elif word == "generate_series" and statement.word(index + 1) == "(":
            arguments = range(index + 2, statement.closing(index + 1))
            alias = statement.at(_alias_after(statement, index + 1)).name
            for name in _column_list(statement, index + 1) or [fold(alias)]:
                yield NamedTerm(name, arguments)


def grouped_terms(statement: Statement) -> Iterator[range]:
    """The items of each GROUP BY."""
    for index, word in enumerate(statement.words):
        if word == "by" and statement.word(index - 1) == "group":
            yield from _list_after(statement, index)


def _stands_alone(statement: Statement, opening: int, term: list[int]) -> bool:
    """Whether the parentheses hold a subquery, or a whole condition as in `and (a or b)`."""
    if statement.word(opening + 1) in ("select", "with"):
        return True
    return term == [opening] and statement.word(statement.closing(opening) + 1) in (*_CLAUSES, ")", ";")


def _awaits_and(statement: Statement, term: list[int]) -> bool:
    words = [statement.word(index) for index in term]
    return words.count("between") > words.count("and")


def _list_after(statement: Statement, keyword: int) -> list[range]:
    depth = statement.depths[keyword]
    end = keyword + 1
    while end < len(statement.tokens) and statement.depths[end] >= depth:
        if statement.depths[end] == depth and statement.word(end) in _AFTER_A_LIST:
            break
        end += 1
    return statement.items(keyword + 1, end)


def _aliased(statement: Statement, item: range) -> Iterator[NamedTerm]:
    if len(item) < 2:
        return
    alias = statement.at(item[-1])
    before = statement.at(item[-2])
    if before.word == "as":
        yield NamedTerm(fold(alias.name), item[:-2])
    elif alias.name and alias.word not in _NO_ALIAS and (before.kind != "symbol" or before.word == ")"):
        yield NamedTerm(fold(alias.name), item[:-1])


def _column_list(statement: Statement, opening: int) -> list[str]:
    """The names in `x (a, b) AS (…)` or `(…) x (a, b)`, for the parenthesis that opens the query."""
    if statement.word(opening) != "(":
        return []
    if statement.word(opening - 1) == "as" and statement.word(opening - 2) == ")":
        last = opening - 2
        first = max((index for index in range(last) if statement.word(index) == "("), default=last)
    else:
        first = _alias_after(statement, opening) + 1
        alias = statement.at(first - 1)
        if not alias.name or alias.word in _CLAUSES or statement.word(first) != "(":
            return []
        last = statement.closing(first)
    return [fold(token.name) for token in statement.tokens[first + 1 : last : 2]]


def _alias_after(statement: Statement, opening: int) -> int:
    after = statement.closing(opening) + 1
    return after + 1 if statement.word(after) == "as" else after
