"""Results that would look right and be wrong."""

import io
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date

import psycopg
import pymysql
import pytest
from python_calamine import CalamineWorkbook

from bot.agent.tools import Context, Person, ToolError
from bot.data.sql import mysql
from tests.databases import OWNER, exporting, mariadb, opened, pgbouncer, postgresql, target_of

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
        ("pg", "select 'pg_stat_statements'", "/* pocketops */ are the bot's own"),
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
            assert "01 09:00:00" in (await dbs.query(f"select {moment}", "main", OWNER)).text
            assert "UTC+0, but the team's days are in Asia/Shanghai" in await dbs.get_schema(OWNER, "main")
            assert "team's days" not in await dbs.get_schema(OWNER, "set")


async def test_summer_time_that_mysql_cannot_follow_is_told(maria):
    async with opened(DATABASE_URL=f"{maria.url(READER)}?timezone=Europe/Berlin") as databases:
        assert "no time zone tables" in (await databases.query_db(OWNER, "select now()")).notice
    async with opened(DATABASE_URL=maria.url(READER), TIMEZONE="Europe/Berlin") as databases:
        with pytest.raises(ToolError, match="the clocks of Europe/Berlin were at"):
            await databases.query_db(OWNER, "select unix_timestamp('2026-01-15'), unix_timestamp('2026-07-15')")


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
    target, version = target_of(maria.url(READER)), "8.0.11-TiDB-v8.5.0"
    assert mysql.Connection(target).fetch("select @@in_transaction") == [["1"]]
    version = "8.0.11"
    with pytest.raises(pymysql.NotSupportedError):
        mysql.Connection(target)


async def test_a_table_that_row_security_closes_is_refused_and_an_empty_one_is_not(ask, postgres):
    postgres.run("""
    create table shut as select 1 as id; alter table shut enable row level security;
    create table tenants as select 'a' as tenant; alter table tenants enable row level security;
    create policy mine on tenants using (tenant = current_setting('app.tenant', true));
    create view through with (security_invoker) as table shut;
    create table bare (id int); alter table bare enable row level security;
    """)
    for source in "shut", "tenants", "through", "secret, shut":
        with pytest.raises(ToolError, match=r"row-level security shows this account no row.*BYPASSRLS"):
            await ask("pg", f"select count(*) from {source}")
    assert (await ask("pg", "select count(*) from bare")).table.rows == [["0"]]
    assert (await ask("pg", "select count(*) from secret where id = 2")).table.rows == [["0"]]
    postgres.run("drop table shut, tenants, bare cascade")


