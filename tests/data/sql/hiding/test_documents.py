"""Credentials in JSON and hstore, as query_db and export_query give them with no setting."""

import json
import sqlite3
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from zoneinfo import ZoneInfo

import duckdb
import pytest

from bot.agent.tools import ToolError
from bot.data.sql.exports import export_tool
from tests.databases import OWNER, launched, mariadb, opened, postgresql

SECRET = "7319004"
SECRETS = {
    "password": 7319004,
    "pin_pwd": -7319004.5,
    "access_token": 7319004,
    "api_keys": ["a]b", "x7319004"],
    "token": ["x7319004"],
    "api_token": "12 x7319004",
    "secret_key_base": "x7319004",
    "passwordHashOld": "x7319004",
    "token_v2": "x7319004",
    "recovery_codes": [[1, 7319004], [None, "x7319004"]],
    "secret": {"plain": "x7319004"},
    "app_secret": [{"id": 1, "value": {"hex": "x7319004"}}],
}
COUNTS = {"max_tokens": 4096, "token_count": 12, "total_token": 1234567, "pass": 12, "has_password": 1, "first_pass": 3}
OTHERS = {"colour": "teal", "db_password": None, "jwt": False, "ssh_keys": [], "credentials": {"user": "ann"}}
TABLES = f"""
create table docs (id int, body {{json}});
insert into docs values (1, '{json.dumps(SECRETS)}'), (2, '{json.dumps(COUNTS)}'), (3, '{json.dumps(OTHERS)}');
create view picked as select id, {{password}} as p, {{colour}} as c from docs;
create view above as select id, p as q from picked;
create view filtered as select id from docs where {{password}} is not null;
create table made (id int, body {{json}}, p text generated always as ({{password}}) stored,
  c text generated always as ({{colour}}) stored);
insert into made (id, body) select * from docs;
"""
PARTS = {
    "postgres": {"json": "jsonb", "password": "body ->> 'password'", "colour": "body ->> 'colour'"},
    "mysql": {"json": "json", "password": "json_value(body, '$.password')", "colour": "json_value(body, '$.colour')"},
    "sqlite": {"json": "text", "password": "body ->> '$.password'", "colour": "body ->> '$.colour'"},
}
OWN = {
    "postgres": """
        create view spread as select e.value as v from docs, jsonb_each_text(body) e;
        create view pathed as select body #>> array['token', '0'] as v from docs;
        create materialized view kept as select jsonb_path_query(body, '$.token[0]') as v from docs;
        create type login as (password text); create extension hstore; create table pairs (id int, h hstore);
        insert into pairs values (1, 'password=>x7319004, api_key=>"a\\"b 7319004", db_pass=>7319004'),
          (2, 'colour=>teal, max_tokens=>4096, token=>12, has_password=>1, secret=>true, pwd=>NULL');
        create view listed as select id, avals(h) as v from pairs;
        create view fetched as select id, h -> 'password' as v from pairs;
        create view flat as select id, %% h as v from pairs;
        create user reader password 'x'; grant pg_read_all_data to reader;""",
    "mysql": """
        create view spread as select v from docs, json_table(body, '$.*' columns (v text path '$')) j;
        create table staff (id int, note varchar(9) invisible, name varchar(9), password varchar(9));
        insert into staff (id, note, name, password) values (1, 'late', 'ann', '7319004');
        create user reader identified by 'x'; grant select, show view on shop.* to reader;""",
    "sqlite": "create view spread as select e.value as v from docs, json_each(body) e;",
}
MASKED = {
    "all": ["select body from docs"],
    "postgres": [
        "select jsonb_pretty(body) from docs", "select d from docs d", "select array_agg(body) from docs",
        "select value as v from docs, jsonb_each(body)", "select value as v from docs, json_each_text(body::json)",
        "select h from pairs", "select p from pairs p", "select array_agg(h) from pairs",
        "select hstore_to_json_loose(h) from pairs", "select each(h) from pairs", "select (each(h)).value from pairs",
        "select v from pairs, public.each(h) e(k, v)", "select svals(h) from pairs", "select avals(h) from pairs",
        "select hstore_to_array(h) from pairs", "select hstore_to_matrix(h) from pairs",
    ],
    "mysql": ["select json_detailed(body) as d from docs"],
    "sqlite": ["select value from docs, json_each(body)", "select atom from docs, json_tree(body)"],
}  # fmt: skip
REFUSED = {
    "all": ["select p from picked", "select q from above", "select * from spread", "select p from made"],
    "postgres": [
        "select body -> 'token' ->> 0 from docs", "select body #>> '{token,0}' from docs",
        "select body #>> array['token', '0'] from docs", "select body #>> '{secret,plain}' from docs",
        "select jsonb_extract_path(body, 'token') from docs", "select body ->> ('password') from docs",
        "select jsonb_path_query(body, 'lax $.token[last]') from docs",
        "select jsonb_path_query(body, '$.password ? (@ > 1).abs()') from docs",
        "select jsonb_path_query(body, '$.*[0]') from docs", "select body ->> k from docs, jsonb_object_keys(body) k",
        "select h -> 'password' from pairs", "select h['password'] from pairs", "select (h).svals from pairs",
        "select h -> array['colour', 'password'] from pairs", "select h -> '{password,name}'::text[] from pairs",
        "select fetchval(h, 'password') from pairs", "select h operator(public.->) 'password' from pairs",
        "select %% h from pairs", "select %# h from pairs", "select h -> akeys(h) from pairs",
        "select v from pathed", "select v from kept", "select v from listed", "select v from fetched",
        "select v from flat", "select password as v from docs, jsonb_to_record(body) r(password text)",
    ],
    "mysql": [
        "select json_value(body, '$.token[0]') as v from docs", "select json_extract(body, '$.*[0]') from docs",
        "select json_value(body, '$.secret.plain') as v from docs",
        "select json_extract(json_array(body), '$[0].password') as v from docs",
    ],
    "sqlite": [
        "select body ->> 'token' ->> 0 from docs", "select body ->> '$.token[#-1]' as v from docs",
        "select json_extract(body, '$.secret.plain') as v from docs",
        "select value from docs, json_each(body, '$.recovery_codes[1]')",
    ],
}  # fmt: skip


