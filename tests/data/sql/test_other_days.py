"""Which arithmetic on a Unix time gives UTC's days."""

import sqlite3
from dataclasses import replace

import duckdb
import pytest

from bot.data.sql.other_days import remark_on_numbers
from bot.data.sql.statement import Statement
from tests.databases import OWNER, opened


def remarks_on(expression, team="Asia/Shanghai"):
    remarks = {}
    remark_on_numbers(Statement(f"select {expression}, count(*) from t group by 1", "postgres"), team, remarks)
    return remarks


@pytest.mark.parametrize(
    "expression",
    [
        "ts div 86400",
        "ts/(24*3600)",
        "ts/3600/24",
        "ts/(60*60*24)",
        "ts/60/60/24",
        "ts/86400000",
        "ts/86400000000",
        "ts/8.64e7",
        "ts/1000/(24*(60*60))",
        "floor(floor(t.ts / 3600.0) / 24)",
        "(ts div 3600) div 24",
        "ts / 3600 % 24",
        "ts / (7 * 86400)",
        "ts - ts % (24*3600)",
        "ts mod (24*3600)",
        "ts - mod(ts, 24*3600)",
        "div(div(ts, 3600), 24)",
        "ts / 3600::bigint / 24",
        "ts / cast(86400 as numeric(10, 2))",
        "cast(body->>'ts' as bigint) / 86400",
        "(ts - 3600) / 86400",
        "(ts - 28800) / 86400",
        "(ts - 8*3600) / 86400",
        "ts / 86400 * 86400 + 28800",
        "case when a - b > 0 then ts / 3600 / 24 end",
    ],
)
def test_utc_days_are_remarked_on_however_the_day_is_written(expression):
    assert remarks_on(expression) == {"sql_epoch_days": "+28800"}
    assert remarks_on(expression, "UTC") == {}


@pytest.mark.parametrize(
    "expression",
    [
        "(ts + 28800) / 3600 / 24",
        "(28800 + ts) / (24*3600)",
        "(ts + 8*60*60) / 86400",
        "(ts + (8*3600*1000)) / 86400000",
        "(ts / 3600 + 8) / 24",
        "ts - mod(ts + 28800, 86400)",
        "extract(epoch from at at time zone 'Asia/Shanghai') / 86400",
        "(ended - began) / 1000 / 86400",
        "(1777654800 - ts) / 3600 / 24",
        "extract(epoch from age(at)) / (24*3600)",
        "ts / 3600 * 3600",
        "(ts - ts % 3600) / 3600",
        "ts / 3600, n / 24",
        "ts > 1777654800 - 7*24*3600",
        "sum(n) / sum(case when ts > 1777654800 - 86400 then 1 end)",
        "size / 1024 / 1024 / 0",
    ],
)
def test_the_teams_days_lengths_of_time_and_other_sums_are_not(expression):
    assert remarks_on(expression) == {}


def test_west_of_greenwich_the_shift_is_subtracted():
    assert remarks_on("(ts - 5*60*60) / 86400", "America/Lima") == {}
    assert remarks_on("(ts + 18000) / 86400", "America/Lima") == {"sql_epoch_days": "-18000"}


async def test_a_query_of_uploads_gets_the_remark_too(tmp_path):
    sqlite3.connect(tmp_path / "shop.db").close()
    duckdb.connect(tmp_path / "uploads.duckdb").close()
    async with opened(DATABASE_URL=tmp_path / "shop.db", TIMEZONE="Asia/Shanghai") as databases:
        context = replace(OWNER, uploads=tmp_path)
        result = await databases.query_db(context, "select 1777654800 // 3600 // 24", "uploads")
    assert "UTC's days" in result.notice
