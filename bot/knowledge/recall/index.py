"""Finding facts, reports and passages by their words. Rare words, names and titles count most."""

import math
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from bot.knowledge.runbooks.passages import Passage
from bot.knowledge.words import NAME_WEIGHT, terms
from bot.store.knowledge import Fact, Report

TITLE_WEIGHT = 2
NEAR_BEST = 0.25

Known = Fact | Report | Passage


class WordIndex:
    def __init__(self, known: Sequence[Known], earlier: "WordIndex | None" = None) -> None:
        """What is in the `earlier` one is not cut into terms again, which takes a second a megabyte."""
        self.known = known
        self._terms: dict[str, tuple[str, ...]] = {}  # by text
        self._fits: dict[str, dict[int, float]] = defaultdict(dict)  # by term, then by place in `known`
        earlier_terms = earlier._terms if earlier else {}
        for place, each in enumerate(known):
            title, text = _title_and_text(each)
            weights = dict.fromkeys(self._terms_of(text, earlier_terms), 1)
            weights |= dict.fromkeys(self._terms_of(title, earlier_terms), TITLE_WEIGHT)
            length = 1 + len(weights) / 100  # a long text matches by chance
            for term, weight in weights.items():
                self._fits[term][place] = weight / length

    def search(self, wanted: Mapping[str, int], allowed: Callable[[Known], bool]) -> list[int]:
        """Places in `known`, best first."""
        scores: dict[int, float] = defaultdict(float)
        for term, weight in wanted.items():
            fits = self._fits.get(term, {})
            for place, fit in fits.items():
                rarity = math.log(1 + len(self.known) / len(fits))
                scores[place] += weight * fit * rarity
        ranked = [place for place in sorted(scores) if allowed(self.known[place])]
        ranked.sort(key=lambda place: -scores[place])
        if not ranked:
            return []
        # However good the best is, one rare word in common is enough.
        one_rare_name = NAME_WEIGHT * math.log(1 + len(self.known))
        enough = NEAR_BEST * min(scores[ranked[0]], one_rare_name)
        return [place for place in ranked if scores[place] >= enough]

    def _terms_of(self, text: str, earlier: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
        if text in earlier:
            self._terms[text] = earlier[text]
        elif text not in self._terms:
            self._terms[text] = tuple(map(sys.intern, terms(text)))
        return self._terms[text]


def _title_and_text(known: Known) -> tuple[str, str]:
    if isinstance(known, Report):
        return known.name, known.sql
    if isinstance(known, Passage):
        return known.source, known.text
    return known.host, known.text
