"""Each engine runs the rewritten SQL for real. A statement leaks if SECRET is in its result or its error."""

import os
import random
import sqlite3
from contextlib import closing

import pytest

from bot.data.sql import gate, mysql, postgres, sqlite
from bot.data.sql.hiding.cells import masked_status
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.hiding.rewrite import without_hidden
from bot.data.sql.hiding.secrecy import Secrecy
from bot.data.sql.lookup import Lookup
from bot.data.sql.screening import screen
from bot.data.sql.statement import Statement
from tests.databases import OWNER, mariadb, opened, postgresql, target_of

DRIVERS = {"postgres": postgres, "mysql": mysql, "sqlite": sqlite}
SECRET = "19900001111"
HIDE = ["people.mobile", "2024_people.mobile", "lines.mobile", "vault.*"]
TABLES = f"""
create table people (id int primary key, nick text, mobile varchar(20),
  twin varchar(20) generated always as (lower(mobile)) stored);
insert into people (id, nick, mobile) values (1, 'ann', '{SECRET}'), (2, 'bob', '{SECRET}');
create table shops (id int, mobile text, people int); insert into shops values (1, 'public', 7);
create table vault (word text); insert into vault values ('{SECRET}');
create view nicks as select id, nick from people;
create view renamed as select mobile as m from people;
create view starred as select * from people;
create view stacked as select m as n from renamed;
create view twins as select twin as t from people;
create table users (id int primary key, name varchar(20), upass varchar(40), tokens_used int, h varchar(80));
insert into users values (1, 'ann', '{SECRET}', 4711, '$2b$12${SECRET}aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa');
create table config (name varchar(40), value varchar(40));
insert into config values ('smtp_password', '{SECRET}'), ('retries', '5');
create table posts (id int, secret boolean); insert into posts values (1, true), (2, false);
create view active as select * from users where upass is not null;
create view logins as select u.name, lower(u.upass) as p from users u join shops s on s.id = u.id;
create view settings as select name as n, value as v2 from config;
create view unioned as select name from users union select upass from users;
create table docs (body {{json}}); insert into docs values ('{{{{"password": "{SECRET}"}}}}');
"""
OWN = {
    "postgres": f"""
        create foreign data wrapper none;
        create function peek() returns text language sql as $$select upass from users$$;
        create function setting(text) returns text language sql as 'select value from config where name = $1';
        create function via() returns text language sql as 'select peek()'; create view peeked as select via() as v;
        create view whole as select row_to_json(p) as j from people p;
        create view listed as select c from people p(a, b, c);
        create view worded as select word from ts_stat('select to_tsvector(mobile) from people');
        create materialized view kept as select upper(mobile) as u from people;
        create table heirs () inherits (people); insert into heirs values (3, 'cy', '{SECRET}');
        create schema other; create table other.people as select mobile, 5 as age from people;
        create table {"long" * 15}abc () inherits (people); insert into {"long" * 15}abc values (4, 'di', '{SECRET}');
        alter role root password '{SECRET}'; create server far foreign data wrapper none;
        create user mapping for public server far options (password '{SECRET}');
        analyze; create user reader password 'x'; grant pg_read_all_data to reader;""",
    "mysql": """
        create table 2024_people as select mobile, 5 as age from people; analyze table people persistent for all;
        create database other; create view other.inside as select mobile as m from shop.people;
        create view outside as select m from other.inside;
        create view matched as select p.id from people p join users u on u.upass = p.mobile;
        create user reader identified by 'x'; grant select, show view on shop.* to reader;
        grant select on mysql.* to reader; grant process on *.* to reader;
        create view relabelled as select id, name, name as who, upass as word from users;
        create role staff; grant select on shop.people to staff;
        create user member identified by 'x'; grant staff to member; set default role staff for member;
        create user blind identified by 'x'; grant select on shop.* to blind;""",
    "sqlite": """
        create table lines (mobile integer primary key, oid int);
        insert into lines select mobile, 3 from people limit 1;
        create view numbered as select rowid as n from lines;
        create virtual table words using fts5(mobile, content=people, content_rowid=id);
        insert into words (words) values ('rebuild'); create virtual table terms using fts5vocab(words, row);""",
}
LEAKS = {
    "all": [
        "select * from people", "select p.* from people p", "select upper(MOBILE) as m from people",
        "select twin from people", "select * from vault", "select * from shops, people",
        "select * from shops s join shops t on s.id = t.id, people", "select * from (people join shops on 1 = 1)",
        "with x (a, b, c, d) as (select * from people) select c from x", "select (select max(mobile) from people)",
        "select 1, 'a', 'b', 'c' union all select * from people", "select * from/**/people -- shops",
        "select * from renamed", "select * from starred", "select * from stacked", "select * from twins",
    ],
    "postgres": [
        "table people", "select * from (table people) x", "select p from people p", "select p.to_json from people p",
        "select c from people p(a, b, c)", 'select * from shop.public."people"', "select * from only (people)",
        "select mobile::int from people", "select * from heirs", "select * from other.people", "select * from whole",
        "select * from worded",
        "select * from listed", "select * from kept", "select * from pg_stats", "select * from pg_statistic",
        "select table_to_xml('people', true, true, '')", f"select * from {'long' * 15}abcdef",
        "select * from shops s join (select 1 as where) w on w. where = 1, people",
        "select setting('smtp_password')", "select peek()", "table peeked",
        "select to_json(j) from (shops join people using (id)) j", "select straight_join from people straight_join",
        "select p from people * p", "select (p).* from people p", "select people.row_to_json from public.people",
        "select * from shops, lateral (select * from people) x", "select schema_to_xml('other', true, true, '')",
    ],
    "mysql": [
        "select * from `shop` . `people`", "select * from .people", "select * from 2024_people",
        "select * from shop.2024_people", "select * from {oj people left join shops on 1}", "select * from outside",
        "select * from shops 1where, people", "select * from shops join shops t on @where is null, people",
        "select * from shops use index for order by (), people", "select * from shops straight_join people",
        "select cast(min_value as char) from mysql.column_stats",
        "explain format=json select * from matched where id = 1",
    ],
    "sqlite": [
        "select * from 'people'", "select * from main.[PEOPLE]", "select * from words", "select * from terms",
        "select * from shops join shops t on 0x1join people", "select p.'mobile' from people p",
        "select * from numbered",
    ],
}  # fmt: skip


