"""Which tables some words are about."""

import re
from itertools import pairwise

from bot.data.sql.catalog.relations import NUMBER, Relation

MAX_WORDS = 40
STALE = re.compile(r"(?<![a-z])(bak|backup|old|tmp|temp|copy|deprecated)(?![a-z])|备份|废弃|临时")


def words_of(search: str) -> list[str]:
    return re.findall(r"[\w.$-]+", search.lower())[:MAX_WORDS]


def ranked(tables: list[Relation], words: list[str]) -> list[Relation]:
    """The best match first; without words, the largest live table first."""
    terms = set(words) | {word.removesuffix("s") for word in words if len(word) > 3}
    for run in re.findall(r"[\u3400-\u9fff]{3,}", " ".join(words)):  # Chinese has no spaces, and most words are pairs
        terms |= set(map("".join, pairwise(run[:MAX_WORDS])))
    scores = [(_score(table, words, terms) if words else 1, table) for table in tables]
    order = [(score / (3 if _is_stale(table) else 1), table.rows, table) for score, table in scores if score]
    return [table for *_, table in sorted(order, key=lambda entry: entry[:2], reverse=True)]


def is_named(table: Relation, words: list[str]) -> bool:
    names = [table.name, *table.members, *([NUMBER.sub("", table.name).rstrip("_")] if table.members else [])]
    plain = (name.lower().replace('"', "").replace("`", "") for name in names)
    return any(name in words or name.rpartition(".")[2] in words for name in plain)


def _score(table: Relation, words: list[str], terms: set[str]) -> int:
    name, comment, body = " ".join([table.name, *table.members]).lower(), table.comment.lower(), table.body.lower()
    score = sum(10 if term in name else 8 if term in comment else term in body for term in terms)
    return score + 1000 * (score >= 10 and is_named(table, words))


def _is_stale(table: Relation) -> bool:
    return bool(STALE.search(f"{table.name} {table.comment}".lower()))
