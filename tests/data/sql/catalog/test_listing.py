from bot.data.sql.catalog.listing import listing
from bot.data.sql.catalog.relations import Relation, bare
from bot.data.sql.catalog.shards import folded
from bot.data.sql.results import MAX_BYTES


def table(name, *columns, comment="", rows=0):
    body = f"({', '.join(f'{column} int' for column in columns)})"
    return Relation(name, dict.fromkeys(columns, "int"), body, comment, rows, sample=name)


def found(tables, search):
    return [each.name for each, _ in listing("SQL", folded(tables), search).described]


def test_a_large_schema_shrinks_to_names_and_search_finds_the_rest():
    tables = [table(f"shipments_{n}", f"weight_{n}", comment=f"仓库{n}号", rows=n) for n in range(2000)]
    tables.append(table("wide", *(f"measurement_{n}" for n in range(1600))))
    values = {each.name: "  values: " + "1, " * 300 for each in tables}
    searches = "", "int", "仓库1999", "measurement_1599", "nope", " ".join(each.name for each in tables)
    texts = {search: listing("SQL", folded(tables), search).text(values) for search in searches}
    assert all(len(text.encode()) <= MAX_BYTES for text in texts.values())
    assert "more names truncated" in texts[""] and "shipments_1999 /* 仓库1999号; ~1999 rows */" in texts["nope"]
    assert "weight_1999" in texts["仓库1999"] and "measurement_1599 int" in texts["measurement_1599"]
    assert found(tables, "Shipments_19")[0] == "shipments_19"


def test_tables_of_one_shape_are_one_line_with_their_range():
    shards = [table(f"log_{n}", "id", rows=5 * (n < 11)) for n in range(1, 12)]
    others = [table("log_12", "id", "added"), table("address1", "id"), table("address2", "id")]
    family, *rest = folded(sorted(shards, key=lambda each: each.name) + others)
    assert family.heading() == "log_10 /* ~5 rows; one of 11 tables of this shape, log_1 to log_11; ~50 rows in all */"
    assert family.sample == "log_10" and rest == others
    assert found(shards + others, "log_7 LOG_11") == ["log_7", "log_11"]


def test_a_search_gets_the_shard_that_it_names_and_otherwise_the_last_that_has_rows():
    months = [f"pay_{year}{month:02}" for year in (2031, 2032) for month in range(1, 13)]
    tables = [table(name, "fen", rows=7 if name <= "pay_203106" else 0) for name in months]
    wanted = {"pay": "203106", "pay_203103": "203103", "pay 2031-02": "203102", "pay_2031": "203106", "fen": "203106"}
    for search, month in wanted.items():
        ((shard, definition),) = listing("SQL", folded(tables), search).described
        assert shard.sample == f"pay_{month}" and definition.startswith(f"pay_{month} /* ~7 rows; one of 24"), search


def test_names_and_comments_rank_above_columns_and_live_tables_above_copies():
    tables = [
        table("coupons", "order_id", "充值_id", rows=9000),
        table("pay_order_bak", "id", comment="充值订单", rows=5000),
        table("pay_order", "id", comment="充值订单", rows=3),
        *(table(f"pay_order_20260{n}", "id", comment="充值订单", rows=10) for n in range(1, 6)),
        table("players", "id", comment="用户表"),
    ]
    for search in ("orders", "充值", "昨天的充值金额", "PAY_ORDER，充值"):
        assert found(tables, search)[:3] == ["pay_order_202605", "pay_order", "pay_order_bak"], search
    assert found(tables, "新增用户") == ["players"]


def test_a_name_loses_its_schema_and_quotes():
    assert [bare(name) for name in ("a", "s.a", '"s.x"."a.""b"', "s.`a b`")] == ["a", "a", 'a."b', "a b"]
