import asyncio
import random
import subprocess
from contextlib import closing, contextmanager, suppress

import psycopg
import pymysql
import pytest

from bot.agent.tools import ToolError
from bot.data.sql import gate
from bot.settings import SetupError
from tests.databases import OWNER, free_port, mariadb, opened, postgresql, target_of

PASSWORD = "p@ss/w#rd?密"
READER = f"pocketops:{PASSWORD}"
TABLES = """
create table users (id int primary key, email varchar(50) unique);
create table orders (id int primary key, user_id int, status {status}, foreign key (user_id) references users (id));
insert into users values (1, 'a@example.com'); create view recent as select id from orders;
"""
OWN = {
    "postgresql": "create type state as enum ('paid', 'void');"
    + TABLES.format(status="state")
    + "comment on column orders.status is 'void is no revenue';"
    "create user narrow password 'x'; grant select (id) on users to narrow;",
    "mysql": TABLES.format(status="enum('paid', 'void') comment 'void is no revenue'")
    + "create user narrow identified by 'x'; grant select (id) on users to narrow;"
    "set global sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES';",
}


def mariadb_with_lock_tables():
    return mariadb("--performance-schema", "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON")


def pick(server, postgres, mysql):
    return postgres if server.scheme == "postgresql" else mysql


@pytest.fixture(scope="module", params=[postgresql, mariadb_with_lock_tables])
def server(request):
    """With a reader made by the statements that the bot prints when it refuses an administrator."""

    async def refusal(url):
        async with opened(DATABASE_URL=url) as databases:
            with pytest.raises(SetupError, match="DATABASE_ALLOW_ADMIN") as caught:
                await databases.start()
        return str(caught.value)

    with request.param() as server:
        server.run(OWN[server.scheme])
        server.run(asyncio.run(refusal(server.url())).split("\n\n")[1].replace("choose-a-password", PASSWORD))
        yield server


@pytest.fixture
async def reader(server):
    async with opened(DATABASE_URL=server.url(READER)) as databases:
        yield databases


async def rows(databases, sql):
    return (await databases.query(sql, None, OWNER)).rows


async def until_running(server, text, count):
    activity = pick(server, "pg_stat_activity where query", "information_schema.processlist where info")
    async with asyncio.timeout(10):
        while server.run(f"select count(*) from {activity} like '{text}%'") != str(count):
            await asyncio.sleep(0.02)


