"""The schema and hidden columns through the tools, on each engine."""

import sqlite3
from contextlib import closing

import pytest

from bot.agent.tools import Context, Person, ToolError
from bot.data.sql.toolset import Sql
from bot.settings import Settings
from tests.databases import OWNER, launched, mariadb, opened, postgresql

ORDERS = ", ".join(
    f"({n}, {n % 3}, '{'paid' if n < 1100 else 'void'}', 'gold', 'u{n}', 'k{n % 2}')" for n in range(1200)
)
TABLES = f"""
create table orders (id int primary key, kind int, status varchar(9), tier text, buyer text, pwd text);
insert into orders values {ORDERS}; create view tiers as select id, status from orders;
"""
SHARDS = "".join(f"create table log_{n} (id int);" for n in range(1, 71))
READER = {
    "postgresql": "analyze; create user reader password 'x'; grant pg_read_all_data to reader;",
    "mysql": "create user reader identified by 'x'; grant select, show view on shop.* to reader;",
}


@pytest.fixture(scope="module", params=[postgresql, mariadb, None], ids=["postgres", "mysql", "sqlite"])
def database(request, tmp_path_factory):
    """Its URL, and a function that runs statements as its owner."""
    if request.param:
        with request.param() as server:
            server.run(TABLES + SHARDS + READER[server.scheme])
            yield server.url("reader:x"), server.run
    else:
        with closing(sqlite3.connect(path := tmp_path_factory.mktemp("schema") / "shop.db")) as db:
            db.executescript(f"begin; {TABLES} {SHARDS} commit;")
            yield str(path), db.executescript


async def test_short_lists_are_shown_unless_hidden_or_turned_off(database):
    url, _ = database
    async with opened(DATABASE_URL=url) as databases:
        text = await databases.get_schema(OWNER)
    assert "may be others): kind: 0, 1, 2; status: 'paid', 'void'" in text and "tier: 'gold'" in text
    assert "ranges: id: 0 to 1199" in text
    assert "u1" not in text and "k1" not in text and text.count("values") == 1
    assert "one of 70 tables of this shape, log_1 to log_70" in text
    async with opened(DATABASE_URL=url, DATABASE_HIDE="orders.tier") as databases:
        text = await databases.get_schema(OWNER, search="orders")
    assert "'paid'" in text and "gold" not in text and "hidden, never to be queried: tier" in text
    async with opened(DATABASE_URL=url, DATABASE_SAMPLES=False) as databases:
        assert "paid" not in await databases.get_schema(OWNER)


async def test_a_table_is_described_from_both_ends_and_without_its_secrets(database):
    url, run = database
    digit = "(select id as d from orders where id < 245)"
    document = '{"os": "Plan9", "items": [{"sku": 1}], "ann@example.org": 2}'
    run(f"""
        create table big (id int primary key, state int, paid_at bigint, f3 bigint, day date, meta json, vault json);
        insert into big select n, case when n > 60000 then 38 else 40 end,
          case when n = 0 then 0 else 1767225600 + n end,
          1767225600000 + n, '2026-01-02', '{document}', '{{"unseen": 1}}'
        from (select a.d * 245 + b.d as n from {digit} a, {digit} b) numbers order by n;
        create index big_paid on big (paid_at);
        create table heap (step varchar(9), n int); insert into heap select status, id from orders order by id;
        create table knobs (a varchar(40), b varchar(40), c varchar(40));
        insert into knobs values ('smtp_password', 'swordfish', 'on'), ('colour', 'teal', 'k9x7q2m4z8')""")
    async with opened(DATABASE_URL=url, DATABASE_HIDE="big.vault") as databases:
        big, heap, knobs = [await databases.get_schema(OWNER, search=name) for name in ("big", "heap", "knobs")]
    run("drop table big; drop table heap; drop table knobs")
    assert "state: 38, 40" in big and "JSON keys in a sample: meta: os, items, items[].sku" in big
    assert "ranges: id: 0 to 60024; paid_at: 1767225601 to 1767285624 (epoch seconds, 2026-01-01 to 2026-01-01" in big
    assert "wider): f3: 1767225600000 to 1767225660024 (perhaps epoch milliseconds" in big and "day: 2026-01-02" in big
    assert not [word for word in ("Plan9", "ann@", "unseen") if word in big]
    assert "step: 'paid', 'void'" in heap and "ranges: n: 0 to 1199" in heap
    assert "'colour'" in knobs and "swordfish" not in knobs and "k9x7" not in knobs


