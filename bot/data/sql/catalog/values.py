"""The values of a table's short lists, from its first rows and the server's statistics."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from bot.data.sql.driver import Driver, quoted
from bot.data.sql.hiding.patterns import looks_personal

ROWS, COLUMNS, WIDTH = 1000, 60, 30
SHORT, LONG = 12, 60  # a list of up to SHORT values is shown whole, and of a LONG one the commonest
TEXT = re.compile(r"(n?(var)?char|character|(ci|tiny)?text)[^[]*|", re.I)
INTEGER = re.compile(r"u?(tiny|small|medium|big)?int(eger)?\b[^[]*", re.I)


def values(connection: Driver, table: str, types: dict[str, str], mark: str, common: Iterable[Any]) -> str:
    """`common` holds a (column, value) for each value that the statistics know."""
    names = [
        n for n, kind in types.items() if (TEXT.fullmatch(kind) or INTEGER.fullmatch(kind)) and not looks_personal(n)
    ]
    if not (names := names[:COLUMNS]):
        return ""
    texts = {name for name in names if TEXT.fullmatch(types[name])}
    cells = [f"substr({quoted(n, mark)}, 1, {WIDTH + 1})" if n in texts else quoted(n, mark) for n in names]
    rows = connection.fetch(f"select {', '.join(cells)} from {table} limit {ROWS}")
    seen = {name: Counter(str(row[n]) for row in rows if row[n] is not None) for n, name in enumerate(names)}
    for name, value in common:
        seen.get(name, Counter())[value] += 1
    lists = [f"{name}: {shown}" for name in names if (shown := _short_list(seen[name], name in texts))]
    label = "values" if len(rows) < ROWS else "values in a sample (there may be others)"
    return f"  {label}: {'; '.join(lists)}" if lists else ""


def _short_list(seen: Counter[str], is_text: bool) -> str:
    if any(
        len(value) > WIDTH or not value.isprintable() or re.match(r"\d{4}-\d\d-|\d{9}|.+@", value) for value in seen
    ):
        return ""  # prose, dates, ids and addresses
    if not is_text:
        return ", ".join(sorted(seen, key=lambda n: (len(n), n))) if len(seen) <= min(SHORT, seen.total() - 1) else ""
    if len(seen) > max(SHORT, min(LONG, seen.total() // 3)):
        return ""
    return ", ".join(quoted(value, "'") for value, _ in seen.most_common(SHORT)) + ", …" * (len(seen) > SHORT)
