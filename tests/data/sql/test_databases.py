import asyncio
import dataclasses
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date

import duckdb
import pytest

from bot.agent.tools import Context, Person, ToolError
from bot.data.sql import demo, sqlite
from bot.data.sql.driver import FileChanged
from bot.settings import SetupError
from tests.databases import OWNER, launched, opened, target_of


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a?#.db")) as db:
        db.executescript(
            "create table t(a int -- in fen\n); insert into t values (1); create view v as select a from t;"
            "create virtual table f using fts5(body); insert into f values ('disk full')"
        )
    return path


async def test_sqlite_values_are_exact(path):
    async with opened(DATABASE_URL=path) as databases:
        sql = "select 9007199254740993 a, 0.1 a, null n, '' e, 'NULL' w, 'x|y' p, x'0001' b, cast(x'ff' as text) u"
        assert (await databases.query_db(OWNER, sql)).text.splitlines() == [
            "a | a | n | e | w | p | b | u",
            '9007199254740993 | 0.1 | NULL | "" | "NULL" | "x|y" | <2 bytes, crc 36de2269> | �',
            "(1 row)",
        ]
        assert (await databases.query("select * from f('disk'), json_each('[1]')", None, OWNER)).rows
        schema = await databases.get_schema(OWNER)
        assert "in fen" in schema and "v /* view */ (a INT)" in schema and "f_idx" not in schema


async def test_sqlite_refuses_every_change(path):
    before = path.read_bytes()
    changes = ["delete from t", "pragma query_only = off", "create temp table x(a)", f"vacuum into '{path}2'", "begin"]
    async with opened(DATABASE_URL=path) as databases:
        for sql in [*changes, "attach ':memory:' as m", "insert into f values ('x') returning *"]:
            with pytest.raises(ToolError, match="read-only"):
                await databases.query_db(OWNER, sql)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


async def test_a_wal_file_is_read_with_and_without_its_writer(path):
    async with opened(DATABASE_URL=path) as databases:

        async def total():
            return (await databases.query("select sum(a) from t", None, OWNER)).rows

        with closing(sqlite3.connect(path)) as writer:
            writer.executescript("pragma journal_mode = wal; insert into t values (2); begin; insert into t values (4)")
            assert await total() == [["3"]]
            path.with_name(path.name + "-shm").unlink()  # as in a copy of the folder
            assert await total() == [["3"]]
        assert await total() == [["3"]]
    assert list(path.parent.iterdir()) == [path]


async def test_a_query_that_never_ends_times_out(path):
    async with opened(DATABASE_URL=path, TOOL_TIMEOUT=0.2) as databases:
        with pytest.raises(ToolError, match="timed out"):
            await databases.query_db(OWNER, "with n as (select 1 union all select * from n) select count(*) from n")


async def test_an_analyst_reads_only_their_databases(path):
    analyst = Context(Person(2, "analyst", databases=("sales",)))
    async with opened(DATABASE_URL=path, DATABASE_URL_SALES=path) as databases:
        assert databases.names(analyst) == {"sales": "SQLite"}
        assert (await databases.query("select a from t", None, analyst)).rows == [["1"]]
        with pytest.raises(ToolError, match=r"Available: sales\.$"):
            await databases.get_schema(analyst, "MAIN")
        assert databases.needs_host({}) and not databases.needs_host({"database": "uploads"})


async def test_uploads_are_read_only_and_closed_in(path):
    with duckdb.connect(path.parent / "uploads.duckdb") as db:
        db.execute("create table sales as select 1.50 as price, 'ab'::blob as raw, 'infinity'::date as \"due by\"")
    context = Context(OWNER.person, uploads=path.parent)
    async with opened(DATABASE_URL=path) as databases:
        assert (await databases.query("from sales; --", "uploads", context)).rows == [
            ["1.50", "<2 bytes, crc 9e83486d>", "infinity"]
        ]
        assert '"due by" DATE' in await databases.get_schema(context, "uploads")
        for sql in (
            "drop table sales",
            "from read_text('/proc/self/status')",
            "with a as (select 1) delete from sales",
        ):
            with pytest.raises(ToolError, match=r"read-only|disabled by configuration"):
                await databases.query(sql, "uploads", context)
        with pytest.raises(ToolError, match="no database named uploads"):
            await databases.query("from sales", "uploads", OWNER)


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("DATABASE_URL", "oracle://u:hunter2@db/app"),
        ("DATABASE_URL", "host=db password=hunter2"),
        ("DATABASE_URL", "mysql://u:hunter2@db:port/app"),
        ("DATABASE_URL", "mysql://u:hunter2@db/app?sslmode=verify"),
        ("DATABASE_URL_UPLOADS", "mysql://u:hunter2@db/app"),
    ],
)
async def test_a_bad_url_is_named_without_its_password(name, url):
    with pytest.raises(SetupError, match=name) as caught:
        async with opened(**{name: url}):
            pass
    assert "hunter2" not in str(caught.value)


