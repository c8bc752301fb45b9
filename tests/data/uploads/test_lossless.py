"""The property: a conversion does not lose what was written.

For any column of cells:
1. each cell is stored as written, or the report shows how its column was converted;
2. a stored number has the digits that were written, in their order, and no others;
3. two cells that differ in a letter or a digit are never stored as one value, unless they are one amount.
"""

import random
import re
from decimal import Decimal

import pytest

from bot.data.uploads.columns import read_column
from bot.data.uploads.report import ReportNotes

NUMBERS = ["#", "#.#", "#.#0", "#,###.##", "#.###,##", "(#.#)", "#-", "¥#", "# ms", "#.#%", "#万", "'#", '="0#"', "`#"]
CODES = ["0##", "1#.1##.2##.1##", "#¹", "#.#²", "①#", "'s-#", "'t Zand", "v#", "#" * 19, "#.#.#", "+86" + "#" * 11]
DATES = ["202#-0#-1#", "1#.0#.202#", "2026-03-1# 10:00:00.0000000#", "2026-03-1²", "3#:0#:00"]


def digits(text):
    return re.sub(r"[^0-9]", "", text).strip("0")


def columns(seed):
    chance = random.Random(seed)
    for _ in range(2500):
        forms = chance.sample(NUMBERS + CODES + DATES, chance.randint(1, 2)) + ["#.#"] * chance.randint(0, 1)
        yield [(form, re.sub("#", lambda _: chance.choice("12"), form)) for form in forms * 3]


@pytest.mark.parametrize(("mark", "in_sheet"), [(".", False), (",", False), (".", True)])
def test_a_conversion_loses_nothing(mark, in_sheet):
    kinds = set()
    for made in columns(mark + str(in_sheet)):
        notes, cells = ReportNotes("en"), [cell for _, cell in made]
        _, kind, values = read_column("v", cells, list(range(len(cells))), mark, in_sheet, notes)
        kinds.add(kind.partition("(")[0])
        assert list(values) == cells or "Converted: v (" in "".join(notes.lines()), cells
        is_number = kind.startswith(("BIGINT", "DECIMAL", "DOUBLE"))
        plain = {}
        for (form, cell), value in zip(made, values, strict=True):
            assert form not in CODES or (kind, value) == ("VARCHAR", cell), cells
            if is_number:
                assert digits(value) == digits(cell), cells
                assert form not in ("#.#", "#.#0") or plain.setdefault(Decimal(value), cell) == cell, cells
            elif kind == "TIMESTAMP":
                assert ".0000000" not in cell, cells
    assert kinds >= {"BIGINT", "DECIMAL", "DATE", "INTERVAL", "VARCHAR"}
