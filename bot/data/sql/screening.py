"""All that is checked and changed in a statement before it runs, in order."""

from collections.abc import Collection
from dataclasses import dataclass

from bot.data.sql import days, neighbours, other_days
from bot.data.sql.driver import Driver, ServerDriver, Target
from bot.data.sql.hiding.documents import with_masked_documents
from bot.data.sql.hiding.functions import refuse_readers
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.hiding.rewrite import without_hidden
from bot.data.sql.hiding.secrecy import Secrecy
from bot.data.sql.hiding.uploaded import hide_uploaded_credentials
from bot.data.sql.lookup import Lookup
from bot.data.sql.routines import Routine, check_mysql, check_postgres, is_listed
from bot.data.sql.statement import Statement


@dataclass(frozen=True)
class Screened:
    sql: str
    aliases: Collection[str] = ()  # the names that the statement gives its own columns
    tables: Collection[str] = ()  # and views, that it names
    stored_zone: str = ""  # the zone of the times in its result, if that is not the team's


def screen(sql: str, connection: Driver, target: Target) -> Screened:
    """Raises QueryRefused. What the person should know of the result goes into the connection's remarks."""
    engine = target["engine"]
    if engine == "redis":
        return Screened(sql)
    connection.check(sql)
    statement = Statement(sql, "postgres" if engine == "duck" else engine)
    rules = HidingRules(target["hide"], target["show"])
    tables = {place.name for place in statement.places}
    if engine == "duck":
        hide_uploaded_credentials(statement, connection, rules)
        other_days.remark_on_numbers(statement, target["timezone"], connection.remarks)
        return Screened(with_masked_documents(sql, engine, rules, connection.remarks), statement.aliases, tables)

    if target["schemas"]:
        neighbours.refuse_neighbours(statement, target["schemas"], connection.fetch)
    lookup = Lookup(engine, connection.fetch_whole)
    if isinstance(connection, ServerDriver):
        connection.tables.update(tables)
        connection.tables.update(table.name for table in lookup.reached(statement))
    called = _checked_routines(statement, lookup, connection)

    secrecy = Secrecy(lookup, rules, target["held"])
    refuse_readers([routine for routine in called if not is_listed(routine, target["functions"])], secrecy)
    rewritten = without_hidden(statement, secrecy)
    if rewritten.left_out:
        connection.remarks["sql_hidden"] = ", ".join(rewritten.left_out)
    if rewritten.masked:
        connection.remarks["sql_masked_values"] = ", ".join(rewritten.masked)
    stored_zone = days.settle(statement, lookup, connection, target, calls_stored_code=bool(called))
    masked = with_masked_documents(rewritten.sql, engine, rules, connection.remarks)
    return Screened(masked, statement.aliases, tables, stored_zone)


def _checked_routines(statement: Statement, lookup: Lookup, connection: Driver) -> list[Routine]:
    listed = connection.target["functions"]
    if statement.dialect == "postgres":
        return check_postgres(statement, lookup, listed, connection.has_effects)
    if statement.dialect == "mysql":
        return check_mysql(statement, lookup, listed)
    return []
