"""Tables of one shape, whose names differ by a date or a number, are shown as one of them."""

import re
from dataclasses import replace

from bot.data.sql.catalog.relations import Relation, bare, in_order

FEWEST = 4  # fewer tables than this are listed one by one
NUMBER = re.compile(r"\d+(?:[_-]\d+)*")


def folded(tables: list[Relation]) -> list[Relation]:
    groups: dict[object, list[Relation]] = {}
    for table in tables:
        title = NUMBER.sub("#", f"{table.name} {table.comment}")
        shape = title, tuple(table.notes), tuple(table.columns.items())
        groups.setdefault(shape, []).append(table)
    kept = []
    for group in groups.values():
        if len(group) < FEWEST:
            kept += group
        else:
            kept.append(_family(group))
    return kept


def as_asked(table: Relation, words: list[str]) -> list[Relation]:
    """The shards that a search names, whole or by their date or number. Otherwise the table as it is."""
    plain_words = {word.rpartition(".")[2] for word in words}
    names = [name for name in table.shards if bare(name).lower() in plain_words]
    if not names:
        numbers = [_digits(word) for word in words if _is_about(word, table)]
        matching = {name: rows for name, rows in table.shards.items() if any(n in _digits(name) for n in numbers)}
        names = [_newest(matching)] if matching else []
    return [_shard(table, name) for name in names] or [table]


def _family(group: list[Relation]) -> Relation:
    members = {table.name: table for table in sorted(group, key=lambda table: in_order(table.name))}
    shards = {name: table.rows for name, table in members.items()}
    shown = members[_newest(shards)]
    indexed = [column for column in shown.indexed if all(column in table.indexed for table in group)]
    least_sure = next((table for table in group if table.counting != "exact"), shown)
    return replace(shown, shards=shards, indexed=indexed, counting=least_sure.counting)


def _newest(shards: dict[str, int]) -> str:
    """The last that has rows, since shards are often made long ahead of time. If none has, the first."""
    filled = [name for name, rows in shards.items() if rows]
    return filled[-1] if filled else next(iter(shards))


def _shard(family: Relation, name: str) -> Relation:
    if name == family.name:
        return family
    sample = name if family.sample else ""
    # A number in the comment, such as a month, was about another shard.
    return replace(family, name=name, rows=family.shards[name], sample=sample, comment=NUMBER.sub("#", family.comment))


def _is_about(word: str, family: Relation) -> bool:
    """Whether a word is a year or a date, or a part of the family's name with a number."""
    stem = NUMBER.sub("", word)
    if not stem:
        return len(_digits(word)) >= 4
    return bool(_digits(word)) and stem in NUMBER.sub("", family.name.lower())


def _digits(name: str) -> str:
    return "".join(re.findall(r"\d", name.rpartition(".")[2]))
