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
        convert="Write date('now', '{offset}'), and likewise for epoch times and for columns that are stored in UTC",
    ),
    "postgres": Engine(
        "PostgreSQL",
        "postgres",
        schemes=("postgres", "postgresql"),
        clock="to_timestamp({})::timestamp",
        convert="The bot runs a query in the team's zone, unless it names a timestamp column without a zone: then "
        "write each time that you cut into days or compare with a date as (x::timestamptz AT TIME ZONE '{zone}')",
    ),
    "mysql": Engine(
        "MySQL",
        "mysql",
        schemes=("mysql", "mariadb"),
        reads=("describe", "desc", r"analyze (format = \w+ )?(\( )*(select|with)"),
        clock="from_unixtime({})",
        convert="The bot runs a query in the team's zone, unless it names a DATETIME column: then write each time "
        "that you cut into days or compare with a date as convert_tz(x, @@time_zone, '{offset}')",
    ),
    "duck": Engine("DuckDB", "postgres", reads=("describe", "desc", "from", "summarize", "pivot", "unpivot")),
    "redis": Engine("Redis", "", schemes=("redis", "rediss")),
}
