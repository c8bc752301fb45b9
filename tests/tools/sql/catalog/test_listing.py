from bot.tools.sql.catalog.listing import listing
from bot.tools.sql.catalog.relations import relation
from bot.tools.sql.results import MAX_BYTES


def test_a_large_schema_shrinks_to_names_and_search_finds_the_rest():
    tables = [relation(f"shipments_{n}", [f"仓库{n}号"], [f"weight_{n} int"]) for n in range(2000)]
    tables.append(relation("wide", [], [f"measurement_{n} integer" for n in range(1600)]))
    found = {search: listing("SQL", tables, search) for search in ("", "int", "仓库1999", "measurement_1599", "nope")}
    assert all(len(text.encode()) < MAX_BYTES + 200 for text in found.values())
    assert "more names truncated" in found[""] and "shipments_0" in found["nope"]
    assert "weight_1999" in found["仓库1999"] and "truncated" not in found["仓库1999"]
    assert "measurement_1599 integer" in found["measurement_1599"]
    assert listing("SQL", tables, "Shipments_19").splitlines()[1].startswith("shipments_19 ")
