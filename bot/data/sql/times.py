"""Judges one expression: whether it cuts time into days, and whether each time in it was converted first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.data.sql.statement import Statement, fold
from bot.data.sql.terms import named_terms

_TODAY = {"current_date", "curdate", "current_time", "curtime", "utc_date"}
_NOW = {"current_timestamp", "localtimestamp", "localtime"}
_CLOCKS = {
    "now", "sysdate", "clock_timestamp", "statement_timestamp", "transaction_timestamp", "utc_timestamp",
    "to_timestamp", "from_unixtime",
}  # fmt: skip
_TO_EPOCH = {"unix_timestamp", "unixepoch", "strftime"}
_CALENDAR = {
    "date", "time", "date_trunc", "date_part", "extract", "date_bin", "time_bucket", "to_char", "date_format",
    "strftime", "year", "quarter", "month", "monthname", "week", "weekofyear", "yearweek", "weekday", "day", "dayname",
    "dayofweek", "dayofmonth", "dayofyear", "hour", "datediff", "to_days", "last_day", "to_date", "str_to_date",
    "make_date", "left", "substr", "substring",
}  # fmt: skip
_DATE_TEXT = re.compile(r"\d{4}-\d\d|(19|20)\d\d[01]\d[0-3]\d$|start of |weekday ")
_HAS_OFFSET = re.compile(r".*:\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)")
_DATE_NUMBER = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")  # MySQL compares a time with 20260502
_SAME_IN_EVERY_ZONE = ("epoch", "%s", "minute", "second")
_COMPARISONS = (">", "<", "=", "between", "and")
_GIVES_A_NUMBER = {"count", "sum", "avg", "epoch", "timestampdiff", *_TO_EPOCH}
WORDS = {*_TODAY, *_NOW, *_CLOCKS, *_TO_EPOCH, "today", "yesterday", "tomorrow", "timestamptz", "zone"}


@dataclass
class Times:
    """What a statement's expressions are judged by."""

    statement: Statement
    without_zone: set[str]  # the folded names of columns
    with_zone: set[str]
    gap: int  # the seconds by which the team's clock is ahead of the session's
    local_is_teams: bool = False  # SQLite's 'localtime' is the team's zone
    dates: set[str] = field(default_factory=set)


def follow_names(times: Times) -> None:
    """A time or a date that a subquery passes on under another name is still one."""
    statement = times.statement
    waiting = [each for each in named_terms(statement) if not _is_number(times, each.term)]
    while passed_on := [each for each in waiting if _is_unconverted(times, each.term)]:
        for name, term in passed_on:
            lacks_zone = any(_conversions_needed(times, index) == 2 for index in term)
            kind = times.without_zone if lacks_zone else times.with_zone
            kind.add(name)
        waiting = [each for each in waiting if each not in passed_on]
    times.dates.update(name for name, term in waiting if _uses_calendar(times, term))
    times.dates -= times.without_zone | times.with_zone


def counts_servers_days(times: Times, term: Sequence[int]) -> bool:
    if uses_today(times.statement, term):
        return True
    if not _is_unconverted(times, term):
        return False
    return _uses_calendar(times, term) or (_compares_a_date(times, term) and not converts(times, term))


def uses_today(statement: Statement, term: Sequence[int]) -> bool:
    return any(_is_today(statement, index) for index in term)


def converts(times: Times, term: Sequence[int]) -> bool:
    return any(_is_conversion(times, index) for index in term)


def _is_number(times: Times, term: Sequence[int]) -> bool:
    return any(times.statement.word(index) in _GIVES_A_NUMBER for index in term) or _is_duration(times, term)


def _is_duration(times: Times, term: Sequence[int]) -> bool:
    """As in `now() - created_at`, which is the same in every zone."""
    is_subtracted = False
    for index in term:
        if times.statement.word(index) in ("-", "age"):
            is_subtracted = True
        elif is_subtracted and _conversions_needed(times, index):
            return True
    return False


def _compares_a_date(times: Times, term: Sequence[int]) -> bool:
    """As in `created_at >= calendar.day`."""
    statement = times.statement
    for index in term:
        if not statement.is_column(index) or fold(statement.at(index).name) not in times.dates:
            continue
        before = statement.at(index - 3 if statement.word(index - 1) == "." else index - 1)
        if before.kind in ("number", "string"):  # it is a unit, as in `interval 7 day`
            continue
        if before.word in _COMPARISONS or statement.word(index + 1) in _COMPARISONS:
            return True
    return False


