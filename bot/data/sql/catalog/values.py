"""What the schema says of a table's values: short lists, ranges, and the keys of JSON documents."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from bot.data.sql.catalog import documents, ranges
from bot.data.sql.catalog.sampling import Sampler, TableSample
from bot.data.sql.driver import quoted
from bot.data.sql.hiding.samples import is_hidden_value
from bot.masking import is_credential_name

MAX_COLUMNS = 60
MAX_WIDTH = 30
SHORT = 12  # a list of no more values is shown whole
LONG = 60  # of a list of no more, the commonest are shown
SHORT_CODE = 5  # characters; longer text with a digit in it may be a key

_DATE_ID_OR_ADDRESS = re.compile(r"\d{4}-\d\d-|\d{9}|.+@")


def lines_of(sampler: Sampler, columns: list[str], common: Sequence[Sequence[str]]) -> str:
    """`columns` are those that may be shown. `common` holds a column and a value for each that the statistics know."""
    columns = [column for column in columns if sampler.kind(column)][:MAX_COLUMNS]
    if not columns:
        return ""
    sample = sampler.sample(columns)
    holds_settings = _drop_named_secrets(sample)
    seen = {column: Counter(row[column] for row in sample.rows if column in row) for column in columns}
    if not holds_settings:
        _add_common(seen, common)

    lists = {}
    keys = {}
    others = {}
    for column, values in seen.items():
        kind = sampler.kind(column)
        if kind == "json" or (kind == "text" and documents.look_like_json(values)):
            keys[column] = documents.keys_of(sampler.documents(column))
        elif kind in ("text", "integer") and (shown := _short_list(values, kind == "text")):
            lists[column] = shown
        else:
            others[column] = list(values)
    found = ranges.ranges_of(sampler, others, may_query=not sample.is_whole and not holds_settings)
    exact = {each.column: each.text for each in found if each.is_exact or sample.is_whole}
    sampled = {each.column: each.text for each in found if each.column not in exact}

    part = "a sample" if sample.has_newest else "the oldest rows only"
    lines = [
        _line("values" if sample.is_whole else f"values in {part} (there may be others)", lists),
        _line("ranges", exact),
        _line(f"ranges in {part} (they may be wider)", sampled),
        _line("JSON keys in a sample", keys),
    ]
    return "\n".join(filter(None, lines))


def _drop_named_secrets(sample: TableSample) -> bool:
    """In a row such as ('smtp_password', 'x'), any other cell may be the secret. Returns whether there is one."""
    cells = {cell for row in sample.rows for cell in row.values()}
    names = set(filter(is_credential_name, cells))
    for row in sample.rows:
        naming = {column: cell for column, cell in row.items() if cell in names}
        if naming:
            row.clear()
        if len(naming) == 1:  # of two, either may be the secret
            row.update(naming)
    return bool(names)


def _add_common(seen: dict[str, Counter[str]], common: Iterable[Sequence[str]]) -> None:
    for column, value in common:
        if column in seen:
            seen[column][value] += 1


def _short_list(seen: Counter[str], is_text: bool) -> str:
    if len(seen) > LONG or not all(map(_is_short_name, seen)):
        return ""
    repeats = seen.total() > len(seen)
    if not is_text:
        in_order = sorted(seen, key=lambda number: (len(number), number))
        return ", ".join(in_order) if repeats and len(seen) <= SHORT else ""
    if len(seen) > max(SHORT, seen.total() // 3):
        return ""
    if any(_may_be_a_key(value) for value, count in seen.items() if count == 1) and len(seen) > seen.total() / 2:
        return ""
    shown = [quoted(value, "'") for value, _ in seen.most_common(SHORT)]
    if len(seen) > SHORT:
        shown.append("…")
    return ", ".join(shown)


def _is_short_name(value: str) -> bool:
    """Not prose, a date, an id, an address or a secret."""
    if len(value) > MAX_WIDTH or not value.isprintable():
        return False
    return not _DATE_ID_OR_ADDRESS.match(value) and not is_hidden_value(value)


def _may_be_a_key(value: str) -> bool:
    return len(value) > SHORT_CODE and not all(char.isalpha() or char in " _./-" for char in value)


def _line(label: str, texts: dict[str, str]) -> str:
    parts = [f"{column}: {text}" for column, text in texts.items() if text]
    return f"  {label}: {'; '.join(parts)}" if parts else ""
