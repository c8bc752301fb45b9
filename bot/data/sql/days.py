"""Makes a day in a statement the team's day, on a server whose clock is in another zone.

The session moves to the team's zone, which is right for now(), for epoch times and for columns with a zone. A column
without a zone still holds the server's time, so beside one the session stays where it is. An expression that then
cuts time into days or hours is refused, with its rewrite, unless it converts each time in it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from bot.data.sql import zones
from bot.data.sql.driver import Driver, ServerDriver, Target
from bot.data.sql.gate import QueryRefused
from bot.data.sql.lookup import Lookup, NamedTable, TableColumn
from bot.data.sql.statement import Statement, fold

_WITHOUT_ZONE = {"postgres": "timestamp without time zone", "mysql": "datetime"}
_WITH_ZONE = {"postgres": "timestamp with time zone", "mysql": "timestamp"}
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
_CLAUSES = {"select", "from", "where", "group", "having", "order", "limit", "on", "join", "union", "and", "or", ","}
_DATE_TEXT = re.compile(r"\d{4}-\d\d|(19|20)\d\d[01]\d[0-3]\d$|start of |weekday ")
_HAS_OFFSET = re.compile(r".*:\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)")
_REWRITES = {
    "postgres": "Write each time in it, columns and now() alike, as (x::timestamptz AT TIME ZONE '{zone}'), and today "
    "as (now() AT TIME ZONE '{zone}')::date. To use an index, compare the bare column with timestamptz "
    "'YYYY-MM-DD 00:00{offset}'.",
    "mysql": "Write each time in it, columns, now() and from_unixtime() alike, as convert_tz(x, @@time_zone, "
    "'{offset}'), and today as date(convert_tz(now(), @@time_zone, '{offset}')). To use an index, compare the bare "
    "column with convert_tz('YYYY-MM-DD', '{offset}', @@time_zone).",
    "sqlite": "Add the offset to each UTC time in it, as in date('now', '{offset}'), date(x, '{offset}') or "
    "date(x, 'unixepoch', '{offset}'), and write a moment as 'YYYY-MM-DD 00:00{offset}' for unixepoch(). "
    "For UTC's own day, add '+00:00'.",
}


@dataclass
class _Times:
    """What a statement's expressions are judged by."""

    statement: Statement
    without_zone: set[str]  # the folded names of columns
    with_zone: set[str]
    gap: int  # the seconds by which the team's clock is ahead of the session's
    local_is_teams: bool = False  # SQLite's 'localtime' is the team's zone


def settle(statement: Statement, lookup: Lookup, connection: Driver, target: Target, calls_stored_code: bool) -> str:
    """Returns the zone of the times that will come as they are stored, if that is not the team's."""
    if "timezone" in target["options"] or statement.word(0) == "show":  # the owner has chosen the session's zone
        return ""
    reached = lookup.reached(statement)
    if not _concerns_time(statement, reached):
        return ""
    team = target["timezone"]
    session = zones.session_offset(connection, target["engine"], team)
    if session is None:
        return ""
    named = lookup.tables(statement)
    times = _Times(
        statement,
        without_zone=_columns_without_zone(named),
        with_zone={fold(each.name) for table in named for each in table.columns if _has_zone(table, each)},
        gap=zones.seconds(zones.offset(team)) - zones.seconds(session),
        local_is_teams=target["engine"] == "sqlite" and zones.is_sqlites_local(connection, team),
    )
    if isinstance(connection, ServerDriver) and not calls_stored_code and not _needs_servers_zone(times, reached):
        if not connection.set_zone(team):
            _refuse_other_season(statement, team)
        return f"UTC{session}" if times.without_zone and statement.has_star else ""
    _refuse_servers_days(times, team, session)
    converts = any(_is_conversion(times, index) for index in range(len(statement.tokens)))
    if converts or (statement.dialect == "sqlite" and not times.without_zone):
        return ""
    return f"UTC{session}"


def _refuse_other_season(statement: Statement, team: str) -> None:
    """A MySQL server without zone tables has only been given the team's present offset."""
    for index in range(len(statement.tokens)):
        text = statement.string(index)
        then = zones.offset_on(team, text[:10])
        if then and then != zones.offset(team):
            raise QueryRefused(
                f"on {text[:10]} the clocks of {team} were at {then}, and this server has no time zone tables. Write "
                f"each time as convert_tz(x, @@time_zone, '{then}'). The owner can load them with mysql_tzinfo_to_sql."
            )


def _concerns_time(statement: Statement, reached: list[NamedTable]) -> bool:
    words = {*statement.words, *(statement.string(index).lower() for index in range(len(statement.tokens)))}
    if words & {*_TODAY, *_NOW, *_CLOCKS, *_TO_EPOCH, "today", "yesterday", "tomorrow", "timestamptz", "zone"}:
        return True
    if any(table.definition is not None for table in reached):
        return True
    return any("time" in column.kind or column.stamped_in_utc for table in reached for column in table.columns)


def _has_zone(table: NamedTable, column: TableColumn) -> bool:
    return column.kind == _WITH_ZONE.get(table.dialect)


def _columns_without_zone(tables: list[NamedTable]) -> set[str]:
    return {
        fold(column.name)
        for table in tables
        for column in table.columns
        if column.stamped_in_utc or column.kind == _WITHOUT_ZONE.get(table.dialect)
    }


