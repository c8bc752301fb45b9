"""The SQL engines. Each has a driver in this package, and a reader of its catalogue in catalog/, under its name."""

from typing import NamedTuple


class Engine(NamedTuple):
    title: str
    schemes: tuple[str, ...] = ()  # of a server's URL
    lexer: str = ""  # the gate's. SQLite has none: its authorizer does that job
    reads: tuple[str, ...] = ()  # patterns for how a read may start, besides those that all engines share


ENGINES = {
    "sqlite": Engine("SQLite"),
    "postgres": Engine("PostgreSQL", ("postgres", "postgresql"), "postgres"),
    "mysql": Engine(
        "MySQL", ("mysql", "mariadb"), "mysql", ("describe", "desc", r"analyze (format = \w+ )?(\( )*(select|with)")
    ),
    "duck": Engine("DuckDB", (), "postgres", ("describe", "desc", "from", "summarize", "pivot", "unpivot")),
}
