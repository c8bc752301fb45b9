"""Whether a table writes its decimals after a point or after a comma. `13,591` alone does not say."""

import re
from collections.abc import Sequence
from itertools import islice

from bot.data.uploads.values import MISSING, number

SAMPLE = 200  # of a column's cells with a mark, and of those without one

_ADDRESS = re.compile(r"\d{1,3}(\.\d{1,3}){3}")  # 10.244.123.101 only looks like a number


def decimal_mark(columns: Sequence[Sequence[str]], separator: str) -> str:
    """What the numbers prove comes first, then what they suggest, then the habit that goes with the separator."""
    proofs: list[str] = []
    hints: list[str] = []
    for cells in columns:
        marked = list(islice((cell for cell in cells if "." in cell or "," in cell), SAMPLE))
        if all(map(_ADDRESS.fullmatch, marked)):
            continue
        fitting = [mark for mark in ".," if all(number(cell, mark) for cell in marked)]
        if len(fitting) == 1:
            proofs += fitting
        elif fitting:
            hints.append(_hint(marked, cells))
    for votes in proofs, hints:
        if votes.count(",") != votes.count("."):
            return max(".,", key=votes.count)
    return "," if separator == ";" else "."


def _hint(marked: list[str], cells: Sequence[str]) -> str:
    """The decimal mark that a column suggests, if each of its marks has three digits after it. Empty if none."""
    unmarked = (cell for cell in cells if "." not in cell and "," not in cell and not MISSING.fullmatch(cell))
    readings = [number(cell, ".") for cell in islice(unmarked, SAMPLE)]
    wholes = [abs(float(reading[0])) for reading in readings if reading]
    if not wholes or max(wholes) >= 1000:
        return ""
    # Every number from 1,000 on has the mark and no smaller one has, so it most likely parts thousands.
    if "," in marked[0]:
        return "."
    # Programs do write 1.026 beside 19. But one that writes 19 for 19.000 writes 2.4 for 2.400.
    if any(cell.endswith("0") for cell in marked):
        return ","
    return ""
