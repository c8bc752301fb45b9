"""Results that would look right and be wrong."""

import io
from dataclasses import replace
from datetime import date

import pymysql
import pytest
from python_calamine import CalamineWorkbook

from bot.agent.tools import ToolError
from bot.data.sql import mysql, urls
from tests.databases import OWNER, exporting, mariadb, opened, pgbouncer, postgresql

READER = "reader:x"


@pytest.fixture(scope="module")
def postgres():
    with postgresql("--timezone=UTC", "--datestyle=SQL,DMY", "--intervalstyle=iso_8601") as server:
        server.run("""
        create user reader password 'x' in role pg_read_all_data; alter user reader set statement_timeout = '7min';
        create table open as select 1 as id; grant update on open to reader;
        create table secret as select generate_series(1, 3) as id;
        alter table secret enable row level security; create policy one on secret using (id = 1);
        create view whole as table secret; create view own with (security_invoker) as table secret;
        create function counted() returns int language plpgsql as 'begin return (select count(*) from secret); end';
        """)
        yield server


@pytest.fixture(scope="module")
def maria():
    with mariadb("--default-time-zone=+00:00", "--group-concat-max-len=1024") as server:
        server.run("""
        create user reader identified by 'x'; grant select on shop.* to reader;
        create table flags (id int, one bit(1), wide bit(16)); insert into flags values (1, 0, 7), (2, 1, 12594);
        create table big (id int primary key, c int, pad char(100), key (c));
        insert into big select seq, seq * 7919 % 20000, '1,5' from seq_1_to_20000; analyze table big;
        """)
        yield server


@pytest.fixture
async def ask(postgres, maria):
    async with opened(DATABASE_URL_PG=postgres.url(READER), DATABASE_URL_MY=maria.url(READER)) as databases:
        yield lambda database, sql, context=OWNER: databases.query_db(context, sql, database)


async def test_row_level_security_is_told_exactly_where_it_applies(ask):
    for sql in ("select count(*) from secret", "select count(*) from own", "select counted()"):
        result = await ask("pg", sql, replace(OWNER, language="zh"))
        assert result.table.rows == [["1"]] and "Row-level security applies (secret)" in result.text
        assert "行级安全" in result.notice
    result = await ask("pg", "select count(*) from whole, open")  # the view has its owner's rights
    assert result.table.rows == [["3"]] and not result.notice


async def test_row_level_security_is_told_at_the_start_and_with_an_export(postgres):
    async with opened(DATABASE_URL=postgres.url(READER)) as databases:
        (warning,) = await databases.start()
    async with exporting(DATABASE_URL=postgres.url(READER)) as tool:
        result = await tool.run({"sql": "table secret", "format": "csv"}, OWNER)
    assert "secret" in warning and "ALTER ROLE reader BYPASSRLS" in warning and "Row-level" in result.notice


@pytest.mark.parametrize(
    ("database", "sql", "told"),
    [
        ("pg", "show statement_timeout", "statement_timeout = 7min"),
        ("pg", "select current_setting('datestyle')", "DateStyle = SQL, DMY"),
        ("pg", "select setting from pg_settings where name like 'lock%'", "lock_timeout = 0"),
        ("pg", "select count(*) from pg_stat_activity", "pg_backend_pid"),
        ("pg", "select count(*) from pg_stat_activity where pid <> pg_backend_pid()", "lacks pg_read_all_stats"),
        ("pg", "select setting from pg_settings where name in ('lock_timeout')", "lock_timeout = 0"),
        ("pg", "select setting from pg_settings where name = 'max_connections'", ""),
        ("pg", "show max_connections", ""),
        ("my", "select @@max_statement_time", "changes max_statement_time."),
        ("my", "show variables like '%timeout'", "lock_wait_timeout"),
        ("my", "show variables like 'max_connections'", ""),
        ("my", "select @@collation_connection", "changes collation_connection."),
        ("my", "SHOW\nSTATUS LIKE 'Slow_queries'", "SHOW GLOBAL STATUS"),
        ("my", "show global status like 'Slow_queries'", ""),
        ("my", "show table status", ""),
        ("my", "show processlist", "lacks PROCESS"),
        ("my", "select @@global.max_statement_time, @@version", ""),
        ("my", "show global variables like 'sql_mode'", ""),
        ("my", "select sum(pad) from big", "'1,5"),
        ("my", "select pad + 0 from big", "'1,5"),
        ("my", "select pad + 0 from big limit 500", "'1,5"),
        ("my", "select id from big limit 20000", ""),
        ("my", "select max(wide) from flags where id = 2 group by id % 1", "+0"),
    ],
)
async def test_what_the_rows_alone_would_hide_is_told(ask, database, sql, told):
    result = await ask(database, sql)
    assert told in result.notice and result.notice in result.text and bool(told) == bool(result.notice)


