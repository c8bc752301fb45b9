"""The catalogue's functions that run in a child. Each engine's own part is the module of its name."""

import importlib
import time
from types import ModuleType
from typing import Any

from bot.data.sql import zones
from bot.data.sql.catalog.relations import bare, folded
from bot.data.sql.catalog.values import values
from bot.data.sql.driver import Driver
from bot.data.sql.hiding.patterns import Patterns
from bot.data.sql.worker import Target, guarded

SAMPLE_SECONDS = 2


def tables(target: Target, known: str = "", at_most: int = 0) -> dict[str, Any] | None:
    """Nothing if the schema still has the `known` stamp, or has more tables than `at_most`."""
    engine, patterns = _engine(target), Patterns(target["hide"])
    with guarded(target) as connection:
        if at_most and int(connection.fetch(engine.COUNT)[0][0]) > at_most:
            return None
        rows = connection.fetch(engine.STAMP) if hasattr(engine, "STAMP") else []
        stamp = " ".join(str(cell) for row in rows for cell in row)
        if known and stamp == known:
            return None
        dialect, found = engine.describe(connection)
        advice = zones.advice(connection, target["engine"], target["timezone"])
    for table in found if target["hide"] else ():
        if hidden := [column for column in table.columns if patterns.hides([bare(table.name)], [column])]:
            table.notes.append(f"hidden, never to be queried: {', '.join(hidden)}")
    return {
        "stamp": stamp,
        "dialect": f"{dialect}. {advice}".strip(),
        "tables": [vars(table) for table in folded(found)],
    }


def samples(target: Target, wanted: dict[str, dict[str, str]]) -> dict[str, str]:
    """A line of values for each table, given its columns' types, for as many as there is time for."""
    engine, found = _engine(target), {}
    mark = "`" if target["engine"] in ("mysql", "sqlite") else '"'
    deadline = time.monotonic() + SAMPLE_SECONDS / 2
    with guarded(target | {"seconds": SAMPLE_SECONDS * 2}) as connection:
        for table, types in wanted.items():
            hidden = _hidden(target, connection, bare(table)) if target["hide"] else ()
            common = connection.fetch(engine.COMMON, table) if hasattr(engine, "COMMON") else ()
            found[table] = values(connection, table, {c: types[c] for c in types if c not in hidden}, mark, common)
            if time.monotonic() > deadline:
                break
    return found


def _hidden(target: Target, connection: Driver, table: str) -> set[str]:
    from bot.data.sql.hiding.relations import Relations

    relations = Relations(target["engine"], connection.fetch, Patterns(target["hide"]))
    relations.load([table])
    return relations.hidden(table)


def _engine(target: Target) -> ModuleType:
    return importlib.import_module(f"bot.data.sql.catalog.{target['engine']}")
