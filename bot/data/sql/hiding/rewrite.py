"""Puts a subquery without its hidden columns in the place of each table that has some.

The server then resolves `*`, whole rows, aliases and column lists itself, and finds no hidden column behind them.
"""

import re
from collections.abc import Sequence

from bot.data.sql.driver import quoted
from bot.data.sql.gate import Refused
from bot.data.sql.hiding.patterns import STATISTICS, Patterns, fold
from bot.data.sql.hiding.relations import ROW_IDS, Fetch, Relations
from bot.data.sql.hiding.statement import Statement

# These reach rows without naming their table in a FROM clause.
RAW = re.compile(
    r"(table|schema|database)_to_xml\w*|pg_toast\w*|sqlite_(dbpage|stat[34])|innodb_ft_index_\w+"
    r"|stats_(buckets|top_?n)"  # TiDB's statistics
)
AFTER_TABLE = re.compile(
    "where|group|having|window|order|limit|offset|fetch|union|intersect|except|on|using|join|straight_join|inner|left"
    "|right|full|cross"
)
WRITES = {"insert", "update", "delete", "merge"}


def without_hidden(sql: str, dialect: str, fetch: Fetch, entries: Sequence[str]) -> tuple[str, str]:
    """The statement to run in place of `sql`, and the columns that its `*` leaves out."""
    statement = Statement(sql, dialect)
    words, tokens = statement.words, statement.tokens
    raw = [name for name in statement.names if RAW.fullmatch(fold(name))]
    if raw or (words[:2] == ["show", "engine"] and "status" in words):
        raise Refused(f"{raw[0] if raw else 'the engine status'} can show hidden columns, so DATABASE_HIDE closes it.")
    if words[:1] == ["show"] and "(" not in words:  # only a subquery could read rows
        return sql, ""
    relations = Relations(dialect, fetch, Patterns([*entries, *STATISTICS]))
    relations.load(statement.names)
    if statement.unclear or (words[:1] != ["select"] and WRITES & set(words)):
        for name in statement.names:
            if relations.hidden(name) or relations.fault(name):
                raise Refused(
                    f"{name} has hidden columns, so it takes only a plain SELECT: no braces, a space after each "
                    "number, and quotes around a name that starts with a digit or $."
                )
    places = []
    for first, last in statement.tables():
        if fault := relations.fault(name := tokens[last].name):
            raise Refused(f"the view {name} {fault}, so DATABASE_HIDE closes it. Query its tables instead.")
        if relations.hidden(name):
            places.append((first, last))
    if not places:
        return sql, ""
    _refuse_changed_meaning(statement, places, relations)
    for first, last in reversed(places):
        start, text = tokens[first].start, _subquery(statement, first, last, relations)
        if statement.word(first - 1) == "table":
            start, text = tokens[first - 1].start, f"select * from {text}"
        sql = f"{sql[:start]} {text} {sql[tokens[last].end :]}"
    hidden = sorted({f"{tokens[n].name}.{column}" for _, n in places for column in relations.hidden(tokens[n].name)})
    return sql, ", ".join(hidden) if statement.takes_whole_rows() or _names_a_row(statement, places) else ""


def _names_a_row(statement: Statement, places: list[tuple[int, int]]) -> bool:
    """As in `TABLE users`, or `to_json(u)`."""
    rows = {_alias(statement, last) or statement.tokens[last].name for _, last in places}
    declared = {index for _, last in places for index in (last, last + 1)}
    return any(statement.word(first - 1) == "table" for first, _ in places) or any(
        token.name in rows and statement.word(index - 1) not in (".", "as", "by") and statement.word(index + 1) != "."
        for index, token in enumerate(statement.tokens)
        if index not in declared
    )


def _subquery(statement: Statement, first: int, last: int, relations: Relations) -> str:
    tokens, name = statement.tokens, statement.tokens[last].name
    schema = fold(tokens[last - 2].name) if first < last else None
    meant = [each for each in relations.named(name) if (fold(each.schema) == schema if schema else each.default)]
    hidden = set(map(fold, relations.hidden(name)))  # of every table so named, in case the server means another
    relation = max(meant or relations.named(name), key=lambda each: each.name == name)
    mark = '"' if statement.dialect == "postgres" else "`"
    # Qualified, since a column that is not there must be an error, not one of an outer query.
    columns = [f"t.{quoted(column, mark)}" for column in relation.readable if fold(column) not in hidden]
    if not columns:
        raise Refused(f"every column of {name} that the account may read is hidden by DATABASE_HIDE.")
    alias = "" if _alias(statement, last) else statement.sql[tokens[last].start : tokens[last].end]
    return f"(select {', '.join(columns)} from {statement.sql[tokens[first].start : tokens[last].end]} t) {alias}"


def _alias(statement: Statement, last: int) -> str:
    index = last + 1 + (statement.word(last + 1) == "as")
    word = statement.word(index)
    return "" if word == ";" or AFTER_TABLE.fullmatch(word) else statement.tokens[index].name


def _refuse_changed_meaning(statement: Statement, places: list[tuple[int, int]], relations: Relations) -> None:
    """None of these would leak, but without the columns they could give a wrong answer, or a puzzling error."""
    tokens = statement.tokens
    tables = {fold(tokens[last].name) for _, last in places}
    owners = tables | {fold(_alias(statement, last)) for _, last in places}
    hidden = {fold(column) for table in tables for column in relations.hidden(table)}
    columns = {fold(each) for name in statement.names for table in relations.named(name) for each in table.readable}
    row_ids = ROW_IDS - columns if statement.dialect == "sqlite" else ()
    for _, last in places:
        if _alias(statement, last) and statement.word(last + 2 + (statement.word(last + 1) == "as")) == "(":
            raise Refused(f"{tokens[last].name} has hidden columns, so a column list would rename the wrong ones.")
    for index, (word, name, start, _) in enumerate(tokens):
        before, after = statement.word(index - 1), (statement.word(index + 1), statement.word(index + 2))
        elsewhere = before == "." and fold(tokens[index - 2].name) not in owners
        is_column = statement.sql[start] != "'" and before != "as" and after[0] not in (".", "(")
        if fold(name) in hidden and is_column and not elsewhere:
            raise Refused(
                f"the column {name} is hidden by DATABASE_HIDE: it cannot be selected, filtered, joined or sorted on. "
                f"Leave it out, and tell the user. If another table's {name} is meant, put that table's name before it."
            )
        if fold(name) in tables and after == ("as", "("):
            raise Refused(f"{name} is a table with hidden columns. Give the WITH query another name.")
        if word == "natural" or (is_column and fold(name) in row_ids):
            raise Refused(f"{name.upper()} cannot be used beside a table with hidden columns. Name the columns.")