async def test_a_large_schema_is_read_again_only_once_it_has_changed(database, monkeypatch):
    url, run = database
    async with opened(DATABASE_URL=url) as databases:
        call, answers = databases.call, []

        async def recorded(function, *arguments, **named):
            answers.append(await call(function, *arguments, **named))
            return answers[-1]

        first = await databases.get_schema(OWNER)
        monkeypatch.setattr(databases, "call", recorded)
        assert await databases.get_schema(OWNER) == first and answers == [None]
        run("alter table orders rename column buyer to payer")
        assert "payer" in await databases.get_schema(OWNER)


async def test_a_result_says_which_columns_it_lacks(database):
    async with opened(DATABASE_URL=database[0], DATABASE_HIDE="*.TIER") as databases:
        result = await databases.query_db(OWNER, "select * from orders")
        assert "gold" not in result.text and "orders.tier" in result.text and "orders.tier" in result.notice
        assert not (await databases.query_db(OWNER, "select count(*) from orders")).notice
        with pytest.raises(ToolError, match="tier is hidden"):
            await databases.query_db(OWNER, "select id from orders where tier = 'gold'")


async def test_doctor_proposes_a_list_and_the_prompt_follows_the_askers_rights(database):
    async with launched(DATABASE_URL=database[0], DATABASE_HIDE="order.tier") as (databases, launcher):
        toolset = Sql(databases, None, Settings(database_hide="order.tier"), launcher, str, None)
        findings = str(await toolset.check())
        assert "order.tier matches no column" in findings and "pwd" not in findings
        prompt = await toolset.prompt(OWNER)
        assert "status varchar(9)" in prompt and "gold" not in prompt and "1200" not in prompt
        assert await toolset.prompt(Context(Person(2, "analyst", databases=("hr",)))) == "Databases: none"


async def test_annotators_learn_which_tables_were_described(database):
    async def annotate(context, name, tables):
        return f"about {name}: {tables}"

    async with opened(DATABASE_URL=database[0]) as databases:
        assert (await databases.get_schema(OWNER, search="pwd", about_tables=annotate)).endswith(
            "\nabout main: ['orders']"
        )


async def test_a_materialized_view_neither_shows_hidden_values_nor_stops_the_others():
    with postgresql() as server:
        server.run(f"""{TABLES} create materialized view ranks as select tier as r from orders;
            create materialized view later as select 1 as n with no data; {READER["postgresql"]}""")
        async with opened(DATABASE_URL=server.url("reader:x"), DATABASE_HIDE="orders.tier") as databases:
            text = await databases.get_schema(OWNER)
    assert "'paid'" in text and "gold" not in text and "could not be read" not in text


async def test_children_are_counted_in_their_parent_and_row_security_is_flagged():
    with postgresql() as server:
        server.run(f"""
            create table events (day int) partition by range (day);
            create table events_9 partition of events for values from (0) to (10);
            create table events_10 partition of events for values from (10) to (20);
            insert into events select generate_series(0, 19);
            create table readings (at int); create table chunk () inherits (readings);
            create table wider (extra int) inherits (readings);
            create table tenants (plan text); insert into tenants values ('free');
            create table shared (n int); alter table shared enable row level security;
            create policy anyone on shared using (n > 0);
            alter table tenants enable row level security; {READER["postgresql"]}""")
        async with opened(DATABASE_URL=server.url("reader:x")) as databases:
            lines = (await databases.get_schema(OWNER)).splitlines()
    tables = {line.split()[0]: line for line in lines[1:] if line[0] != " "}
    assert list(tables) == ["events", "readings", "shared", "tenants", "wider"]
    assert "RANGE (day); includes 2 child tables, events_9 to events_10; ~20 rows" in tables["events"]
    assert [name for name in tables if "row-level security" in tables[name]] == ["shared", "tenants"]
    assert "closed" in tables["tenants"] and "0 rows" not in tables["tenants"] and "closed" not in tables["shared"]