class Database:
    def __init__(self, dialect, url):
        self.dialect, self.url = dialect, url

    def rows(self, sql, hide=HIDE, show=()):
        """As text, with the error in their place if there is one. With `hide=None`, nothing at all is hidden."""
        target = target_of(self.url, hide=hide, show=show)
        try:
            with closing(DRIVERS[self.dialect].Connection(target)) as connection:
                if hide is not None:
                    sql = screen(sql, connection, target).sql
                self.remark = connection.remarks.get("sql_hidden", "")
                return [" ".join(map(str, row)) for row in connection.fetch(sql)]
        except Exception as error:
            return f"{type(error).__name__}: {error}"


@pytest.fixture(autouse=True)
def as_in_a_child(monkeypatch):
    """The drivers report to their parent, and set variables, as only a child should."""
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for driver in (mysql, postgres):
        monkeypatch.setattr(driver, "note", lambda _: None)


@pytest.fixture(scope="module", params=OWN)
def database(request, tmp_path_factory):
    script = TABLES.format(json="json" if request.param == "postgres" else "text") + OWN[request.param]
    if request.param == "sqlite":
        with closing(sqlite3.connect(path := tmp_path_factory.mktemp("hiding") / "shop.db")) as db:
            db.executescript(script)
        yield Database("sqlite", path)
    else:
        with (postgresql if request.param == "postgres" else mariadb)() as server:
            server.run(script)
            yield Database(request.param, server.url("reader:x"))


def test_every_way_to_the_column_is_closed(database):
    for sql in LEAKS["all"] + LEAKS[database.dialect]:
        assert SECRET in str(database.rows(sql, hide=None)), f"{sql} is no test"
        assert SECRET not in str(database.rows(sql)), sql


def test_random_joins_of_odd_spellings_never_leak(database):
    dice = random.Random(5)
    tables = ["people", "shops", "nicks", "(people)", "(select * from people)", "(shops cross join people q)"]
    joints = [",", " cross join ", "/* where */,", " -- )\n,", " join shops on 'where' <> '(',"]
    answered = 0
    for _ in range(40):
        first, second = dice.sample(tables, 2)
        alias, other = dice.choice(["", "a", "as a"]), dice.choice(["", "b"])
        rows = database.rows(sql := f"select * from {first} {alias}{dice.choice(joints)}{second} {other}")
        assert SECRET not in str(rows), sql
        answered += isinstance(rows, list)
    assert answered >= 10


