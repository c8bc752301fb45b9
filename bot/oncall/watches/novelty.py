"""Whether rows that a watch found hold one that has not been told of. A line is a row of words.

An age or a running total would make a row new at every run. So a column that changes at two runs in a row is taken
for such a measure, and its figures are passed over until it stands still or an hour has gone by. What tells one row
from another is never a measure: a name such as job-17, a column named like an id, or one that acts like it.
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
_NAME_OR_FIGURE = re.compile(r"[A-Za-z_][\w.@/-]*|(?P<figure>\d[\w.:+-]*)", re.ASCII)
_ID_COLUMN = re.compile(r"(?i:(?:^|[_ ])(?:[pu]?id|uuid|no|sn))$|[a-z](?:Id|ID|No)$|[编单]号$")


def first_found(rows: list[Row], now: float) -> Found:
    """It is not yet known which columns move, so all are taken to."""
    checksums = _checksums(rows)
    return Found(told=rows, told_at=now, checksums=checksums, moving=list(range(len(checksums))))


def fresh_rows(found: Found, rows: list[Row], columns: Sequence[str], now: float) -> list[int]:
    """The places in `rows` of those that are news. Lines have no `columns`. Brings `found` up to date."""
    checksums = _checksums(rows)
    before = dict(enumerate(found.checksums))
    changed = [column for column, checksum in enumerate(checksums) if checksum != before.get(column)]
    measures = set(changed) & set(found.moving)
    measures -= {column for column, name in enumerate(columns) if _ID_COLUMN.search(name)}
    measures -= _acting_as_ids(found.told, rows, measures)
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


def _acting_as_ids(told: Sequence[Row], rows: Sequence[Row], measures: set[int]) -> set[int]:
    """Columns in which one of several alike rows has kept its value. An age would have moved in all of them."""
    before: set[tuple[object, int, str]] = set()
    for row in told:
        identity = _identity(row, measures)
        before.update((identity, column, cell) for column, cell in enumerate(row))
    identities = [_identity(row, measures) for row in rows]
    alike = Counter(identities)
    ids: set[int] = set()
    for row, identity in zip(rows, identities, strict=True):
        if alike[identity] > 1:
            ids.update(column for column, cell in enumerate(row) if (identity, column, cell) in before)
    return ids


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
    return tuple(_without_figures(cell) if column in measures else cell for column, cell in enumerate(row))


def _without_figures(cell: str) -> str:
    return _NAME_OR_FIGURE.sub(lambda word: _DIGITS.sub("0", word[0]) if word["figure"] else word[0], cell)


def _checksums(rows: Sequence[Row]) -> list[int]:
    columns: dict[int, list[str]] = {}
    for row in rows:
        for column, cell in enumerate(row):
            columns.setdefault(column, []).append(cell)
    return [zlib.crc32(json.dumps(sorted(cells)).encode()) for cells in columns.values()]
