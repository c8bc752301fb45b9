"""DuckDB, for a chat's uploads: one read-only file, and no way out of it."""

from collections.abc import Generator
from typing import Any

import duckdb

from bot.data.sql import gate
from bot.data.sql.driver import Driver, Moment, Number, Row, Target

NUMBERS = ("int", "integer", "float", "double", "decimal")
MOMENTS = ("date", "timestamp")


class Connection(Driver):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        options = target["options"]
        seconds = target["seconds"]
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "512MB",
            "threads": 2,
            "temp_directory": "",
        }
        self.db = duckdb.connect(options["path"], read_only=True, config=config)
        self.db.execute("set TimeZone = ?", [options["timezone"]])
        self.db.execute(
            f"set max_execution_time = {int(seconds * 1000) + 1}; set python_enable_replacements = false;"
            "set enable_external_access = false; set lock_configuration = true"
        )

    def check(self, sql: str) -> None:
        gate.check(sql, "duck")

    def read(self, sql: str, limit: int) -> Generator[Row]:
        self.check(sql)
        if len(self.db.extract_statements(sql)) != 1:
            raise gate.QueryRefused("send one statement at a time.")
        data = sql.encode()  # it becomes a subquery below, so it must lose its semicolon
        end = next((start for start, _ in duckdb.tokenize(sql) if data[start : start + 1] == b";"), None)
        result = self.db.sql(data[:end].decode())
        yield list(result.columns)
        # Python's types cannot hold every value, so the engine turns each one into text.
        kinds = [kind.id for kind in result.types]
        texts = [f"#{n}" if kind == "blob" else f"#{n}::varchar" for n, kind in enumerate(kinds, 1)]
        forms = list(map(_form, kinds))
        for row in result.project(", ".join(texts)).limit(limit).iter_rows():
            yield [form(value) if form and value else value for value, form in zip(row, forms, strict=True)]

    def fetch(self, sql: str, *values: str) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def close(self) -> None:
        self.db.close()


def _form(kind: str) -> type[str] | None:
    if kind.endswith(NUMBERS):
        return Number
    if kind.startswith(MOMENTS):
        return Moment
    return None
