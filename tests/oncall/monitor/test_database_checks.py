"""The checks' queries, on real servers and through all the guards that a person's query meets."""

import asyncio
import contextlib
from functools import partial

import psycopg
import pymysql
import pytest

from bot.data.sql.databases import ITSELF
from bot.oncall.monitor import on_databases
from bot.oncall.monitor.database_facts import DatabaseFacts, LockSession, read_facts
from bot.oncall.monitor.observations import Blind
from tests import databases


@contextlib.asynccontextmanager
async def reading(url):
    async with databases.opened(DATABASE_URL=url) as opened:

        async def ask(sql):
            table = (await opened.query_db(ITSELF, sql)).table
            return [{name: cell or "" for name, cell in zip(table.columns, row, strict=True)} for row in table.rows]

        async def facts(condition=lambda _: True):
            async with asyncio.timeout(30):
                while True:
                    found = await read_facts(opened.sources["main"].engine, ask)
                    if condition(found):
                        return found

        yield facts


@contextlib.asynccontextmanager
async def blocked(holder, waiter, held="update stock set n = 2", wanted="update stock set n = 3"):
    holder.cursor().execute(held)
    waiting = asyncio.create_task(asyncio.to_thread(waiter.cursor().execute, wanted))
    try:
        yield
    finally:
        holder.close()
        await waiting
        waiter.close()


def has_waiter(facts):
    assert not isinstance(facts.locks, Blind), facts.locks
    return any(session.waits for session in facts.locks)


async def test_postgresql_shows_connections_a_blocker_and_its_replicas(monkeypatch):
    monkeypatch.setattr(on_databases, "REAL_WAIT_SECONDS", 0)
    with databases.postgresql("-c", "max_connections=13") as server:
        server.run("create role reader login password 'pw'; create table stock as select 1 as n")
        async with reading(server.url("reader:pw")) as facts:
            async with blocked(psycopg.connect(server.url()), psycopg.connect(server.url())):
                plain = await facts(has_waiter)
                server.run("grant pg_monitor to reader")
                (found,) = on_databases.blocker(await facts())
            assert plain.connections.most == 10 and plain.connections.used >= 3 and plain.replicas == []
            assert "2 root" in plain.connections.users and len(on_databases.blocker(plain)) == 1
            assert "root" in found.evidence[0] and "idle in transaction: update stock set n = 2" in found.evidence[0]

            follower = psycopg.pq.PGconn.connect(f"{server.url()}?replication=database&application_name=copy".encode())
            assert [replica.name for replica in (await facts()).replicas] == ["copy 127.0.0.1"]
            server.run("revoke pg_monitor from reader")
            assert (await facts()).replicas == Blind("GRANT pg_monitor")
            follower.finish()


async def test_mariadb_says_what_a_plain_account_cannot_see_and_shows_it_once_granted(monkeypatch):
    monkeypatch.setattr(on_databases, "REAL_WAIT_SECONDS", 0)
    with databases.mariadb("--max-connections=20", "--server-id=2") as server:
        server.run("create user reader@'127.0.0.1' identified by 'pw'; grant select on shop.* to reader@'127.0.0.1'")
        server.run("create table stock as select 1 as n")
        server.run(f"change master to master_host='127.0.0.1', master_port={databases.free_port()}")
        async with reading(server.url("reader:pw")) as facts:
            plain = await facts()
            assert plain.connections.most == 20 and "PROCESS" in plain.locks.why and "MONITOR" in plain.replicas.why
            server.run("grant process, slave monitor on *.* to reader@'127.0.0.1'")
            sessions = [pymysql.connect(unix_socket=server.socket, user="root", database="shop") for _ in range(2)]
            holder = sessions[0].thread_id()
            async with blocked(*sessions):
                granted = await facts(has_waiter)
        (found,) = on_databases.blocker(granted)
        assert [line.split(" · ")[:2] for line in found.evidence] == [[f"#{holder}", "root"]]
        assert [replica.lag for replica in granted.replicas] == [None]


@pytest.mark.parametrize("has_performance_schema", [False, True])
async def test_mariadb_shows_a_wait_for_a_table_and_its_holder(monkeypatch, has_performance_schema):
    monkeypatch.setattr(on_databases, "REAL_WAIT_SECONDS", 0)
    options = ["--performance-schema", "--performance-schema-instrument=wait/lock/metadata/sql/mdl=ON"]
    with databases.mariadb(*(options if has_performance_schema else [])) as server:
        server.run("""create user reader identified by 'pw'; grant select on shop.* to reader;
            grant process on *.* to reader; grant select on performance_schema.* to reader;
            create table stock as select 1 as n; create table old engine=myisam as select 1 as n""")
        connect = partial(pymysql.connect, unix_socket=server.socket, user="root", database="shop")
        async with reading(server.url("reader:pw")) as facts:
            for held, wanted, is_metadata_lock in [
                ("lock tables stock write", "select * from stock", True),
                ("lock tables stock read", "update stock set n = 3", True),
                ("select * from stock", "alter table stock add m int", True),
                ("flush tables with read lock", "update stock set n = 3", True),
                ("lock tables old read", "update old set n = 3", False),
            ]:
                holder = connect(autocommit=not held.startswith("select"))
                async with blocked(holder, connect(), held, wanted):
                    seen = await facts(has_waiter)
                (found,) = on_databases.blocker(seen)
                assert [line.split(" · ")[0] for line in found.evidence] == [f"#{holder.thread_id()}"], held
                if held.startswith("select"):
                    assert all(each.in_transaction for each in seen.locks if not each.waits)
                is_named = has_performance_schema and is_metadata_lock
                assert [each.is_suspect for each in seen.locks if not each.waits] == [not is_named], held


@pytest.mark.parametrize(("in_transaction", "seconds"), [(True, 300), (False, 20)])
def test_only_a_suspect_with_a_transaction_dates_a_lock(in_transaction, seconds):
    waiter = LockSession("1", "app", True, 20, "select 1", for_table=True)
    suspect = LockSession("2", "app", False, 300, "Sleep", in_transaction=in_transaction, is_suspect=True)
    (found,) = on_databases.blocker(DatabaseFacts(locks=[waiter, suspect]))
    assert found.value == seconds


async def test_redis_shows_its_clients_a_broken_link_and_its_absence():
    with databases.redis("--maxclients", "50", "--replicaof", "127.0.0.1", str(databases.free_port())) as server:
        url = f"redis://127.0.0.1:{server.port}"
        async with reading(url) as facts:
            found = await facts()
    assert found.connections.most == 50 and [replica.lag for replica in found.replicas] == [None]
    async with reading(url) as facts:
        assert "cannot open the database" in (await facts()).fault
