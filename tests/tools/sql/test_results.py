import random

from bot.tools.sql.engine import relation
from bot.tools.sql.results import MAX_BYTES, fit, schema


def test_any_result_fits_and_says_truncated_exactly_when_it_was_cut():
    dice = random.Random(3)
    for _ in range(60):
        width, longest = dice.choice([1, 3, 30]), dice.choice([3, 300, 20_000])
        count = dice.choice([0, 1, 5, 100, 101])
        rows = [[dice.choice("a星\n") * dice.randint(0, longest) for _ in range(width)] for _ in range(count)]
        kept = fit(["c"] * width, iter(rows), 100, MAX_BYTES)
        assert len(kept.text.encode()) < MAX_BYTES + 200
        assert kept.truncated == (kept.rows != rows) == ("truncated" in kept.text)


def test_one_long_cell_gets_all_the_room():
    assert not fit(["a", "plan"], iter([["1", "x" * 15_900]]), 100, MAX_BYTES).truncated
    assert len(fit(["a", "plan"], iter([["1", "x" * 90_000]]), 100, MAX_BYTES).rows[0][1]) > 15_900


def test_a_large_schema_shrinks_to_names_and_search_finds_the_rest():
    tables = [relation(f"shipments_{n}", [f"仓库{n}号"], [f"weight_{n} int"]) for n in range(2000)]
    tables.append(relation("wide", [], [f"measurement_{n} integer" for n in range(1600)]))
    found = {search: schema("SQL", tables, search) for search in ("", "int", "仓库1999", "measurement_1599", "nope")}
    assert all(len(text.encode()) < MAX_BYTES + 200 for text in found.values())
    assert "more names truncated" in found[""] and "shipments_0" in found["nope"]
    assert "weight_1999" in found["仓库1999"] and "truncated" not in found["仓库1999"]
    assert "measurement_1599 integer" in found["measurement_1599"]
    assert schema("SQL", tables, "Shipments_19").splitlines()[1].startswith("shipments_19 ")