PAYS = """
create table pays (zoned {zoned}, plain {plain}, epoch int, amount int);
insert into pays values ('2026-05-01 17:00:00', '2026-05-01 17:00:00', 1777654800, 100),
  ('2026-05-02 03:00:00', '2026-05-02 03:00:00', 1777690800, 10),
  ('2026-05-02 17:00:00', '2026-05-02 17:00:00', 1777741200, 1);
create table logins (at {plain}); insert into logins values (current_timestamp);
create view lately as select count(*) as n from logins where at > {hour_ago};
create view daily as select date(plain) as d, amount from pays;
create view shifted as select date({shifted}) as d, amount from pays;
create table calendar (day date); insert into calendar values ('2026-05-02');
create table zulu (at varchar(30)); insert into zulu values ('2026-05-01T17:00:00.000Z');
"""
TEAMS_DAY = {
    "pg": [
        "zoned::date = '2026-05-02'",
        "zoned >= '2026-05-02' and zoned < '2026-05-03'",
        "date(to_timestamp(epoch)) = '2026-05-02'",
        "(zoned + interval '8 hours')::date = '2026-05-02'",
        "(plain::timestamptz at time zone 'Asia/Shanghai')::date = '2026-05-02'",
        "date(plain at time zone 'UTC' at time zone 'Asia/Shanghai') = '2026-05-02' and plain < now() + '9 years'",
        "amount > 1 and extract(day from now() - plain) > 0 and date_trunc('minute', plain) is not null",
        "plain between timestamptz '2026-05-02 00:00+08:00' and timestamptz '2026-05-02 23:59+08:00'",
    ],
    "my": [
        "date(zoned) = '2026-05-02'",
        "date(from_unixtime(epoch)) = '2026-05-02'",
        "epoch between unix_timestamp('2026-05-02') and unix_timestamp('2026-05-03')",
        "date(from_unixtime(epoch + 28800)) = '2026-05-02'",
        "date(convert_tz(zoned, '+00:00', '+08:00')) = '2026-05-02'",
        "date(convert_tz(plain, @@time_zone, '+08:00')) = '2026-05-02'",
        "((amount between 2 and 20260502) and plain is not null)",
    ],
    "lite": [
        "date(epoch, 'unixepoch', '+08:00') = '2026-05-02'",
        "date(plain, '+8 hours') = '2026-05-02'",
        "epoch between unixepoch('2026-05-02 00:00+08:00') and unixepoch('2026-05-03 00:00+08:00')",
    ],
}
SERVERS_DAY = {
    "pg": [
        "plain::date = '2026-05-02'",
        "plain >= '2026-05-02 00:00+08'",
        "date(plain at time zone 'Asia/Shanghai') = '2026-05-02'",
        "zoned::date = '2026-05-02' and plain is not null",
        "plain >= current_date",
        "(amount > 0 and ((plain)::date = '2026-05-02' or amount < 0))",
        "exists (select from generate_series('2026-05-02'::date, '2026-05-03', '1 day') g where plain >= g)",
        "exists (select from (select plain from pays) x (p) where date(p at time zone 'Asia/Shanghai') = '2026-05-02')",
        "amount in (with x as (select plain as p, amount from pays) select amount from x where date(p) = '2026-05-02')",
    ],
    "my": [
        "date(plain) = '2026-05-02'",
        "plain between '2026-05-02' and '2026-05-03'",
        "plain > curdate()",
        "plain >= 20260502",
    ],
    "lite": [
        "date(epoch, 'unixepoch') = '2026-05-02'",
        "date(plain) = '2026-05-02'",
        "zoned > date('now')",
        "(select date(at) from zulu)",
    ],
}
SERVERS_DAY_ANYWHERE = [
    "select date(b) from (select a b from (select plain a from pays) x) y",
    "with x (a, p) as (select amount, plain from pays) select date(p) from x",
    "with x as (select '2026-05-02' as d) select sum(amount) from pays, x where plain >= x.d",
    "select sum(amount) from calendar c join pays on plain >= c.day",
    "select d, sum(amount) from daily group by d",
]


async def test_a_day_is_the_teams_day_or_is_refused_with_its_rewrite(postgres, maria, tmp_path):
    on_a_server = {"hour_ago": "now() - interval '1' hour", "shifted": "plain + interval '8' hour"}
    postgres.run(PAYS.format(zoned="timestamptz", plain="timestamp", **on_a_server))
    maria.run(PAYS.format(zoned="timestamp null", plain="datetime", **on_a_server))
    maria.run("grant show view on shop.* to reader")
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        stamped = "text default current_timestamp"
        db.executescript(
            PAYS.format(zoned="text", plain=stamped, hour_ago="datetime('now', '-1 hour')", shifted="plain, '+8 hours'")
        )
    urls = {"PG": postgres.url(READER), "MY": maria.url(READER), "LITE": tmp_path / "a.db"}
    async with opened(TIMEZONE="Asia/Shanghai", **{f"DATABASE_URL_{name}": url for name, url in urls.items()}) as dbs:
        for name, conditions in TEAMS_DAY.items():
            for condition in conditions:
                found = await dbs.query(f"select sum(amount) from pays where {condition}", name, OWNER)
                assert found.rows == [["110"]], condition
            for condition in SERVERS_DAY[name]:
                with pytest.raises(ToolError, match=r"the team's are in Asia/Shanghai.*\+08:00"):
                    await dbs.query(f"select sum(amount) from pays where {condition}", name, OWNER)
            for sql in SERVERS_DAY_ANYWHERE:
                with pytest.raises(ToolError, match="the team's are in Asia/Shanghai"):
                    await dbs.query(sql, name, OWNER)
            for sql in "select sum(amount) from shifted where d = '2026-05-02'", "select sum(amount) - 1 from daily":
                assert (await dbs.query(sql, name, OWNER)).rows == [["110"]], sql
            assert (await dbs.query("select n from lately", name, OWNER)).rows == [["1"]]
            latest = await dbs.query("select plain from pays order by plain desc limit 1", name, OWNER)
            assert latest.rows == [["2026-05-02 17:00:00"]] and latest.remarks == {"sql_stored_zone": "UTC+00:00"}


