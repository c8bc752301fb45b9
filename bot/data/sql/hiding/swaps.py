"""Writes a statement anew, with a subquery in the place of each table that has secrets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.masks import RowMask
from bot.data.sql.hiding.patterns import HOW_TO_OPEN
from bot.data.sql.lookup import NamedTable, TableColumn
from bot.data.sql.statement import Statement, TablePlace, fold
from bot.data.sql.terms import grouped_terms

# What may follow a table's name and alias, but not a subquery. It is matched against words that end in a space.
_HOW_TO_READ = re.compile(
    r"((force|use|ignore) (index|key) \( [^()]*\) )+|tablesample \w+ \( [\d.]* \) (repeatable \( \d* \) )?"
)
_ENDS_FROM = (";", ")", "where", "group", "having", "window", "order", "limit", "union", "intersect", "except")


@dataclass(frozen=True)
class Swap:
    """A table that gives way to a subquery."""

    place: TablePlace
    table: NamedTable
    hidden: set[str]
    masks: list[RowMask]


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def swapped(statement: Statement, swaps: list[Swap]) -> str:
    edits = [_replacement(statement, swap) for swap in swaps]
    for swap in swaps:
        edits += _wider_groupings(statement, swap)
        edits += _dropped_schemas(statement, swap)
        edits += _spelled_stars(statement, swap)
    sql = statement.sql
    for start, end, text in sorted(set(edits), reverse=True):
        sql = f"{sql[:start]} {text} {sql[end:]}"
    return sql


def _replacement(statement: Statement, swap: Swap) -> _Edit:
    place = swap.place
    how = _HOW_TO_READ.match("".join(f"{word} " for word in statement.words[place.after :]))
    last = place.after - 1
    how_to_read = ""
    if how:
        last += how[0].count(" ")
        how_to_read = statement.sql[statement.at(place.after).start : statement.at(last).end]
    written = statement.sql[statement.at(place.first).start : statement.at(place.last).end]
    alias = statement.text(place.after - 1)  # or the table's own name
    text = f"(select {_select_list(statement, swap)} from {written} t {how_to_read}) as {alias}"
    if statement.word(place.first - 1) == "table":
        return _Edit(statement.at(place.first - 1).start, statement.at(last).end, f"select * from {text}")
    return _Edit(statement.at(place.first).start, statement.at(last).end, text)


def _wider_groupings(statement: Statement, swap: Swap) -> list[_Edit]:
    """To PostgreSQL, grouping by a table's primary key groups by all of its columns. A subquery has no such key."""
    keys = [column.name for column in swap.table.columns if column.is_key]
    owner = swap.place.alias or swap.place.name
    owners = [place.alias or place.name for place in statement.places]
    if len(keys) != 1 or owners.count(owner) > 1:
        return []
    spellings = [[owner, ".", keys[0]]]
    if len(owners) == 1:
        spellings.append(keys)
    hidden = set(map(fold, swap.hidden))
    columns = [each for each in swap.table.columns if each.readable and fold(each.name) not in hidden]
    others = "".join(f", {swap.table.quote(owner)}.{swap.table.quote(column.name)}" for column in columns)
    edits = []
    for item in grouped_terms(statement):
        if [statement.at(index).name or statement.word(index) for index in item] in spellings:
            end = statement.at(item[-1]).end
            edits.append(_Edit(end, end, others))
    return edits


def _dropped_schemas(statement: Statement, swap: Swap) -> list[_Edit]:
    """A subquery is in no schema, so `shop.users.id` becomes `users.id`."""
    if len([place for place in statement.places if place.name == swap.place.name and not place.alias]) != 1:
        return []
    declared = {index for place in statement.places for index in range(place.first, place.after)}
    edits = []
    for index, token in enumerate(statement.tokens):
        is_qualifier = statement.word(index + 1) == "." and statement.word(index + 3) == "."
        names_it = token.name == swap.table.schema and statement.at(index + 2).name == swap.place.name
        if is_qualifier and names_it and index not in declared:
            edits.append(_Edit(token.start, statement.at(index + 1).end, ""))
    return edits


def _spelled_stars(statement: Statement, swap: Swap) -> list[_Edit]:
    """A subquery's columns are all visible, so where it has an invisible one of MySQL's, `*` gives way to a list."""
    columns = _open_columns(statement, swap)
    invisible = [column.name for column in columns if column.is_invisible]
    if not invisible:
        return []
    place = swap.place
    owner = place.alias or place.name
    visible = [swap.table.quote(column.name) for column in columns if not column.is_invisible]
    is_alone = statement.word(place.first - 1) == "from" and statement.word(place.after) in _ENDS_FROM
    refusal = QueryRefused(
        f"{place.name} has hidden columns, so here `*` would also give its invisible column {invisible[0]}. "
        f"Write {owner}.*, or name the columns."
    )
    if statement.word(place.first - 1) == "table":
        raise refusal
    edits = []
    for index in _stars_before(statement, place):
        is_qualified = statement.word(index - 1) == "."
        if is_qualified and fold(statement.at(index - 2).name) != fold(owner):
            continue
        if not visible or not (is_qualified or is_alone):
            raise refusal
        star = statement.at(index)
        edits.append(_Edit(star.start, star.end, f", {swap.table.quote(owner)}.".join(visible)))
    return edits


def _stars_before(statement: Statement, place: TablePlace) -> Iterator[int]:
    """The indexes of the stars in the SELECT that reads the table."""
    depth = statement.depths[place.first]
    for index in reversed(range(place.first)):
        depth = min(depth, statement.depths[index])
        if statement.depths[index] > depth:
            continue
        if statement.word(index) == "select" and statement.word(index - 1) != ".":
            return
        if statement.is_star(index):
            yield index


def _open_columns(statement: Statement, swap: Swap) -> list[TableColumn]:
    """An invisible one only if the statement names it."""
    hidden = set(map(fold, swap.hidden))
    named = set(map(fold, statement.names))
    columns = [column for column in swap.table.columns if column.readable and fold(column.name) not in hidden]
    return [column for column in columns if not column.is_invisible or fold(column.name) in named]


def _select_list(statement: Statement, swap: Swap) -> str:
    columns = []
    for column in _open_columns(statement, swap):
        conditions = [mask.condition for mask in swap.masks if mask.column == column]
        if conditions:
            columns.append(RowMask(column, " or ".join(conditions), True).expression(swap.table))
        else:  # qualified, since a column that is not there must be an error, and not one of an outer query
            columns.append(f"t.{swap.table.quote(column.name)}")
    if not columns:
        raise QueryRefused(f"every column of {swap.place.name} that the account may read is hidden. {HOW_TO_OPEN}")
    return ", ".join(columns)
