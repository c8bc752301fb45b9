import gzip

import duckdb
import pytest

from bot.data.copies.child import store
from bot.data.sql.driver import Number
from bot.data.sql.sheets import spool


def copied(tmp_path, rows):
    spool(iter(rows), plain := tmp_path / "plain")
    (tmp_path / "rows").write_bytes(gzip.compress(plain.read_bytes()))
    definition = store(str(tmp_path / "rows"), str(tmp_path / "uploads.duckdb"), "staged")
    with duckdb.connect(tmp_path / "uploads.duckdb") as db:
        db.execute("set TimeZone = 'UTC'")
        return definition, db.execute("select columns(*)::varchar from staged").fetchall()


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("BIGINT", [Number("9007199254740993"), None]),
        ("DECIMAL(38,0)", [Number("18446744073709551615")]),
        ("DECIMAL(38,4)", [Number("2388.0000"), Number("-0.0001")]),
        ("DECIMAL(38,12)", [Number("33333.333333333333")]),
        ("DOUBLE", [Number("1e+300"), Number("0.30000000000000004")]),
        ("VARCHAR", ["007", "1.10", "", None, 'a"\n\\两']),
        ("VARCHAR", ["2026-03-14", "0000-00-00"]),
        ("VARCHAR", []),
        ("DATE", ["2026-03-14"]),
        ("TIMESTAMP", ["2026-03-14 09:00:00.5"]),
        ("TIMESTAMPTZ", ["2026-03-14 09:00:00+00"]),
        ("BOOLEAN", ["true", "false"]),
    ],
)
def test_a_copy_keeps_each_value_and_its_type(tmp_path, kind, cells):
    assert copied(tmp_path, [["v"], *([cell] for cell in cells)]) == (f"staged (v {kind})", [(cell,) for cell in cells])


def test_names_become_plain_and_distinct(tmp_path):
    definition, _ = copied(tmp_path, [["id", "ID", 'sum("x")', "?"], list("abcd")])
    assert definition == "staged (id VARCHAR, id_2 VARCHAR, sum_x VARCHAR, column_4 VARCHAR)"