async def test_days_that_may_not_be_the_teams_are_remarked_on(postgres, maria, tmp_path):
    postgres.run("""create table sales as select now() as at, 1777654800 as ts;
        create materialized view by_day as select at::date as d, count(*) as n from sales group by 1""")
    maria.run("""create view unread as select curdate() as d;
        create user unseeing identified by 'x'; grant select on shop.* to unseeing""")
    with closing(sqlite3.connect(tmp_path / "a.db")) as db:
        db.executescript("create table sales as select '2026-05-01 17:00:00' as at, '2026-05-01' as day")
        db.executescript("create table told (at text /* local time */); insert into told select at from sales")
    urls = {"PG": postgres.url(READER), "MY": maria.url("unseeing:x"), "LITE": tmp_path / "a.db"}
    async with opened(TIMEZONE="Asia/Shanghai", **{f"DATABASE_URL_{name}": url for name, url in urls.items()}) as dbs:
        for name, sql, remarks in [
            ("pg", "select d, n from by_day", {"sql_view_days": "by_day (UTC+00:00)"}),
            ("pg", "select sum(n) from by_day", {}),
            ("pg", "select ts - ts % 86400 from sales", {"sql_epoch_days": "+28800"}),
            ("pg", "select (ts + 28800) / 86400, extract(epoch from now() - at) / 86400 from sales", {}),
            ("my", "select unix_timestamp() div 86400", {"sql_epoch_days": "+28800"}),
            ("my", "select unix_timestamp() div 3600 div 24", {"sql_epoch_days": "+28800"}),
            ("my", "select d from unread", {"sql_view_days": "unread (UTC+00:00)"}),
            ("lite", "select count(*) from sales group by date(at)", {"sql_text_days": "at"}),
            ("lite", "select count(*) from sales where at >= '2026-05-01'", {"sql_text_days": "at"}),
            ("lite", "select date(at, '+8 hours'), date(day), at from sales", {}),
            ("lite", "select date(at) from told", {}),
        ]:
            assert (await dbs.query(sql, name, OWNER)).remarks == remarks, sql


async def test_a_function_with_its_owners_rights_is_refused_however_postgresql_reaches_it(postgres):
    postgres.run("""
    create function sweep(int default 0) returns int language sql security definer as 'select 1';
    create function wrapped() returns int language plpgsql stable as 'begin return SWEEP (); end';
    create function built() returns int language plpgsql as $$begin execute 'select sw' || 'eep()'; return 1; end$$;
    create function ender() returns bool language sql stable security definer as 'select pg_cancel_backend(0)';
    create function rate() returns int language sql stable security definer as 'select 7';
    create function of_row(open) returns int language sql security definer as 'select 1';
    create function step(int, int) returns int language sql security definer as 'select 1';
    create view swept as select sweep() as n; create view stacked as table swept;
    create operator ### (function = step, leftarg = int, rightarg = int);
    create aggregate folded(int) (sfunc = step, stype = int);
    create domain checked as int check (sweep(value) = 1);
    create table guarded as select 1 as sweep; alter table guarded enable row level security;
    create policy asks on guarded using (sweep() = 1);
    create table chores as select 1 as sweep;
    """)
    reaching = ["sweep()", 'public."sweep"(1)', "wrapped()", "built()", "ender()", "* from stacked", "1 ### 2"]
    reaching += ["folded(id) from open", "o.of_row from open o", "1::checked", "count(*) from guarded"]
    url = postgres.url(READER)
    async with opened(DATABASE_URL=url) as databases:
        for sql in reaching:
            with pytest.raises(ToolError, match="DATABASE_FUNCTIONS"):
                await databases.query(f"select {sql}", None, OWNER)
        assert (await databases.query("select rate() + c.sweep from chores c", None, OWNER)).rows == [["8"]]
    async with opened(DATABASE_URL=url, DATABASE_FUNCTIONS="public.Sweep()") as databases:
        assert (await databases.query("select n + wrapped() from stacked", None, OWNER)).rows == [["2"]]
    postgres.run("drop table guarded")