@pytest.mark.parametrize(
    ("database", "sql", "row"),
    [
        ("pg", "select '04/03/2026'::date, interval '26 hours'", ["2026-03-04", "26:00:00"]),
        ("pg", "select 1234.5::money, (-0.05)::money", ["1234.50", "-0.05"]),
        ("my", "select min(one), max(one), min(wide), max(wide) from flags", ["0", "1", "7", "12594"]),
        ("my", "select one, wide, coalesce(wide) from flags where id = 2", ["1", "12594", "12594"]),
        ("my", "select length(group_concat('abc')) from big", ["79999"]),
    ],
)
async def test_a_value_does_not_depend_on_the_servers_habits(ask, database, sql, row):
    result = await ask(database, sql)
    assert result.table.rows == [row] and not result.notice


async def test_a_plan_is_the_one_that_the_application_gets(ask, postgres):
    assert "filesort" in (await ask("my", "explain select * from big order by c")).text
    assert "Update on open" in (await ask("pg", "explain update open set id = 2")).text
    assert postgres.run("table open") == "1"


async def test_only_dates_become_dates_in_xlsx(postgres, maria):
    for server in (postgres, maria):
        async with exporting(DATABASE_URL=server.url(READER)) as tool:
            arguments = {"sql": "select date '2026-03-04', '2026-03-04'", "format": "xlsx"}
            (file,) = (await tool.run(arguments, OWNER)).files
        rows = CalamineWorkbook.from_filelike(io.BytesIO(file.data)).get_sheet_by_index(0).to_python()
        assert rows[1] == [date(2026, 3, 4), "2026-03-04"]


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "+08:00"])
async def test_the_url_sets_the_sessions_day_and_a_difference_is_told(postgres, maria, zone):
    for server, moment in ((postgres, "to_timestamp(3600)"), (maria, "from_unixtime(3600)")):
        url = server.url(READER)
        async with opened(TIMEZONE="Asia/Shanghai", DATABASE_URL=url, DATABASE_URL_SET=f"{url}?timezone={zone}") as dbs:
            assert "01 09:00:00" in (await dbs.query(f"select {moment}", "set", OWNER)).text
            assert "01 01:00:00" in (await dbs.query(f"select {moment}", "main", OWNER)).text
            assert "UTC+0, but the team's days are in Asia/Shanghai" in await dbs.get_schema(OWNER, "main")
            assert "team's days" not in await dbs.get_schema(OWNER, "set")


async def test_summer_time_that_mysql_cannot_follow_is_told(maria):
    async with opened(DATABASE_URL=f"{maria.url(READER)}?timezone=Europe/Berlin") as databases:
        assert "no time zone tables" in (await databases.query_db(OWNER, "select now()")).notice


async def test_a_database_without_an_encoding_is_read_in_the_one_that_is_named(postgres):
    postgres.run(r"""
    create database old encoding 'SQL_ASCII' template template0;
    \connect old
    create table names as select e'\xd0\xc7' as name;
    """)
    url = postgres.url(READER).replace("/shop", "/old")
    async with opened(DATABASE_URL=url, DATABASE_URL_GBK=f"{url}?client_encoding=GBK") as databases:
        assert (await databases.query("table names", "gbk", OWNER)).rows == [["星"]]
        with pytest.raises(ToolError, match="client_encoding"):
            await databases.query("table names", "main", OWNER)
        with pytest.raises(ToolError, match="encoding, gbk, lacks"):
            await databases.query("select '🙂'", "gbk", OWNER)


async def test_a_pooler_keeps_its_connection_and_none_of_the_bots_settings(postgres):
    with pgbouncer(postgres) as port:
        async with opened(DATABASE_URL=replace(postgres, port=port).url(), DATABASE_ALLOW_ADMIN=True) as databases:
            first = await databases.query("select pg_backend_pid()", None, OWNER)
            assert (await databases.query("select generate_series(1, 500)", None, OWNER)).more
            with pytest.raises(ToolError, match="zero"):
                await databases.query("select 1 / 0", None, OWNER)
            assert (await databases.query("select pg_backend_pid()", None, OWNER)).rows == first.rows
            assert "lock_timeout = 0" in (await databases.query("show lock_timeout", None, OWNER)).text


def test_only_tidb_may_go_without_a_read_only_transaction(maria, monkeypatch):
    fetch = mysql.Connection.fetch

    def refusing(connection, sql):
        if "read only" in sql:
            connection.version = version
            raise pymysql.NotSupportedError(1235, "function READ ONLY has only noop implementation")
        return fetch(connection, sql)

    monkeypatch.setattr(mysql.Connection, "fetch", refusing)
    monkeypatch.setenv("SSL_CERT_FILE", "")  # which connecting changes
    options, version = urls.parse(maria.url(READER)).options, "8.0.11-TiDB-v8.5.0"
    assert mysql.Connection(options, 5).fetch("select @@in_transaction") == [["1"]]
    version = "8.0.11"
    with pytest.raises(pymysql.NotSupportedError):
        mysql.Connection(options, 5)
