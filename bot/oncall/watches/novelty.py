"""Whether rows that a watch found hold one that has not been told of. A line is a row of words.

An age or a running total would make a row new at every run. So a column that changes at two runs in a row is taken
for such a measure, and its digits are passed over until it stands still or an hour has gone by.
"""

import json
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence

from bot.store.watches import Found

Row = list[str]

HELD_BACK_SECONDS = 3540  # a little under an hour, since an hourly run is never exactly on time
_DIGITS = re.compile(r"\d+")


def first_found(rows: list[Row], now: float) -> Found:
    """It is not yet known which columns move, so all are taken to."""
    checksums = _checksums(rows)
    return Found(told=rows, told_at=now, checksums=checksums, moving=list(range(len(checksums))))


def fresh_rows(found: Found, rows: list[Row], now: float) -> list[int]:
    """The places in `rows` of those that are news. Brings `found` up to date."""
    checksums = _checksums(rows)
    before = dict(enumerate(found.checksums))
    changed = [column for column, checksum in enumerate(checksums) if checksum != before.get(column)]
    measures = set(changed) & set(found.moving)
    if now - found.told_at >= HELD_BACK_SECONDS:
        measures = set()
    found.checksums = checksums
    found.moving = changed

    fresh = _not_among(found.told, rows, measures)
    if fresh:
        found.told = rows
        found.told_at = now
    elif not _not_among(found.told, rows, measures=()):  # rows only went away, and are news if they come back
        found.told = rows
    return fresh


def _not_among(told: Sequence[Row], rows: Sequence[Row], measures: Collection[int]) -> list[int]:
    known = Counter(_identity(row, measures) for row in told)
    fresh = []
    for number, row in enumerate(rows):
        identity = _identity(row, measures)
        if known[identity]:
            known[identity] -= 1
        else:
            fresh.append(number)
    return fresh


def _identity(row: Row, measures: Collection[int]) -> tuple[str, ...]:
    return tuple(_DIGITS.sub("0", cell) if column in measures else cell for column, cell in enumerate(row))


def _checksums(rows: Sequence[Row]) -> list[int]:
    columns: dict[int, list[str]] = {}
    for row in rows:
        for column, cell in enumerate(row):
            columns.setdefault(column, []).append(cell)
    return [zlib.crc32(json.dumps(sorted(cells)).encode()) for cells in columns.values()]