async def test_a_function_with_its_definers_rights_is_refused_on_mysql(maria):
    maria.run("""
    create function sweep() returns int return 1; create function rate() returns int reads sql data return 7;
    create function unseen() returns int return 1;
    create view swept as select sweep() as n; create view behind as select unseen() as n;
    create view simple as with x (n) as (select 1), y (n) as (select 2) select abs(x.n + y.n) as n from x, y;
    create user caller identified by 'x'; grant select, show view on shop.* to caller;
    grant execute on function sweep to caller; grant execute on function rate to caller;
    """)
    async with opened(DATABASE_URL=maria.url("caller:x")) as databases:
        for sql in "sweep()", "shop.`SWEEP` ()", "n from swept", "n from behind":
            with pytest.raises(ToolError, match="DATABASE_FUNCTIONS"):
                await databases.query(f"select {sql}", None, OWNER)
        assert (await databases.query("select rate() + n from simple", None, OWNER)).rows == [["10"]]
    async with opened(DATABASE_URL=maria.url("caller:x"), DATABASE_FUNCTIONS="sweep") as databases:
        assert (await databases.query("select n from swept", None, OWNER)).rows == [["1"]]


async def test_an_analyst_stays_inside_their_mysql_databases(maria):
    maria.run("""
    create database hr; create table hr.pay as select 'band-seven' as band; grant select on hr.* to reader;
    create database 2hr; create table 2hr.pay as select * from hr.pay; grant select on 2hr.* to reader;
    """)
    held, both = (Context(Person(2, "analyst", databases=names)) for names in (("main",), ("main", "hr")))
    url = maria.url(READER)
    async with opened(DATABASE_URL=url, DATABASE_URL_HR=url.replace("/shop", "/hr")) as databases:
        assert "hr.pay" in await databases.get_schema(OWNER) and "band" not in await databases.get_schema(held)
        for sql in [
            "select * from hr.pay", "select * from flags, `hr` /**/ . pay", "select * from 2hr.pay", "describe hr.pay",
            "show tables from hr", "show databases", "show processlist", "select * from information_schema.columns",
            "explain for connection 1",
        ]:  # fmt: skip
            with pytest.raises(ToolError, match="this person may"):
                await databases.query(sql, "main", held)
        assert (await databases.query("select count(*) as hr from shop.flags", "main", held)).rows == [["2"]]
        assert (await databases.query("show tables", "main", held)).rows
        assert (await databases.query("select * from hr.pay", "main", both)).rows == [["band-seven"]]


async def test_a_held_analyst_sees_no_query_of_another_postgresql_database(postgres):
    postgres.run("""create user watcher password 'x' in role pg_read_all_data, pg_read_all_stats;
        create view doing as select pid, query as q from pg_stat_activity""")
    held = Context(Person(2, "analyst", databases=("main",)))
    neighbour = psycopg.connect(postgres.url().replace("/shop", "/postgres"))
    with closing(neighbour):
        neighbour.execute("select 'band-seven'")
        async with opened(DATABASE_URL=postgres.url("watcher:x")) as databases:
            for sql in (
                "select query from pg_stat_activity",
                "table doing",
                "select upper(a::text) from pg_stat_activity a",
            ):
                assert "band-seven" in (await databases.query(sql, None, OWNER)).text.lower()
                assert "band-seven" not in (await databases.query(sql, None, held)).text.lower()
            assert "pocketops" in (await databases.query("select query from pg_stat_activity", None, held)).text
            with pytest.raises(ToolError, match="other databases"):
                await databases.query("select * from pg_stat_get_activity(null)", None, held)
