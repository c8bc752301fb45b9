"""Makes a day in a statement the team's day, on a server whose clock is in another zone.

The session moves to the team's zone, which is right for now(), for epoch times and for columns with a zone. A column
without a zone still holds the server's time, so beside one the session stays where it is. An expression that then
cuts time into days or hours is refused, with its rewrite, unless it converts each time in it.
"""

from collections.abc import Sequence
from typing import NoReturn

from bot.data.sql import other_days, zones
from bot.data.sql.driver import Driver, ServerDriver, Target
from bot.data.sql.gate import QueryRefused
from bot.data.sql.lookup import Lookup, NamedTable, TableColumn
from bot.data.sql.statement import Statement, fold
from bot.data.sql.terms import named_terms, terms
from bot.data.sql.times import WORDS, Times, converts, counts_servers_days, follow_names, is_shift, uses_today

_WITHOUT_ZONE = {"postgres": "timestamp without time zone", "mysql": "datetime"}
_WITH_ZONE = {"postgres": "timestamp with time zone", "mysql": "timestamp"}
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


def settle(statement: Statement, lookup: Lookup, connection: Driver, target: Target, calls_stored_code: bool) -> str:
    """Returns the zone of the times that will come as they are stored, if that is not the team's."""
    team = target["timezone"]
    other_days.remark_on_numbers(statement, team, connection.remarks)
    if "timezone" in target["options"] or statement.word(0) == "show":  # the owner has chosen the session's zone
        return ""
    reached = lookup.reached(statement)
    if not _concerns_time(statement, reached):
        return ""
    session = zones.session_offset(connection, target["engine"], team)
    if session is None:
        return ""
    gap = zones.seconds(zones.offset(team)) - zones.seconds(session)
    local_is_teams = target["engine"] == "sqlite" and zones.is_sqlites_local(connection, team)
    times = _times_in(statement, lookup, gap, local_is_teams)
    other_days.remark_on_texts(statement, reached, team, connection.remarks)
    for view in reached:
        if _may_hold_servers_days(view, statement, lookup, gap):
            connection.remarks["sql_view_days"] = f"{view.name} (UTC{session})"
    if isinstance(connection, ServerDriver) and not calls_stored_code and not _needs_servers_zone(times, reached):
        if not connection.set_zone(team):
            _refuse_other_season(statement, team)
        return f"UTC{session}" if times.without_zone and statement.has_star else ""

    follow_names(times)
    for term in terms(statement):
        if counts_servers_days(times, term):
            _refuse(statement, term, team, session)
    for view in reached:
        if view.body:
            times_of_view = _times_in(view.body, lookup, gap, local_is_teams)
            suspect = _servers_days_in(times_of_view, _readers_of(view, statement, lookup))
            if suspect:
                _refuse(view.body, suspect, team, session, view.name)
    if converts(times, range(len(statement.tokens))) or (statement.dialect == "sqlite" and not times.without_zone):
        return ""
    return f"UTC{session}"


def _times_in(statement: Statement, lookup: Lookup, gap: int, local_is_teams: bool) -> Times:
    tables = lookup.tables(statement)
    with_zone = {fold(column.name) for table in tables for column in table.columns if _has_zone(table, column)}
    dates = {fold(column.name) for table in tables for column in table.columns if column.kind == "date"}
    return Times(statement, _columns_without_zone(tables), with_zone, gap, local_is_teams, dates)


def _may_hold_servers_days(view: NamedTable, statement: Statement, lookup: Lookup, gap: int) -> bool:
    """A definition may be hidden from the account. A materialized view has the days of whoever refreshed it."""
    if view.definition == "":
        return True
    if not view.is_materialized or not view.body:
        return False
    times = _times_in(view.body, lookup, gap, local_is_teams=False)
    return bool(_servers_days_in(times, _readers_of(view, statement, lookup)))


def _readers_of(view: NamedTable, statement: Statement, lookup: Lookup) -> list[Statement]:
    return [statement, *(table.body for table in lookup.reached(statement) if table.body and table is not view)]


def _servers_days_in(times: Times, readers: list[Statement]) -> Sequence[int]:
    """The term, if any, by which a view chooses rows by the server's today or gives its readers the server's days."""
    body = times.statement
    if converts(times, range(len(body.tokens))):  # its author has seen to the zone
        return ()
    takes_all = any(reader.has_star for reader in readers)
    read = {fold(name) for reader in readers for name in reader.names}
    named = list(named_terms(body))
    suspects: list[Sequence[int]] = [term for name, term in named if takes_all or name in read]
    for term in terms(body):
        if uses_today(body, term) and not any(term[0] in each.term for each in named):
            suspects.append(term)
    return next((suspect for suspect in suspects if counts_servers_days(times, suspect)), ())


def _refuse(statement: Statement, term: Sequence[int], team: str, session: str, view: str = "") -> NoReturn:
    excerpt = statement.sql[statement.at(term[0]).start : statement.at(term[-1]).end][:120]
    sentences = [f"`{excerpt}` would count days at UTC{session}, but the team's are in {team}."]
    if view:
        sentences.append(f"It is in the view {view}, so query that view's tables instead.")
    sentences.append(_REWRITES[statement.dialect].format(zone=team, offset=zones.offset(team)))
    if statement.dialect != "sqlite":
        sentences.append(
            "That takes columns without a zone to hold the server's time. If they hold the team's, the owner "
            f"should add ?timezone={team} to the database's URL instead."
        )
    raise QueryRefused(" ".join(sentences))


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
    if words & WORDS:
        return True
    if any(table.definition is not None for table in reached):
        return True
    columns = [column for table in reached for column in table.columns]
    return any("time" in column.kind or column.stamped_in_utc or column.holds_bare_times for column in columns)


def _has_zone(table: NamedTable, column: TableColumn) -> bool:
    return column.kind == _WITH_ZONE.get(table.dialect)


def _columns_without_zone(tables: list[NamedTable]) -> set[str]:
    return {
        fold(column.name)
        for table in tables
        for column in table.columns
        if column.stamped_in_utc or column.kind == _WITHOUT_ZONE.get(table.dialect)
    }


def _needs_servers_zone(times: Times, reached: list[NamedTable]) -> bool:
    """Whether it reads a column without a zone, or shifts times itself and so counts on the server's zone."""
    if any(table.definition == "" for table in reached):  # a view that may do either
        return True
    in_sys = [table for table in reached if table.dialect == "mysql" and table.schema == "sys"]
    if _columns_without_zone(in_sys):  # such a view works out ages from now() and InnoDB's own clock
        return True
    without_zone = _columns_without_zone(reached)
    for statement in [times.statement, *(table.body for table in reached if table.body)]:
        for index, token in enumerate(statement.tokens):
            if statement.is_column(index) and fold(token.name) in without_zone:
                return True
            if token.word == "convert_tz" or is_shift(statement, index, times.gap):
                return True
    return False
