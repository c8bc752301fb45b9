"""Remarks on days that may not be the team's, where nothing shows whether they are. days.py settles all others."""

from bot.data.sql import zones
from bot.data.sql.lookup import NamedTable
from bot.data.sql.statement import Statement, fold
from bot.data.sql.terms import terms
from bot.data.sql.times import Times, converts, counts_servers_days

_DAY = ("86400", "86400000", "86400.0")
_DIVISIONS = ("/", "div", "%", "mod")
_DIFFERENCES = {"-", "age", "timestampdiff"}


def remark_on_numbers(statement: Statement, team: str, remarks: dict[str, str]) -> None:
    """`ts div 86400` gives UTC's days in every session. But the number may as well be a length of time."""
    gap = zones.seconds(zones.offset(team))
    if not gap:
        return
    times = Times(statement, without_zone=set(), with_zone=set(), gap=gap)
    for term in terms(statement):
        if any(_cuts_into_days(statement, index) for index in term) and not converts(times, term):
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


def _cuts_into_days(statement: Statement, index: int) -> bool:
    if statement.text(index) not in _DAY or statement.word(index - 1) not in _DIVISIONS:
        return False
    last = index - 2
    first = last
    if statement.word(last) == ")":
        first -= 1
        while first > 0 and statement.depths[first] > statement.depths[last]:
            first -= 1
        if statement.at(first - 1).name:  # a function's
            first -= 1
    return _DIFFERENCES.isdisjoint(statement.words[first:last])