@pytest.fixture(scope="module", params=OWN)
def database(request, tmp_path_factory):
    dialect = request.param
    script = TABLES + OWN[dialect]
    for name, part in PARTS[dialect].items():
        script = script.replace(f"{{{name}}}", part)
    if dialect == "sqlite":
        with closing(sqlite3.connect(path := tmp_path_factory.mktemp("documents") / "shop.db")) as db:
            db.executescript(script)
        yield dialect, path
    else:
        with (postgresql if dialect == "postgres" else mariadb)() as server:
            server.run(script)
            yield dialect, server.url("reader:x")


@asynccontextmanager
async def asking(url, home):
    """Gives what query_db and export_query each make of a statement."""
    async with launched(DATABASE_URL=url, POCKETOPS_HOME=home) as (databases, launcher):
        export = export_tool(databases, launcher, ZoneInfo("UTC"))

        async def answers(sql):
            try:
                shown = await databases.query_db(OWNER, sql)
            except ToolError as error:
                return [f"refused: {error}"]
            exported = await export.run({"sql": sql, "format": "csv"}, OWNER)
            return [shown.text, exported.files[0].data.decode()]

        yield answers


async def rows(databases, sql):
    return (await databases.query(sql, None, OWNER)).rows


async def test_a_credential_is_masked_whatever_its_type(database, tmp_path):
    dialect, url = database
    async with asking(url, tmp_path) as answers:
        found = {sql: await answers(sql) for sql in MASKED["all"] + MASKED[dialect]}
    wrong = {sql: text for sql, texts in found.items() for text in texts if SECRET in text or "***" not in text}
    assert wrong == {}


async def test_a_path_or_a_view_that_leaves_the_key_behind_is_refused(database, tmp_path):
    dialect, url = database
    async with asking(url, tmp_path) as answers:
        found = {sql: (await answers(sql))[0] for sql in REFUSED["all"] + REFUSED[dialect]}
    wrong = {sql: text for sql, text in found.items() if not (text.startswith("refused") and "hidden" in text)}
    assert wrong == {}


