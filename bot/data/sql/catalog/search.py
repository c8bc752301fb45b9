"""Which tables some words are about."""

import re
from itertools import pairwise

from bot.data.sql.catalog.relations import Relation
from bot.data.sql.catalog.shards import NUMBER

MAX_WORDS = 40
# What a match is worth, by where it is.
WHOLE_NAME = 1000
IN_NAME = 10
IN_COMMENT = 8
IN_COLUMNS = 1
STALE_DIVISOR = 3

_STALE = re.compile(r"(?<![a-z])(bak|backup|old|tmp|temp|copy|deprecated)(?![a-z])|备份|废弃|临时")


def words_of(search: str) -> list[str]:
    return re.findall(r"[\w.$-]+", search.lower())[:MAX_WORDS]


def matching(tables: list[Relation], words: list[str]) -> list[Relation]:
    """The best match first, and of equal matches the larger table."""
    terms = _terms(words)
    scored = [(_score(table, words, terms), table) for table in tables]
    scored.sort(key=lambda pair: (pair[0], pair[1].all_rows), reverse=True)
    return [table for score, table in scored if score]


def largest_first(tables: list[Relation]) -> list[Relation]:
    """Stale copies come last."""
    return sorted(tables, key=lambda table: (_is_stale(table), -table.all_rows))


def is_named(table: Relation, words: list[str]) -> bool:
    names = table.names
    if table.shards:
        names.append(NUMBER.sub("", table.name).rstrip("_"))
    for name in names:
        plain = name.lower().replace('"', "").replace("`", "")
        if plain in words or plain.rpartition(".")[2] in words:
            return True
    return False


def _terms(words: list[str]) -> set[str]:
    terms = set(words)
    terms.update(word.removesuffix("s") for word in words if len(word) > 3)
    # Chinese has no spaces, and most of its words are pairs of characters.
    for run in re.findall(r"[\u3400-\u9fff]{3,}", " ".join(words)):
        terms.update(first + second for first, second in pairwise(run[:MAX_WORDS]))
    return terms


def _score(table: Relation, words: list[str], terms: set[str]) -> float:
    names = " ".join(table.names).lower()
    comment = table.comment.lower()
    body = table.body.lower()
    score = 0
    for term in terms:
        if term in names:
            score += IN_NAME
        elif term in comment:
            score += IN_COMMENT
        elif term in body:
            score += IN_COLUMNS
    if score >= IN_NAME and is_named(table, words):
        score += WHOLE_NAME
    return score / STALE_DIVISOR if _is_stale(table) else score


def _is_stale(table: Relation) -> bool:
    return bool(_STALE.search(f"{table.name} {table.comment}".lower()))
