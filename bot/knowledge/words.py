"""Text as terms to match by. Names count most, and Chinese is matched by pairs of characters."""

import re
import unicodedata
from collections.abc import Iterator

NAME_WEIGHT = 3

_CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"(?P<cjk>[{_CJK}]+)|(?:[^\W{_CJK}]|-(?=\w))+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_EVERYDAY_CHINESE = "什么|多少|怎么|如何|哪些|我们|帮我|请问|一下|[的了吗呢]"
_EVERYDAY_ENGLISH = (
    r"\b(?:a|an|the|and|or|not|no|of|in|on|at|to|for|by|as|is|are|was|were|be|it|its|this|that|with|from|i|me|my|we"
    r"|our|you|do|does|did|has|have|can|what|which|who|why|how|many|much|show|please|select|where)\b(?![-_])"
)
_FILLER = re.compile(f"{_EVERYDAY_CHINESE}|{_EVERYDAY_ENGLISH}", re.IGNORECASE)


def terms(text: str) -> dict[str, int]:
    """Each with its weight. HighDiskUsage and high-disk-usage are one name, and three words."""
    weights: dict[str, int] = {}
    for term, weight in _weighted(text):
        weights[term] = max(weight, weights.get(term, 0))
    return weights


def family(table: str) -> str:
    """The one term for t_pay_202606, t_pay_YYYYMM and t_pay."""
    parts = _PART.findall(table)
    return _stem("".join(part for part in parts if not re.fullmatch(r"\d+|y+m*d*", part.lower())))


def _weighted(text: str) -> Iterator[tuple[str, int]]:
    for word in _WORD.finditer(_FILLER.sub(" ", unicodedata.normalize("NFKC", text))):
        if characters := word["cjk"]:
            for start in range(max(1, len(characters) - 1)):
                yield characters[start : start + 2], 1
            continue
        parts = _PART.findall(word[0])
        for part in parts:
            if len(part) > 1:
                yield _stem(part), 1
        if len(parts) > 1:
            yield _stem("".join(parts)), NAME_WEIGHT
            yield family(word[0]), 1


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$", "", word.casefold())