def _needs_servers_zone(times: _Times, reached: list[NamedTable]) -> bool:
    """Whether it reads a column without a zone, or shifts times itself and so counts on the server's zone."""
    if any(table.definition == "" for table in reached):  # a view that may do either
        return True
    without_zone = _columns_without_zone(reached)
    for statement in [times.statement, *(table.body for table in reached if table.body)]:
        for index, token in enumerate(statement.tokens):
            if statement.is_column(index) and fold(token.name) in without_zone:
                return True
            if token.word == "convert_tz" or _is_shift(statement, index, times.gap):
                return True
    return False


def _refuse_servers_days(times: _Times, team: str, session: str) -> None:
    statement = times.statement
    terms = list(_terms(statement))
    for term in terms:  # a time that a subquery passes on under another name is still the server's
        has_alias = len(term) > 2 and statement.word(term[-2]) == "as"
        is_number = any(statement.word(index) in ("count", "epoch", "-", *_TO_EPOCH) for index in term)
        if has_alias and not is_number and _is_unconverted(times, term):
            times.with_zone.add(fold(statement.at(term[-1]).name))
    for term in terms:
        uses_today = any(_is_today(statement, index) for index in term)
        if uses_today or (_uses_calendar(statement, term) and _is_unconverted(times, term)):
            excerpt = statement.sql[statement.at(term[0]).start : statement.at(term[-1]).end][:120]
            rewrite = _REWRITES[statement.dialect].format(zone=team, offset=zones.offset(team))
            message = f"`{excerpt}` would count days at UTC{session}, but the team's are in {team}. {rewrite}"
            if statement.dialect != "sqlite":
                message += (
                    " That takes columns without a zone to hold the server's time. If they hold the team's, the owner "
                    f"should add ?timezone={team} to the database's URL instead."
                )
            raise QueryRefused(message)


def _terms(statement: Statement) -> Iterator[list[int]]:
    """The token indexes of each item of a list and each part of a condition, in every query and subquery."""
    queries: list[tuple[int, list[int]]] = [(0, [])]  # the depth of each open query, and its unfinished term
    for index, word in enumerate(statement.words):
        depth = statement.depths[index]
        if depth < queries[-1][0] and len(queries) > 1:
            yield queries.pop()[1]
        elif word in ("select", "with") and statement.word(index - 1) == "(":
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


def _awaits_and(statement: Statement, term: list[int]) -> bool:
    words = [statement.word(index) for index in term]
    return words.count("between") > words.count("and")


def _is_today(statement: Statement, index: int) -> bool:
    if statement.word(index) in _TODAY:
        return True
    is_relative = statement.string(index).lower() in ("today", "yesterday", "tomorrow")
    is_a_time = statement.word(index + 1) == ":" or statement.word(index - 1) in ("date", "timestamp", ">", "<", "=")
    return statement.dialect == "postgres" and is_relative and is_a_time


def _uses_calendar(statement: Statement, term: list[int]) -> bool:
    for index in term:
        word = statement.word(index)
        before = statement.word(index - 1)
        after = statement.word(index + 1)
        text = statement.string(index)
        if word in _CALENDAR and after == "(":
            unit = statement.word(index + 2) or statement.string(index + 2)
            if unit not in ("epoch", "%s"):
                return True
        if word in ("date", "time") and (before == ":" or (before == "as" and after == ")")):
            return True
        if word == "from_unixtime" or text == "unixepoch":  # each gives the session's clock time
            return True
        if _DATE_TEXT.match(text) and not _is_exact_moment(statement, index):
            return True
    return False


def _is_exact_moment(statement: Statement, index: int) -> bool:
    """PostgreSQL ignores a literal's offset beside a column without a zone, unless it is told the type."""
    if not _HAS_OFFSET.fullmatch(statement.string(index)):
        return False
    return statement.dialect == "sqlite" or "timestamptz" in (statement.word(index - 1), statement.word(index + 3))


def _is_unconverted(times: _Times, term: list[int]) -> bool:
    needed = sum(_conversions_needed(times, index) for index in term)
    made = len([index for index in term if _is_conversion(times, index)])
    return made < needed


def _conversions_needed(times: _Times, index: int) -> int:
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
        is_shifted = any(_is_shift(statement, each, times.gap) for each in range(index + 1, index + 4))
        return 1 if is_cast or is_shifted else 2  # first to a moment, then to the team's clock
    return 1 if name in times.without_zone or name in times.with_zone else 0


def _is_conversion(times: _Times, index: int) -> bool:
    statement = times.statement
    if statement.words[index : index + 3] == ["at", "time", "zone"]:
        return True
    if statement.word(index) in ("convert_tz", "timezone") and statement.word(index + 1) == "(":
        return True
    if statement.dialect == "sqlite":
        text = statement.string(index).lower()
        if re.fullmatch(r"[-+]\d\d:\d\d", text) or (text in ("localtime", "utc") and times.local_is_teams):
            return True
    return _is_shift(statement, index, times.gap)


def _is_shift(statement: Statement, index: int, gap: int) -> bool:
    """Whether the token is the gap between the two zones, as in `+ interval 8 hour` or `+ 28800`."""
    if not gap:
        return False
    hours = f"{abs(gap) / 3600:g}"
    text = statement.text(index)
    if text in (str(abs(gap)), str(abs(gap) * 1000)):
        return True
    if text.strip("'") == hours:
        return statement.word(index + 1) == "hour" or "3600" in (statement.text(index - 2), statement.text(index + 2))
    return bool(re.fullmatch(rf"[-+]?{re.escape(hours)} ?h(ours?)?", statement.string(index)))