async def test_counts_switches_and_other_keys_stay(database):
    dialect, url = database
    user = "body #>> '{credentials,user}'" if dialect == "postgres" else "json_extract(body, '$.credentials.user')"
    async with opened(DATABASE_URL=url) as databases:
        documents = await rows(databases, "select body from docs where id > 1 order by id")
        assert [json.loads(body) for (body,) in documents] == [COUNTS, OTHERS]
        assert "ann" in (await rows(databases, f"select {user} as u from docs where id = 3"))[0][0]
        assert await rows(databases, "select * from picked where id = 3") == [["3", "teal"]]
        assert await rows(databases, "select c from made where id = 3") == [["teal"]]
        assert await rows(databases, "select * from filtered") == [["1"]]
        if dialect == "mysql":
            return
        each = {"postgres": "jsonb_each_text", "sqlite": "json_each"}[dialect]
        spread = f"select key as a, value as b from docs, {each}(body) where docs.id = "
        assert dict(await rows(databases, spread + "2")) == {key: str(count) for key, count in COUNTS.items()}
        others = dict(await rows(databases, spread + "3"))
        assert [others["colour"], others["db_password"], others["ssh_keys"]] == ["teal", None, "[]"]
        assert others["jwt"] in ("false", "0")
        if dialect == "sqlite":
            tree = await databases.query_db(OWNER, "select atom from docs, json_tree(body) where key = 'user'")
            assert "json_tree gives no rows" in tree.notice
        if dialect == "postgres":
            keys = "from docs, jsonb_object_keys(body) k where k = any('{colour}'::text[])"
            assert await rows(databases, f"select k, jsonb_typeof(body -> k) {keys}") == [["colour", "string"]]
            values = await rows(databases, "select svals(h) from pairs where id = 2")
            assert {value for (value,) in values} == {"teal", "4096", "12", "1", "true", None}
            assert await rows(databases, "select h -> 'colour', 7 % 4 from pairs where id = 2") == [["teal", "3"]]


async def test_the_owner_can_open_such_a_view(database):
    _, url = database
    async with opened(DATABASE_URL=url, DATABASE_SHOW="picked.p, spread.v, made.p") as databases:
        for sql in "select p from picked", "select * from spread", "select p from made":
            assert SECRET in str(await rows(databases, sql)), sql


async def test_opening_one_whole_view_opens_no_key_elsewhere(database):
    dialect, url = database
    async with opened(DATABASE_URL=url, DATABASE_SHOW="spread.*") as databases:
        assert SECRET in str(await rows(databases, "select * from spread"))
        with pytest.raises(ToolError, match="hidden"):
            await rows(databases, "select p from picked")
        if dialect == "postgres":
            assert await rows(
                databases, "select r.* from docs, jsonb_populate_record(null::login, body) r where id = 1"
            ) == [["***"]]


async def test_an_uploads_documents_are_masked_alike(tmp_path):
    sqlite3.connect(tmp_path / "shop.db").close()
    duckdb.connect(tmp_path / "uploads.duckdb").close()
    context = replace(OWNER, uploads=tmp_path)
    document = json.dumps(SECRETS | COUNTS)
    async with opened(DATABASE_URL=tmp_path / "shop.db") as databases:
        found = await databases.query(f"select value from json_each('{document}')", "uploads", context)
        assert [value for (value,) in found.rows] == [*['"***"'] * len(SECRETS), *map(str, COUNTS.values())]
        with pytest.raises(ToolError, match="token is hidden"):
            await databases.query(f"select json_extract_string('{document}', '/token/0')", "uploads", context)


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
async def test_a_star_leaves_out_invisible_columns_as_the_server_does(database):
    async with opened(DATABASE_URL=database[1]) as databases:
        for sql, row in {
            "select * from staff": ["1", "ann"],
            "select * from staff join filtered using (id)": ["1", "ann"],
            "select note from staff": ["late"],
            "select *, note from staff": ["1", "ann", "late"],
            "select * from staff s where NOTE = 'late'": ["1", "ann"],
            "select shop.staff.* from shop.staff order by note": ["1", "ann"],
            "select s.*, f.* from filtered f join staff s on s.note = 'late'": ["1", "ann", "1"],
            "select * from (select note from staff) s": ["late"],
            "select * from (select * from staff where note > '') s": ["1", "ann"],
        }.items():
            assert await rows(databases, sql) == [row], sql
        for tables in "staff, filtered", "(select 1) one, staff", "staff s use index () join (select 1) one":
            with pytest.raises(ToolError, match="invisible column note"):
                await rows(databases, f"select * from {tables} where note = 'late'")
