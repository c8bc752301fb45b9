"""The SQL engines. Each has a driver in this package, and a reader of its catalogue in catalog/, under its name."""

from typing import NamedTuple


class Engine(NamedTuple):
    title: str
    lexer: str  # one of the gate's
    schemes: tuple[str, ...] = ()  # of a server's URL
    reads: tuple[str, ...] = ()  # patterns for how a read may start, besides those that all engines share


ENGINES = {
    "sqlite": Engine("SQLite", "sqlite"),
    "postgres": Engine("PostgreSQL", "postgres", ("postgres", "postgresql")),
    "mysql": Engine(
        "MySQL", "mysql", ("mysql", "mariadb"), ("describe", "desc", r"analyze (format = \w+ )?(\( )*(select|with)")
    ),
    "duck": Engine("DuckDB", "postgres", (), ("describe", "desc", "from", "summarize", "pivot", "unpivot")),
}