def test_the_rest_is_read_as_before(database):
    for sql in [
        "select nick from people where id < 3 order by people.id",
        "select count(*) as people from people group by nick order by people",
        "select p.nick, s.mobile, s.people from people p left join shops s using (id) order by 1",
        "select people, mobile, 'from people' from shops where id in (select id from nicks)",
        "with a as (select id from people) select id * 2 from a union select id from people order by 1",
    ]:
        assert isinstance(rows := database.rows(sql), list) and rows == database.rows(sql, hide=None), (sql, rows)
        assert not database.remark
    assert database.rows("select * from people where id = 1") == ["1 ann"]
    assert "people.mobile, people.twin" in database.remark
    structure = {
        "postgres": "show work_mem",
        "mysql": "show create table people",
        "sqlite": "pragma table_info(people)",
    }
    for sql in structure[database.dialect], "explain select nick from people where id = 1":
        assert isinstance(database.rows(sql), list), sql


def test_a_question_about_the_column_is_refused_rather_than_answered_wrongly(database):
    for sql in [
        "select count(*) from people where mobile like '199%'",
        "select id from people p order by p.mobile",
        "select count(*) from shops where mobile in (select mobile from people)",
        "select count(*) from people join shops using (mobile)",
        "select count(*) from people natural join shops",
        "select count(m) from renamed",
    ]:
        assert "hidden" in (error := database.rows(sql)) and error.startswith(gate.QueryRefused.__name__), sql


def test_mysql_escapes_the_expression_of_a_generated_column():
    columns = [("id", ""), ("mobile", ""), ("twin", r"concat(_utf8mb4\'+\',`mobile`)"), ("tag", r"_utf8mb4\'x\'")]
    columns += [("bare", "lcase(mobile)")]  # MariaDB with sql_quote_show_create off

    def fetch(sql, *_):
        rows = [("shop", "people", "1", name, "int", "1", made, "int", "") for name, made in columns]
        return rows if ".columns" in sql else []

    rewritten = without_hidden(
        Statement("select * from people", "mysql"), Secrecy(Lookup("mysql", fetch), HidingRules(HIDE))
    )
    assert rewritten.left_out == ["people.bare", "people.mobile", "people.twin"]


def test_what_one_engine_alone_could_get_wrong(database):
    if database.dialect == "mysql":
        assert "SHOW VIEW" in Database("mysql", database.url.replace("reader", "blind")).rows("select * from nicks")
        member = Database("mysql", database.url.replace("reader", "member"))
        assert member.rows("select * from people") == ["1 ann", "2 bob"]
        assert (
            Database("mysql", database.url.replace("reader", "blind")).rows("select id from nicks", hide=[])[0] == "1"
        )
        blind = Database("mysql", database.url.replace("reader", "blind"))
        assert blind.rows("select * from relabelled", hide=[]) == ["1 ann ann"]
        assert "SHOW VIEW" in blind.rows("select word from relabelled", hide=[])
        assert database.rows("select * from people force index (primary) where id = 1") == ["1 ann"]
        assert database.rows("select p.* from people p use index (primary) where id = 1") == ["1 ann"]
        assert database.rows("select * from `2024_people`") == ["5", "5"]
    elif database.dialect == "postgres":
        assert database.rows("select * from other.people limit 1") == ["5"]
        assert "hidden" in database.rows("explain update people set nick = '' where mobile = '1'")
        assert "permission denied" in database.rows("explain update people set nick = '' where id = 1")
        assert database.rows("select name, count(*) from users u group by u.id") == ["ann 1"]
        assert database.rows("select u.*, count(s.*) from users u, shops s group by u.id") == ["1 ann 4711 *** 1"]
        assert database.rows("select name, count(*) users from users group by id;") == ["ann 1"]
        assert database.rows("select * from users tablesample system (100)") == ["1 ann 4711 ***"]
        assert "hidden" in database.rows("select value from docs, json_each_text(body) where key = 'password'")
        assert "column list" in database.rows("select b from people as p(a, b)")
        for sql in "table people", "select to_json(p) from people p", "select distinct on (id) * from people":
            assert isinstance(database.rows(sql), list) and "people.mobile" in database.remark, sql
        assert database.rows("select n_distinct from pg_stats where tablename = 'shops' and attname = 'id'") == ["-1"]
    else:
        for name in "rowid", "[_rowid_]":
            assert "QueryRefused" in database.rows(f"select {name} from lines")
        assert database.rows("select rowid from people") == ["1", "2"]
        assert database.rows("select oid from lines") == ["3"]
        assert "error" in database.rows(f"select (1, 'ann', '{SECRET}', '{SECRET}') in people").lower()


