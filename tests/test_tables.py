import random
from decimal import Decimal

import pytest
from wcwidth import wcswidth

from bot.display.blocks import Table
from bot.display.results import preview, readable
from bot.display.tables import layout


def test_a_grid_aligns_by_display_width_with_numbers_on_the_right():
    table = Table(["game", "total"], [["星海", "1,204.5"], ["👨‍👩‍👧 x", "-7"], ["Dune II", None]])
    assert layout(table).split("\n") == [
        "game       total",
        "-------  -------",
        "星海     1,204.5",
        "👨‍👩‍👧 x          -7",
        "Dune II     NULL",
    ]


def test_null_empty_text_and_the_word_null_differ():
    table = Table(["id", "note"], [["1", None], ["2", ""], ["3", "NULL"]])
    assert layout(table).split("\n")[2:] == [" 1  NULL", " 2", ' 3  "NULL"']
    assert layout(table, 5) == 'id: 1\nnote: NULL\n\nid: 2\nnote:\n\nid: 3\nnote: "NULL"'


def test_newlines_stay_inside_their_cell():
    table = Table(["k", "v"], [["a", "x\r\ny"], ["b", "z"]])
    assert layout(table) == "k  v\n-  -\na  x\n   y\n-  -\nb  z"
    assert layout(table, 3) == "k: a\nv: x\n  y\n\nk: b\nv: z"


def test_no_rows_keep_the_column_names():
    assert layout(Table(["id", "name"], [])) == "id  name\n--  ----"
    assert layout(Table(["id", "name"], []), 5) == "id, name"


def test_a_grid_is_used_up_to_the_exact_width():
    table = Table(["a", "b"], [["数" * 18, "xy"]])
    assert "--" in layout(table, 40)
    assert layout(table, 39).startswith("a: ")


def test_a_long_name_is_whole_on_the_first_card_and_stays_distinct():
    name = "sum(case when status = 'paid' then amount end)"
    assert layout(Table([name], [["1"], ["2"]])) == f"{name}: 1\n\nsum(case when status = …: 2"
    assert layout(Table([name, name + "2"], [["a", "b"], ["c", "d"]])).endswith(f"{name}: c\n{name}2: d")


def test_a_table_of_numbers_folds_its_names_to_stay_a_table():
    table = Table(["game", "revenue_this_month", "revenue_last_month"], [["Go", "1", "2"], ["Dune", "30", "40"]])
    assert layout(table).split("\n") == [
        "game  revenue_this_  revenue_last_",
        "              month          month",
        "----  -------------  -------------",
        "Go                1              2",
        "Dune             30             40",
    ]


@pytest.mark.parametrize(
    ("name", "cells", "shown"),
    [
        ("x", ["2388.0000", None], ["2,388", None]),
        ("revenue_last_month", ["-1234.5000", "-0.2500"], ["-1,234.50", "-0.25"]),
        ("count(user_id)", ["1234567"], ["1,234,567"]),
        ("订单数", ["2026"], ["2,026"]),
        *((name, ["2026", "1999"], None) for name in ("x", "user_id", "sales_year", "account", "订单号")),
        ("year", ["2026.0000"], None),
        ("x", ["1.10", "1.1"], None),
        ("amount", ["007", "1234"], None),
        ("userId", ["12345678.0"], None),
        ("order_sn", ["12345678.0"], None),
        ("totalAmount", ["12345"], ["12,345"]),
    ],
)
def test_amounts_are_grouped_and_keys_stay_exact(name, cells, shown):
    assert readable(Table([name], [[cell] for cell in cells])).rows == [[cell] for cell in shown or cells]


def test_a_readable_number_has_the_same_value():
    rng = random.Random(2)
    for _ in range(300):
        numbers = [
            Decimal(rng.randint(-(10**6), 10**6) * 10 ** rng.randrange(4)).scaleb(-rng.randrange(9)) for _ in "abc"
        ]
        shown = readable(Table(["total"], [[f"{number:f}"] for number in numbers]))
        assert [Decimal(cell.replace(",", "")) for (cell,) in shown.rows] == numbers


def test_only_a_result_that_is_both_wide_and_long_is_previewed():
    wide = Table([f"c{n}" for n in range(10)], [["some text"] * 10] * 30)
    assert len(preview(wide).rows) == 4
    assert preview(Table(wide.columns, wide.rows[:4])) is preview(Table(["n"], [["1"]] * 100)) is None


def test_a_cell_cannot_steer_the_terminal():
    assert layout(Table(["v"], [["\x1b[2J\x9b\u202e\ud800"]])).endswith("␛[2J\ufffd\ufffd\ufffd")


def test_random_tables_keep_every_value_and_grids_fit():
    rng = random.Random(1)
    words = ["a", "数据", "😀", "❤️", "e\u0301", "12", "-3.5", "longer_word", "x\ny"]
    for _ in range(300):
        columns = [f"c{n}" for n in range(rng.randint(1, 5))]
        rows = [[" ".join(rng.choices(words, k=rng.randint(1, 3))) for _ in columns] for _ in range(rng.randint(0, 4))]
        text = layout(Table(columns, rows), width := rng.choice([20, 40, 100]))
        expected = " ".join(value for row in rows for value in row).split()
        assert all(name in text for name in columns)
        assert sorted(word for word in text.split() if word in expected) == sorted(expected)
        if "\n--" in text:
            assert max(map(wcswidth, text.split("\n"))) <= width
