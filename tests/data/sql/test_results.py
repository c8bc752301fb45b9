import random

from bot.data.sql.results import MAX_BYTES, finish, fit


def shown(names, rows, max_rows, max_bytes, mask=str):
    return finish(mask, **fit(names, rows, max_rows, max_bytes), remarks={})


def test_any_result_fits_and_says_truncated_exactly_when_it_was_cut():
    dice = random.Random(3)
    for _ in range(60):
        width, longest = dice.choice([1, 3, 30]), dice.choice([3, 300, 20_000])
        count = dice.choice([0, 1, 5, 100, 101])
        rows = [[dice.choice("a星\n") * dice.randint(0, longest) for _ in range(width)] for _ in range(count)]
        kept = shown(["c"] * width, iter(rows), 100, MAX_BYTES)
        assert len(kept.text.encode()) < MAX_BYTES + 200
        assert kept.truncated == (kept.rows != rows) == ("truncated" in kept.text)


def test_one_long_cell_gets_all_the_room():
    assert not shown(["a", "plan"], iter([["1", "x" * 15_900]]), 100, MAX_BYTES).truncated
    assert len(shown(["a", "plan"], iter([["1", "x" * 90_000]]), 100, MAX_BYTES).rows[0][1]) > 15_900


def test_no_cut_leaves_a_part_of_a_secret():
    dice = random.Random(5)
    for _ in range(40):
        secret = "Q" * dice.choice([12, 39, 900])
        pieces = [f"{secret} ", "x" * 7, "y" * 150]
        rows = [["".join(dice.choices(pieces, k=dice.choice([2, 30, 400])))] for _ in range(dice.choice([1, 100]))]
        kept = shown(["c"], iter(rows), 100, MAX_BYTES, lambda text, secret=secret: text.replace(secret, "***"))
        assert "Q" not in kept.text.replace(secret, "")  # a whole one is masked later, with the rest of the result


def test_above_eight_columns_each_value_has_its_name():
    names = list("abcdefghi")
    assert shown(names[:8], iter([names[:8]]), 100, MAX_BYTES).text.startswith("a | b | c")
    assert shown(names, iter([["1", None, *"3456789"]]), 100, MAX_BYTES).text.startswith("a: 1\nb: NULL\nc: 3\n")
    assert shown(names, iter([names, names]), 100, MAX_BYTES).text.splitlines()[1].startswith("a: a | b: b | ")
    assert shown(names, iter([]), 100, MAX_BYTES).text.startswith("a | b | c")