async def test_the_demo_is_made_on_first_use_and_refunds_change_its_winner(tmp_path):
    top = "select name_en from orders join games g on g.id = game_id where {} group by 1 order by sum(amount) desc"
    async with opened(POCKETOPS_HOME=tmp_path) as databases:
        assert await databases.start() == [] and not list(tmp_path.iterdir()) and not databases.needs_host({})
        for condition, game in (("true", "Dragonflame"), ("status = 'paid'", "Starsea Voyage")):
            assert (await databases.query(top.format(condition), None, OWNER)).rows[0] == [game]


def test_the_demo_moves_on_each_day_and_keeps_its_past(tmp_path):
    def orders(day):
        demo.ensure(tmp_path / "demo.db", date(2027, 3, day))
        with closing(sqlite3.connect(tmp_path / "demo.db")) as db:
            return db.execute("select * from orders where created_at > '2027-02'").fetchall()

    first, second = orders(1), orders(2)
    assert second[: len(first)] == first and {row[-1][:10] for row in second[len(first) :]} == {"2027-03-02"}


def test_the_bot_imports_no_driver():
    code = "import sys, bot.data.sql.exports; print({'psycopg', 'pymysql', 'duckdb', 'xlsxwriter'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_a_file_that_was_replaced_after_its_child_was_confined_is_read_all_the_same(tmp_path, monkeypatch):
    async with launched(POCKETOPS_HOME=tmp_path) as (databases, launcher):
        call = launcher.call

        async def confined_to_the_old_file(*arguments, sandbox, **options):
            monkeypatch.setattr(launcher, "call", call)
            return await call(*arguments, sandbox=dataclasses.replace(sandbox, read=[]), **options)

        monkeypatch.setattr(launcher, "call", confined_to_the_old_file)
        assert (await databases.query("select count(*) from games", None, OWNER)).rows == [["5"]]


async def test_one_chats_slow_queries_leave_a_slot_for_another(tmp_path):
    endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n"
    async with opened(POCKETOPS_HOME=tmp_path, TOOL_TIMEOUT=60) as databases:
        slow = [asyncio.create_task(databases.query(endless, None, Context(OWNER.person, "a"))) for _ in range(8)]
        await asyncio.sleep(0)
        assert (await databases.query("select 1", None, Context(OWNER.person, "b"))).rows == [["1"]]
        assert not any(task.done() for task in slow)
        for task in slow:
            task.cancel()
        await asyncio.wait(slow)


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_query_in_progress_never_stops_a_write_and_never_mixes_two_states(path, is_retry):
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as writer:
        writer.execute("insert into t values (2), (3)")
        reader = sqlite.Connection(target_of(path, is_retry=is_retry))
        rows = reader.read("select a from t", 10)
        assert [next(rows), next(rows)] == [["a"], ["1"]]
        writer.execute("update t set a = a * 10")
    if is_retry:
        assert list(rows) == [["2"], ["3"]]
        reader.close()
    else:
        with pytest.raises(FileChanged):
            reader.close()


async def test_a_slow_query_is_answered_while_the_application_keeps_writing(path):
    slow = "with n(i) as (select 1 union all select i + 1 from n where i < 300000) select count(*) from t, n"
    async with opened(DATABASE_URL=path) as databases:
        query = asyncio.create_task(databases.query(slow, None, OWNER))
        with closing(sqlite3.connect(path, isolation_level=None)) as writer:
            while not query.done():
                writer.execute("update t set a = a + 1")
                await asyncio.wait([query], timeout=0.03)
    assert query.result().rows == [["300000"]]


async def test_an_uploads_credentials_are_hidden_too(path):
    with duckdb.connect(path.parent / "uploads.duckdb") as db:
        db.execute("create table staff as select 'ann' as name, 'hunter2x' as password")
    context = Context(OWNER.person, uploads=path.parent)
    async with opened(DATABASE_URL=path) as databases:
        assert (await databases.query("from staff", "uploads", context)).rows == [["ann", "***"]]
        assert "hunter2x" not in await databases.get_schema(context, "uploads")
        with pytest.raises(ToolError, match="password is hidden"):
            await databases.query("select upper(password) as p from staff", "uploads", context)
        for sql in "select #2 as p from staff", "from main.staff s (a, b)", "summarize staff", "select s from staff s":
            assert "hunter2x" not in (await databases.query(sql, "uploads", context)).text
        for sql in "select #2 as p from uploads.staff", "from query_table('uploads.staff') s (a, b)":
            with pytest.raises(ToolError, match="hidden column"):
                await databases.query(sql, "uploads", context)
        spread = """select value from json_each('{"colour": "teal", "db_pass": "hunter2x"}')"""
        assert (await databases.query(spread, "uploads", context)).rows == [['"teal"'], ['"***"']]