@contextmanager
def session(server, sql):
    with subprocess.Popen(server.client, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as client:
        client.stdin.write(sql + "\n")
        client.stdin.flush()
        yield client.stdin


async def test_values_are_the_servers_own(server, reader):
    blob = pick(server, "'abc'::bytea", "unhex('616263')")
    sql = f"select 1.10, 18446744073709551615, date '2027-01-02', null, '', '星海 100% :x', {blob}; -- done"
    assert await rows(reader, sql) == [
        ["1.10", "18446744073709551615", "2027-01-02", None, "", "星海 100% :x", "<3 bytes, crc 352441c2>"]
    ]
    assert (await reader.query_db(OWNER, "select id, id from orders")).text == "id | id\n(0 rows)"
    assert await rows(reader, "explain select * from users")
    assert await rows(reader, "with service_stats (n) as (select 1) select n from service_stats") == [["1"]]
    with pytest.raises(ToolError, match="emial"):
        await rows(reader, "select emial from users")


async def test_the_schema_shows_what_the_account_can_read(server, reader):
    schema = await reader.get_schema(OWNER)
    for part in ("'paid','void'", "void is no revenue", "PRIMARY KEY (id)", "REFERENCES users(id)", "recent /* view"):
        assert part in schema
    async with opened(DATABASE_URL=server.url("narrow:x")) as narrow:
        schema = await narrow.get_schema(OWNER)
    assert "(id int" in schema and "email" not in schema and "orders" not in schema


async def test_the_guards_hold_for_an_administrator(server):
    own = pick(
        server,
        ["select pg_read_file('PG_VERSION')", "select pg_advisory_lock(1)", "with d as (delete from users) select 1"],
        ["select load_file('x')", "select `GET_LOCK`('a', 0)", "select gét_lock('a', 0)", "select wipe()"],
    )
    function = "create function wipe() returns int "
    body = "delete from users; return 1; end"
    server.run(pick(server, f"{function} language plpgsql as 'begin {body}'", f"delimiter //\n{function} begin {body}"))
    async with opened(DATABASE_URL=server.url(), DATABASE_ALLOW_ADMIN=True) as databases:
        assert await databases.start() == []
        for sql in [*own, "select wipe()", "truncate orders", "select 1; commit", "select id from users for update"]:
            with pytest.raises(ToolError, match=r"(?i)read.only|locks|one statement|data-modifying"):
                await rows(databases, sql)
    assert server.run("select count(*) from users") == "1"


async def test_the_gate_sees_every_call_that_the_server_runs(server, monkeypatch):
    """Buries a harmless call in random quotes and comments, and compares the gate's reading with the server's."""
    from bot.data.sql import mysql, postgres

    module, dialect = pick(server, (postgres, "postgres"), (mysql, "mysql"))
    monkeypatch.setattr(module, "note", lambda _: None)
    monkeypatch.setenv("SSL_CERT_FILE", "")  # which connecting changes
    engine = module.Connection(target_of(server.url(READER)))
    pieces = [*"''\"`\\#\n\r ,1e", "--", "-- ", "/*", "*/", "$$", "$a$", "e'", "'a'", "\\'"]
    dice, calls = random.Random(4), 0
    for _ in range(6000):
        before, after = ("".join(dice.choices(pieces, k=dice.randint(0, 4))) for _ in range(2))
        sql = f"select 1, {before}, reverse('zyx') {after}"
        try:
            ran = any("xyz" in row for row in engine.fetch(sql))
        except Exception:
            engine.db.rollback() if dialect == "postgres" else None
            continue
        calls += ran
        with suppress(gate.QueryRefused):
            gate.check(sql, dialect, "reverse".__eq__)
            assert not ran, sql
    engine.close()
    assert calls > 50


async def test_a_server_that_is_down_only_warns_and_is_checked_when_it_is_used(server):
    down = f"{server.scheme}://u:hunter2@127.0.0.1:{free_port()}/shop"
    async with opened(DATABASE_URL=server.url(READER), DATABASE_URL_OLD=down) as databases:
        (warning,) = await databases.start()
        assert "DATABASE_URL_OLD" in warning and "hunter2" not in warning
    async with opened(DATABASE_URL=server.url()) as databases:
        with pytest.raises(ToolError, match="disabled"):
            await rows(databases, "select 1")


async def test_a_socket_and_a_host_name_work_and_required_tls_is_never_dropped(server):
    url = server.url(READER)
    for each in (f"{url}?host={server.socket}", url.replace("127.0.0.1", "localhost")):
        async with opened(DATABASE_URL=each) as databases:
            assert await rows(databases, "select 1") == [["1"]]
    async with opened(DATABASE_URL=f"{url}?sslmode=require") as databases:
        assert "SSL" in (await databases.check("main")).problem


async def test_stopping_ends_the_query_on_the_server(server, reader):
    task = asyncio.create_task(rows(reader, pick(server, "select pg_sleep(60)", "select benchmark(9e12, md5(1))")))
    text = pick(server, "fetch /* pocketops */", "/* pocketops */ select benchmark")
    await until_running(server, text, 1)
    task.cancel()
    await until_running(server, text, 0)


async def test_a_timeout_is_an_error_even_where_the_server_returns_a_value(server):
    async with opened(DATABASE_URL=server.url(READER), TOOL_TIMEOUT=0.3) as databases:
        with pytest.raises(ToolError, match="timed out"):
            await rows(databases, pick(server, "select pg_sleep(60)", "select sleep(60)"))


async def test_the_printed_account_sees_who_holds_a_lock(server, reader):
    update = "begin; update users set email = 'b@example.com';"
    waits = pick(
        server,
        "select query from pg_stat_activity where cardinality(pg_blocking_pids(pid)) > 0",
        "select trx_query from information_schema.innodb_lock_waits"
        " join information_schema.innodb_trx on trx_id = requesting_trx_id",
    )
    with session(server, update) as first, session(server, update) as second:
        try:
            async with asyncio.timeout(20):
                while not (found := await rows(reader, waits)):
                    await asyncio.sleep(0.2)  # InnoDB refreshes these tables only after a pause
            if server.scheme == "mysql":
                async with opened(DATABASE_URL=server.url(READER), TIMEZONE="Pacific/Kiritimati") as far_east:
                    ((age,),) = await rows(far_east, "select wait_age_secs from sys.innodb_lock_waits")
                assert 0 <= int(age) < 3600, "the gap between the zones is no part of a wait"
        finally:
            first.close()
            second.close()
    assert "update users" in found[0][0]
    sessions = await reader.query(pick(server, "table pg_stat_activity", "show processlist"), None, OWNER)
    assert list(sessions.remarks) == ["sql_own_session"]


async def test_a_query_that_gives_up_on_a_lock_names_who_holds_it(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "")  # which connecting changes
    if server.scheme == "postgresql":
        holder = psycopg.connect(server.url())
        holds = {"lock table orders": f"Session {holder.info.backend_pid} holds an exclusive lock on orders"}
    else:
        holder = pymysql.connect(unix_socket=server.socket, user="root", database="shop")
        server.run("set global tx_isolation = 'serializable'")
        holds = {
            "insert into orders (id) values (1)": f"Session {holder.thread_id()} holds locks on",
            "lock tables orders write": f"Session {holder.thread_id()} holds a metadata lock on orders",
        }
    with closing(holder):
        async with opened(DATABASE_URL=server.url(READER), TOOL_TIMEOUT=2) as databases:
            for sql, told in holds.items():
                holder.cursor().execute(sql)
                with pytest.raises(ToolError, match=told):
                    await rows(databases, "select count(*) from recent")
                holder.rollback()
    server.run(pick(server, "select 1", "set global tx_isolation = default"))
