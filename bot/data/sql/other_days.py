"""Remarks on days that may not be the team's, where nothing shows whether they are. days.py settles all others."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.data.sql import zones
from bot.data.sql.lookup import NamedTable
from bot.data.sql.statement import Statement, fold
from bot.data.sql.terms import terms
from bot.data.sql.times import Times, converts, counts_servers_days

_DAY = 86400
_DIVISIONS = ("/", "div", "%", "mod")
_BEFORE_A_VALUE = {"select", "where", "by", "having", "on", "and", "or", "between", "when", "then", "else"}


class _Division(NamedTuple):
    operator: int  # the index of its token
    dividend: range
    divisor: float


def remark_on_numbers(statement: Statement, team: str, remarks: dict[str, str]) -> None:
    """`ts div 86400` gives UTC's days in every session. But the number may as well be a length of time."""
    gap = zones.seconds(zones.offset(team))
    if not gap:
        return
    times = Times(statement, without_zone=set(), with_zone=set(), gap=gap)
    divisions = list(_divisions(statement))
    for division in divisions:
        if not _cuts_into_days(statement, division, divisions):
            continue
        if not _is_length_of_time(statement, division.dividend) and not _is_shifted(times, division.dividend):
            remarks["sql_epoch_days"] = f"{gap:+}"


def remark_on_texts(statement: Statement, tables: list[NamedTable], team: str, remarks: dict[str, str]) -> None:
    """Nothing says in which zone an application wrote the times that SQLite keeps as text."""
    names = {column.name for table in tables for column in table.columns if column.holds_bare_times}
    if not names:
        return
    gap = zones.seconds(zones.offset(team))
    for name in sorted(names):
        times = Times(statement, without_zone={fold(name)}, with_zone=set(), gap=gap)
        for term in terms(statement):
            is_named = any(fold(statement.at(index).name) == fold(name) for index in term)
            if is_named and counts_servers_days(times, term):
                remarks["sql_text_days"] = name


def _divisions(statement: Statement) -> Iterator[_Division]:
    for index, word in enumerate(statement.words):
        if word not in _DIVISIONS:
            continue
        start = index + 1
        last = start + 1 if statement.word(start) in ("cast", "nullif") else start
        if statement.word(last) == "(":
            last = statement.closing(last)
        arguments = statement.items(start + 1, last) if statement.word(start) == "(" else []
        if len(arguments) == 2:  # mod(ts, 86400)
            yield _Division(index, arguments[0], _constant(statement, arguments[1]))
        else:
            yield _Division(index, _dividend(statement, index), _constant(statement, range(start, last + 1)))


def _dividend(statement: Statement, operator: int) -> range:
    """All that is multiplied and divided before the operator."""
    depth = statement.depths[operator]
    for index in reversed(range(operator)):
        token = statement.at(index)
        is_boundary = token.word in _BEFORE_A_VALUE or (token.kind == "symbol" and token.word not in "*/%().:")
        if statement.depths[index] < depth or (statement.depths[index] == depth and is_boundary):
            return range(index + 1, operator)
    return range(operator)


def _constant(statement: Statement, span: Sequence[int]) -> float:
    """The product of its numbers, whatever they are cast to. 1 if it does more than multiply."""
    tokens = {index: statement.at(index) for index in span}
    if any(token.kind == "symbol" and token.word not in "*(),:" for token in tokens.values()):
        return 1
    numbers = [float(statement.text(index)) for index, token in tokens.items() if token.kind == "number"]
    return math.prod(number for number in numbers if number)


def _cuts_into_days(statement: Statement, division: _Division, divisions: list[_Division]) -> bool:
    """Also in steps, as in `ts / 3600 / 24`. A multiple of a day is a week, or a day in milliseconds."""
    within = [each for each in divisions if each.operator in division.dividend]
    earlier = math.prod(each.divisor for each in within if statement.word(each.operator) in ("/", "div"))
    return division.divisor > 1 and (earlier * division.divisor) % _DAY == 0


def _is_length_of_time(statement: Statement, dividend: range) -> bool:
    """One time less another. A time less a number is still a time."""
    for index in dividend:
        word = statement.word(index)
        if word in ("age", "timestampdiff"):
            return True
        if word == "-" and statement.word(index + 1) != ">" and not _addend(statement, index):
            return True
    return False


def _is_shifted(times: Times, dividend: range) -> bool:
    statement = times.statement
    added = {_addend(statement, index) for index in dividend if statement.word(index) in ("+", "-")}
    gaps = {times.gap * per_second for per_second in (1, 1000, 1_000_000)}
    if any(-gap in added for gap in gaps):  # the wrong way
        return False
    return bool(added & gaps) or converts(times, dividend)


def _addend(statement: Statement, sign: int) -> float:
    """The constant that the sign adds, as in `- 5 * 60 * 60`. 0 if none follows it."""
    span = []
    for index in range(sign + 1, len(statement.tokens)):
        is_factor = statement.at(index).kind == "number" or statement.word(index) in ("*", "(", ")")
        if not is_factor or statement.depths[index] < statement.depths[sign]:
            break
        span.append(index)
    if not any(statement.at(index).kind == "number" for index in span):
        return 0
    value = _constant(statement, span)
    return -value if statement.word(sign) == "-" else value