def _is_today(statement: Statement, index: int) -> bool:
    if statement.word(index) in _TODAY:
        return True
    is_relative = statement.string(index).lower() in ("today", "yesterday", "tomorrow")
    is_a_time = statement.word(index + 1) == ":" or statement.word(index - 1) in ("date", "timestamp", ">", "<", "=")
    return statement.dialect == "postgres" and is_relative and is_a_time


def _uses_calendar(times: Times, term: Sequence[int]) -> bool:
    statement = times.statement
    for index in term:
        word = statement.word(index)
        before = statement.word(index - 1)
        after = statement.word(index + 1)
        text = statement.string(index)
        if word in _CALENDAR and after == "(" and _depends_on_the_zone(times, index):
            return True
        if statement.dialect == "mysql" and _DATE_NUMBER.fullmatch(statement.text(index)):
            return True
        if word in ("date", "time") and (before == ":" or (before == "as" and after == ")")):
            return True
        if word == "from_unixtime" or text == "unixepoch":  # each gives the session's clock time
            return True
        if _DATE_TEXT.match(text) and not _is_exact_moment(statement, index):
            return True
    return False


def _depends_on_the_zone(times: Times, function: int) -> bool:
    statement = times.statement
    if statement.word(function) not in ("extract", "date_part", "date_trunc", "strftime"):
        return True
    unit = statement.word(function + 2) or statement.string(function + 2)
    if unit in _SAME_IN_EVERY_ZONE:
        return False
    arguments = range(function + 2, statement.closing(function + 1))
    return statement.word(function) not in ("extract", "date_part") or not _is_duration(times, arguments)


def _is_exact_moment(statement: Statement, index: int) -> bool:
    """PostgreSQL ignores a literal's offset beside a column without a zone, unless it is told the type."""
    if not _HAS_OFFSET.fullmatch(statement.string(index)):
        return False
    return statement.dialect == "sqlite" or "timestamptz" in (statement.word(index - 1), statement.word(index + 3))


def _is_unconverted(times: Times, term: Sequence[int]) -> bool:
    needed = sum(_conversions_needed(times, index) for index in term)
    made = len([index for index in term if _is_conversion(times, index)])
    return made < needed


def _conversions_needed(times: Times, index: int) -> int:
    statement = times.statement
    word = statement.word(index)
    is_called = statement.word(index + 1) == "("
    if word in _NOW or (word in _CLOCKS and is_called):
        return 1
    if statement.dialect == "sqlite" and statement.string(index).lower() in ("now", "unixepoch"):
        return 1
    if word in _TO_EPOCH and is_called:
        argument = index + 4 if statement.string(index + 2) == "%s" else index + 2
        return 1 if _DATE_TEXT.match(statement.string(argument)) else 0
    is_syntax = statement.word(index - 1) == ":" or "zone" in (statement.word(index + 1), statement.word(index + 2))
    if is_syntax or not statement.is_column(index):
        return 0
    name = fold(statement.at(index).name)
    if name in times.without_zone and statement.dialect == "postgres":
        is_cast = statement.words[index + 1 : index + 4] == [":", ":", "timestamptz"]
        is_shifted = any(is_shift(statement, each, times.gap) for each in range(index + 1, index + 4))
        return 1 if is_cast or is_shifted else 2  # first to a moment, then to the team's clock
    return 1 if name in times.without_zone or name in times.with_zone else 0


def _is_conversion(times: Times, index: int) -> bool:
    statement = times.statement
    if statement.words[index : index + 3] == ["at", "time", "zone"]:
        return True
    if statement.word(index) in ("convert_tz", "timezone") and statement.word(index + 1) == "(":
        return True
    if statement.dialect == "sqlite":
        text = statement.string(index).lower()
        if re.fullmatch(r"[-+]\d\d:\d\d", text) or (text in ("localtime", "utc") and times.local_is_teams):
            return True
    return is_shift(statement, index, times.gap)


def is_shift(statement: Statement, index: int, gap: int) -> bool:
    """Whether the token is the gap between the two zones, as in `+ interval 8 hour` or `+ 28800`."""
    if not gap:
        return False
    hours = f"{abs(gap) / 3600:g}"
    text = statement.text(index)
    if text in (str(abs(gap)), str(abs(gap) * 1000)):
        return True
    if text.strip("'") == hours:
        return statement.word(index + 1) == "hour" or "3600" in (statement.text(index - 2), statement.text(index + 2))
    # PostgreSQL keeps a view's interval as '08:00:00'.
    return bool(re.fullmatch(rf"[-+]?0?{re.escape(hours)}( ?h(ours?)?|:00:00)", statement.string(index)))
