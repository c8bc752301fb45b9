"""The catalogue's functions that run in a child. Each engine's own part is the module of its name.

Such a module has `describe(connection)`. Where they apply it also has the statements COUNT, which counts the tables;
STAMP, whose result changes with any definition; and COMMON, which gives the values that a table's statistics know."""

import importlib
import time
from types import ModuleType
from typing import Any

from bot.data.sql import zones
from bot.data.sql.catalog.relations import Relation, bare
from bot.data.sql.catalog.sampling import Sampler
from bot.data.sql.catalog.shards import folded
from bot.data.sql.catalog.values import lines_of
from bot.data.sql.driver import Driver, Target
from bot.data.sql.hiding.patterns import looks_personal
from bot.data.sql.hiding.samples import hidden_columns, unsampled_columns
from bot.data.sql.worker import guarded
from bot.masking import is_credential_name

START_SECONDS = 1.5  # no further table is sampled after this long
SAMPLE_SECONDS = 5


def tables(target: Target, known: str = "", at_most: int = 0) -> dict[str, Any] | None:
    """Nothing if the schema still has the `known` stamp, or has more tables than `at_most`."""
    engine = _engine(target)
    with guarded(target) as connection:
        if at_most and int(connection.fetch(engine.COUNT)[0][0]) > at_most:
            return None
        stamp = _stamp(engine, connection)
        if known and stamp == known:
            return None
        schema = engine.describe(connection)
        advice = zones.advice(connection, target["engine"], target["timezone"])
    for table in schema.tables:
        if hidden := hidden_columns(target, bare(table.name), table.columns):
            table.notes.append(f"hidden, never to be queried: {', '.join(hidden)}")
    return {
        "stamp": stamp,
        "dialect": f"{schema.dialect}. {advice}".strip(),
        "tables": [vars(table) for table in folded(schema.tables)],
    }


def samples(target: Target, wanted: list[dict[str, Any]]) -> dict[str, str]:
    """The lines about each table's values, for as many as there is time for."""
    engine = _engine(target)
    found = {}
    last_start = time.monotonic() + START_SECONDS
    with guarded(target | {"seconds": SAMPLE_SECONDS}) as connection:
        for fields in wanted:
            table = Relation(**fields)
            unsampled = unsampled_columns(target, connection, bare(table.name), table.columns)
            columns = [name for name in table.columns if name not in unsampled and not _looks_private(name)]
            common = connection.fetch(engine.COMMON, table.sample) if hasattr(engine, "COMMON") else []
            found[table.name] = lines_of(Sampler(connection, target["engine"], table), columns, common)
            if time.monotonic() > last_start:
                break
    return found


def _looks_private(column: str) -> bool:
    """A query may be allowed to read such a column, but nobody asked for a sample of it."""
    return looks_personal(column) or is_credential_name(column)


def _stamp(engine: ModuleType, connection: Driver) -> str:
    if not hasattr(engine, "STAMP"):
        return ""
    return " ".join(str(cell) for row in connection.fetch(engine.STAMP) for cell in row)


def _engine(target: Target) -> ModuleType:
    return importlib.import_module(f"bot.data.sql.catalog.{target['engine']}")
