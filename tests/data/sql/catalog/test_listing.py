from bot.data.sql.catalog.listing import listing
from bot.data.sql.catalog.relations import Relation, bare, folded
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
    assert family.heading() == "log_11 /* the last of 11 tables of this shape, from log_1; ~50 rows in all */"
    assert family.sample == "log_10" and rest == others
    assert found(shards + others, "log_7") == ["log_11"]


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
