"""Uploaded values filter a server's table, and stay data on every engine."""

import sqlite3
from contextlib import nullcontext

import duckdb
import pytest

from bot.agent.tools import Context, Person, ToolError
from tests.databases import mariadb, opened, postgresql

BIG = 9_007_199_254_740_993  # as a float, it equals the number before it
TRICKY = ["o'hara", "back\\", "') or 1=1 -- ", "\\') or 1=1 -- ", "两\n行", "$$", "%s", "007"]


@pytest.fixture
def context(tmp_path):
    with duckdb.connect(tmp_path / "uploads.duckdb") as db:
        db.execute(f"create table vip as from range(2, 6002, 2) t(id) union all values ({BIG}), (null)")
        db.execute("create table names as select unnest(?) as name", [TRICKY])
        db.execute("create table uuids as select uuid() as id from range(3000)")
    return Context(Person(1, "analyst"), "1", uploads=tmp_path)


@pytest.mark.parametrize("start", [postgresql, mariadb, nullcontext])
async def test_values_filter_exactly_and_are_never_sql(start, context, tmp_path):
    rows = f"(1, 'x'), (2, 'o''hara'), (4, '7'), (6000, '007'), ({BIG - 1}, '$$'), ({BIG}, 'y')"
    script = f"create table users (id bigint, name varchar(40)); insert into users values {rows};"
    with start() as server:
        if server:
            server.run(script)
        else:
            sqlite3.connect(tmp_path / "a.db").executescript(script).connection.close()
        url = server.url() if server else f"sqlite:///{tmp_path}/a.db"
        async with opened(DATABASE_URL=url, DATABASE_ALLOW_ADMIN="true") as databases:

            async def ids(where):
                found = await databases.query(f"select id from users where {where} order by id", "main", context)
                return [int(value) for (value,) in found.rows]

            assert await ids("id in (select id from uploads.vip)") == [2, 4, 6000, BIG]
            assert await ids("id NOT IN ( SELECT id FROM uploads.vip )") == [1, BIG - 1]
            assert await ids("id + 0 in (select id from uploads.vip where id in (2, 4) and ')' != '')") == [2, 4]
            assert await ids("name in (select name from uploads.names)") == [2, 6000, BIG - 1]
            assert await ids("name in (select id from uploads.uuids) or id in (select 1 from uploads.vip)") == [1]
            inert = "in (select name from uploads.names)"
            assert await ids(f"name = '{inert}' /* {inert} */ -- {inert}\n") == []


@pytest.mark.parametrize(
    ("subquery", "cause"),
    [
        ("select id, id + 1 from uploads.vip", "one column"),
        ("select id from uploads.vip where id < 0", "1 to 20,000"),
        ("select a.id || '-' || b.id from uploads.vip a, vip b where b.id < 20", "1 to 20,000"),
        ("select id from uploads.absent", "absent"),
    ],
)
async def test_what_cannot_filter_is_refused(context, tmp_path, subquery, cause):
    sqlite3.connect(tmp_path / "a.db").execute("create table t(n)").connection.close()
    async with opened(DATABASE_URL=f"sqlite:///{tmp_path}/a.db") as databases:
        with pytest.raises(ToolError, match=cause):
            await databases.query(f"select * from t where n in ({subquery})", "main", context)
