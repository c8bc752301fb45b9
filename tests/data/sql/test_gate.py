import random
from contextlib import suppress

import pytest

from bot.data.sql.gate import MAX_SQL, QueryRefused, check, untype


def passes(sql, dialect):
    with suppress(QueryRefused):
        check(sql, dialect, "danger".__eq__)
        return True
    return False


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "((select 1)) union table t;; -- end"),
        ("postgres", "select t.into, danger, $x$ danger(); $x$ from t where q like '%for update%'"),
        ("postgres", "explain (analyze, buffers) with a as (select replace(x, 'a', 'b') from t) select * from a"),
        ("postgres", r"select 'C:\', 地区, x #> '{a}' from 订单"),
        ("mysql", "select /*+ INDEX(t by_day) */ t.danger from t force index for join (by_day)"),
        ("mysql", "analyze format=json select 1"),
        ("mysql", "desc `update`"),
        ("postgres", "explain update t set a = 1"),
        ("postgres", "explain (format json, costs off) insert into t select 1"),
        ("postgres", "explain verbose delete from t"),
        ("mysql", "explain for connection 5"),
        ("duck", "pivot t on a using sum(b)"),
    ],
)
def test_reads_pass(dialect, sql):
    assert passes(sql, dialect)


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "-- nothing"),
        ("postgres", "explain analyze update t set a = 1"),
        ("postgres", "explain (costs, analyse) delete from t"),
        ("postgres", 'explain ("analyze") delete from t'),
        ("postgres", "explain update t set a = danger()"),
        ("postgres", "explain delete from t; delete from t"),
        ("mysql", "with a as (select 1) delete from t"),
        ("postgres", "select ('x'::text).danger"),
        ("postgres", 'select s."danger" /* */ ()'),
        ("postgres", "select 1 -- \r, danger()"),
        ("postgres", "select e'x' -- \n '\\' ', danger() --'"),
        ("postgres", 'select u&"d\\0061nger"()'),
        ("postgres", "select a$x$, danger(), b$x$"),
        ("postgres", "explain (analyze) create table t as select 1"),
        ("postgres", "select 1 from t for no key update"),
        ("mysql", "select \\Ninto outfile 'x'"),
        ("mysql", "select 1e1into outfile 'x'"),
        ("mysql", "select @a. into outfile 'x'"),
        ("mysql", "select 2--danger()"),
        ("mysql", "select 1 /* /* */, danger() -- */"),
        ("mysql", "select /*!50000 1 */"),
        ("mysql", "select /*+ Max_Execution_Time(0) */ 1"),
        ("mysql", "analyze table t"),
        ("mysql", "set statement max_statement_time = 0 for select 1"),
        ("duck", "explain analyze copy t to 'x'"),
    ],
)
def test_the_rest_is_refused(dialect, sql):
    assert not passes(sql, dialect)


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_text_in_a_literal_is_never_code_and_hides_none(dialect):
    dice = random.Random(2)
    for _ in range(1000):
        text = "".join(dice.choices([*"'\"`\\;#\n$星", "--", "/*", "*/", " into ", "danger()"], k=8))
        literal = "'" + (text.replace("\\", "\\\\") if dialect == "mysql" else text).replace("'", "''") + "'"
        assert passes(f"select {literal}", dialect)
        assert not passes(f"select {literal}, danger(), {literal}", dialect)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("select\xa0“a b” where x = ‘星海’ or y = ’’", "select \"a b\" where x = '星海' or y = ''"),
        ("select ‘O’Brien’, ‘a', 'b’", "select 'O''Brien', 'a', 'b'"),
        ("select ‘a’ where b = 'it’s\xa0“so”'", "select 'a' where b = 'it’s\xa0“so”'"),
        ("select ‘他说“好”’ -- don’t\n, ‘b’", "select '他说“好”' -- don’t\n, 'b'"),
        ("select 'a’, ‘b’", "select 'a', 'b'"),
    ],
)
def test_a_phone_keyboard_is_undone(typed, meant):
    assert untype(typed) == meant


def test_an_unknown_dialect_is_an_error():
    with pytest.raises(KeyError):
        check("select 1", "oracle")


@pytest.mark.timeout(20)  # each took minutes when every open mark was followed to the end
@pytest.mark.parametrize("piece", ["„a", "‚a", "/* "])
def test_marks_that_never_close_are_left_alone_in_linear_time(piece):
    typed = piece * (MAX_SQL // len(piece))
    assert untype(typed) == typed
