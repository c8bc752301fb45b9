"""Runs in the confined child: makes a table of a query's spooled rows."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

import duckdb

from bot.data.sql.driver import quoted
from bot.data.sql.sheets import text_of
from bot.data.uploads.columns import number_type
from bot.data.uploads.names import identifier, unique

COMMENT = "made by copy_query"
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,6})?"
_FORMS = {"BOOLEAN": "true|false", "DATE": r"\d{4}-\d\d-\d\d", "TIMESTAMP": _TIME, "TIMESTAMPTZ": _TIME + r"[-+][\d:]+"}


def store(source: str, database: str, table: str) -> str:
    """Returns the table's definition."""
    with gzip.open(source) as file:
        header, *rows = map(json.loads, file)
    names = unique(identifier(name) or f"column_{index}" for index, name in enumerate(header, 1))
    staged = Path(source).with_name("rows.json")
    with staged.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps({"cells": list(map(text_of, row))}, ensure_ascii=False) + "\n" for row in rows)
    with duckdb.connect(database, config={"threads": 1, "autoinstall_known_extensions": False}) as db:
        if db.execute("from duckdb_tables() where table_name = ? and comment != ?", [table, COMMENT]).fetchone():
            raise ValueError(f"{table} is a table that the person uploaded. Choose another name.")
        read = "from read_json(?, columns = {cells: 'varchar[]'}, maximum_object_size = 64000000)"
        db.execute(f"create temp table staged as {read}", [str(staged)])
        casts = []
        definitions = []
        for index, name in enumerate(names):
            kind = _type([row[index] for row in rows if row[index] is not None])
            cell = f"cells[{index + 1}]"
            misfit = db.execute(f"from staged where {cell} notnull and try_cast({cell} as {kind}) isnull").fetchone()
            if misfit:  # such as MySQL's 0000-00-00
                kind = "VARCHAR"
            casts.append(f"{cell}::{kind} as {quoted(name)}")
            definitions.append(f"{name} {kind}")
        db.execute(f"create or replace table main.{quoted(table)} as select {', '.join(casts)} from temp.staged")
        db.execute(f"comment on table {quoted(Path(database).stem)}.{quoted(table)} is '{COMMENT}'")
    return f"{table} ({', '.join(definitions)})"


def _type(cells: list[Any]) -> str:
    if not cells:
        return "VARCHAR"
    texts = [text_of(cell) or "" for cell in cells]
    are_numbers = all(isinstance(cell, list) for cell in cells)  # that is how the spool marks one
    if are_numbers and all(re.fullmatch(r"[-\d.]+", text) for text in texts):
        return number_type(texts) or "VARCHAR"
    if are_numbers:
        return "DOUBLE"
    for kind, form in _FORMS.items():
        if all(re.fullmatch(form, text) for text in texts):
            return kind
    return "VARCHAR"
