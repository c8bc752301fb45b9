"""Finding entries by words. Rare words, names and titles count most; Chinese is matched by pairs of characters."""

import math
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from bot.store.knowledge import Entry

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_CJK}]+)|(?:[^\W{_CJK}]|-(?=\w))+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_FILLER = re.compile(  # and the \n of quoted text, and an alert's age and hour, whose numbers would match by chance
    r"\\n|(?<= )\d+ (?:d|h|min|s)\b|(?<![\d-])\d\d-\d\d \d\d:\d\d|"
    r"什么|多少|怎么|如何|哪些|我们|帮我|请问|一下|[的了吗呢]|\b(?:a|an|the|and|or|not|no|of|in|on|at|to|for|by|as|is|are"
    r"|was|were|be|it|its|this|that|with|from|i|me|my|we|our|you|do|does|did|has|have|can|what|which|who|why|how|many"
    r"|much|show|please|select|where)\b(?![-_])",
    re.IGNORECASE,
)
NAME, TITLE = 3, 2  # weights
NEAR_BEST = 0.25


def terms(text: str) -> Iterator[tuple[str, int]]:
    """With their weights. HighDiskUsage and high-disk-usage are one name, and three words."""
    for word in _WORD.finditer(_FILLER.sub(" ", unicodedata.normalize("NFKC", text))):
        if word[1]:
            yield from ((word[1][start : start + 2], 1) for start in range(max(1, len(word[1]) - 1)))
            continue
        parts = _PART.findall(word[0])
        yield from ((_stem(part), 1) for part in parts if len(part) > 1)
        if len(parts) > 1:
            yield from ((_stem("".join(parts)), NAME), (family(word[0]), 1))


def family(table: str) -> str:
    """The one term for t_pay_202606, t_pay_YYYYMM and t_pay."""
    parts = _PART.findall(table)
    return _stem("".join(part for part in parts if not re.fullmatch(r"\d+|y+m*d*", part.lower())))


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$", "", word.casefold())


class Index:
    def __init__(self, entries: Sequence[Entry], earlier: "Index | None" = None) -> None:
        """What is in the `earlier` one is not cut into terms again, which takes a second a megabyte."""
        self.entries = entries
        self._terms: dict[str, tuple[str, ...]] = {}
        self._places: dict[str, dict[int, float]] = defaultdict(dict)
        for place, entry in enumerate(entries):
            title = f"{entry.report} {entry.host} {'' if entry.id else entry.by}"
            for text in (entry.text, title):
                known = self._terms.get(text) or (earlier and earlier._terms.get(text))
                self._terms[text] = known or tuple({sys.intern(term) for term, _ in terms(text)})
            weights = dict.fromkeys(self._terms[entry.text], 1) | dict.fromkeys(self._terms[title], TITLE)
            for term, weight in weights.items():
                self._places[term][place] = weight / (1 + len(weights) / 100)  # a long text matches by chance

    def search(self, wanted: Mapping[str, int], allowed: Callable[[Entry], bool]) -> list[int]:
        """Places in `entries`, best first."""
        scores: dict[int, float] = defaultdict(float)
        for term, weight in wanted.items():
            for place, fit in (places := self._places.get(term, {})).items():
                scores[place] += weight * fit * math.log(1 + len(self.entries) / len(places))
        ranked = sorted((-score, place) for place, score in scores.items() if allowed(self.entries[place]))
        # However good the best is, one rare word in common is enough.
        enough = NEAR_BEST * min(-ranked[0][0], NAME * math.log(1 + len(self.entries))) if ranked else 0
        return [place for score, place in ranked if -score >= enough]