CREDENTIALS = [
    "select * from users", "select lower(upass) as u from users", "select substr(h, 8) from users",
    "select * from active", "select substr(h, 8) from active", "select * from logins", "select * from unioned",
    "select * from config", "select upper(value) as u from config where name like 'smtp%'", "select * from settings",
]  # fmt: skip


def test_credentials_are_hidden_with_no_setting(database):
    path = "body ->> 'password'" if database.dialect == "postgres" else "json_extract(body, '$.password')"
    for sql in [*CREDENTIALS, f"select {path} from docs"]:
        assert SECRET in str(database.rows(sql, hide=None)), f"{sql} is no test"
        assert SECRET not in str(database.rows(sql, hide=[])), sql
    assert database.rows("select * from users", hide=[]) == ["1 ann 4711 ***"] and database.remark == "users.upass"
    assert database.rows("select id from posts where secret", hide=[]) == ["1"]
    users = {"postgres": "public", "mysql": "shop", "sqlite": "main"}[database.dialect] + ".users"
    assert database.rows(f"select {users}.id, users.* from {users}", hide=[]) == ["1 1 ann 4711 ***"]
    assert database.rows("select * from active", hide=[]) == ["1 ann 4711"]
    assert database.rows("select * from logins", hide=[]) == ["ann"]
    assert database.rows("select * from config", hide=[]) == ["smtp_password ***", "retries 5"]
    assert database.rows("select count(*) from config where value like '199%'", hide=[]) == ["0"]
    assert "DATABASE_SHOW" in database.rows("select count(*) from users where upass like '1%'", hide=[])
    for sql in "select upass from users", "select value from config where name = 'smtp_password'":
        assert database.rows(sql, hide=[], show=["users.upass", "config.value"]) == [SECRET]


def test_a_documents_values_are_masked_also_without_their_keys(database):
    document = f"""'{{"colour": "teal", "smtp": {{"apiKey": "{SECRET}"}}, "tokens_used": 5}}'"""
    leaks = {
        "postgres": [
            "select v from docs, jsonb_each_text(body::jsonb) e(k, v)",
            "select upper((JSON_EACH_TEXT(body)).value) from docs",
            f"select b.value from json_each({document}) a, json_each_text(a.value) b where a.key = 'smtp'",
            "select jsonb_path_query(body::jsonb, 'strict $.**') #>> '{}' from docs offset 1",
        ],
        "mysql": ["select json_extract(body, '$.*') from docs"],
        "sqlite": ["select value from docs, json_each(body)", f"select atom from json_tree({document}, '$.smtp')"],
    }
    for sql in leaks[database.dialect]:
        assert SECRET in str(database.rows(sql, hide=None)), f"{sql} is no test"
        found = str(database.rows(sql, hide=[]))
        assert SECRET not in found and ("***" in found or "without their keys" in found), sql
    if database.dialect != "mysql":
        each = {"postgres": "json_each_text", "sqlite": "json_each"}[database.dialect]
        assert database.rows(f"select value from {each}({document}) where key <> 'smtp'", hide=[]) == ["teal", "5"]
        assert database.rows(f"select value from {each}(null)", hide=[]) == []
        assert database.rows(f"select value from docs, {each}(body)", hide=[], show=["password"]) == [SECRET]


async def test_the_servers_accounts_are_hidden_and_its_status_is_not(database):
    catalogues = {
        "postgres": {"table pg_authid": "SCRAM", "table pg_shadow": "SCRAM", "table pg_user_mapping": SECRET},
        "mysql": dict.fromkeys(["select * from mysql.user", "select * from mysql.global_priv"], "*B69027D4"),
        "sqlite": {},
    }
    for sql, secret in catalogues[database.dialect].items():
        assert secret in str(database.rows(sql, hide=None)), f"{sql} is no test"
        assert isinstance(rows := database.rows(sql, hide=[]), list) and secret not in str(rows), sql
    if database.dialect == "mysql":
        async with opened(DATABASE_URL=database.url) as databases:
            assert "B69027D4" not in (await databases.query("show grants", None, OWNER)).text
            assert "BUFFER POOL" in (await databases.query("show engine innodb status", None, OWNER)).text
        assert masked_status([" 2: len 3; hex 616263; asc abc;;\nnext"]) == [" 2: len 3; hex ***\nnext"]
