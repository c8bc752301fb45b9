"""The SQL engines. Each has a driver in this package, and a reader of its catalogue in catalog/, under its name."""

from typing import NamedTuple


class Engine(NamedTuple):
    title: str
    lexer: str  # one of the gate's. Redis has none: it takes commands, not SQL
    schemes: tuple[str, ...] = ()  # of a server's URL
    reads: tuple[str, ...] = ()  # patterns for how a read may start, besides those that all engines share
    clock: str = ""  # SQL for the session's local time at a Unix time, if its zone may not be the team's
    convert: str = ""  # how to reach the team's local time


ENGINES = {
    "sqlite": Engine(
        "SQLite",
        "sqlite",
        clock="datetime({}, 'unixepoch')",
        convert="date('now', '{offset}'), and likewise for columns that are stored in UTC",
    ),
    "postgres": Engine(
        "PostgreSQL",
        "postgres",
        schemes=("postgres", "postgresql"),
        clock="to_timestamp({})::timestamp",
        convert="x AT TIME ZONE '{zone}' for now() and timestamptz columns",
    ),
    "mysql": Engine(
        "MySQL",
        "mysql",
        schemes=("mysql", "mariadb"),
        reads=("describe", "desc", r"analyze (format = \w+ )?(\( )*(select|with)"),
        clock="from_unixtime({})",
        convert="convert_tz(x, @@time_zone, '{offset}') for now() and TIMESTAMP columns, but not DATETIME ones",
    ),
    "duck": Engine("DuckDB", "postgres", reads=("describe", "desc", "from", "summarize", "pivot", "unpivot")),
    "redis": Engine("Redis", "", schemes=("redis", "rediss")),
}
