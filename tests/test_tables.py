import random

from wcwidth import wcswidth

from bot.display.blocks import Table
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
    assert layout(Table([name, name + "2"], [["1", "2"], ["3", "4"]])).endswith(f"{name}: 3\n{name}2: 4")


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
