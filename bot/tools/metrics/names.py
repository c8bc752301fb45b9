"""Finds metrics by name."""

import difflib
import re

from bot.display.blocks import clip
from bot.tools.metrics.series import selector

MAX_NAMES = 60
MAX_SEARCH = 200  # characters

_QUOTED_METRIC = re.compile(r'(?:[{,]|__name__\s*=)\s*"([^"]+)"\s*(?=[,}])')
_NO_METRIC_IN = re.compile(r'"[^"]*"|\{[^}]*\}|\[[^\]]*\]|\b(by|without|on|ignoring)\s*\([^)]*\)')
_BARE_METRIC = re.compile(r"\b[a-zA-Z_][\w:]*\b(?!\s*\()")
_KEYWORDS = {"and", "or", "unless", "offset", "bool", "sum", "avg", "min", "max", "count", "group_left", "group_right"}


def metrics_in(query: str) -> list[str]:
    bare = _BARE_METRIC.findall(_NO_METRIC_IN.sub(" ", query))
    return [name for name in dict.fromkeys(_QUOTED_METRIC.findall(query) + bare) if name not in _KEYWORDS]


def search(text: str, names: list[str]) -> str:
    """A search that finds nothing lists what there is, which saves the model a round of guessing."""
    text = clip(text, MAX_SEARCH)
    words = re.findall(r"[^\W_]+", text.lower())
    if not words:
        return _overview(names)
    found = sorted((name for name in names if all(word in name.lower() for word in words)), key=len)
    if len(found) > MAX_NAMES:
        more = len(found) - MAX_NAMES
        return f"Metrics like {text!r}: {_listed(sorted(found[:MAX_NAMES]))} (and {more} more; add a word)"
    if found:
        return f"Metrics like {text!r}: {_listed(sorted(found))}"

    lines = [f"No metric is named like {text!r}."]
    near = difflib.get_close_matches(text, names, 10)
    if not near:
        near = [name for name in names if any(word in name.lower() for word in words)][:20]
    if near:
        lines.append(f"Nearest: {_listed(near)}")
    lines.append(_overview(names))
    return "\n".join(lines)


def _overview(names: list[str]) -> str:
    """The largest families are folded first. Those are an exporter's, and the few others are the team's own."""
    if not names:
        return "The server has no metrics for that time."
    families: dict[str, list[str]] = {}
    for name in sorted(names):
        families.setdefault(re.split(r"(?<=[_.:])", name, maxsplit=1)[0], []).append(name)
    entries = []
    excess = len(names) - MAX_NAMES
    for prefix, members in sorted(families.items(), key=lambda family: -len(family[1])):
        if excess > 0 and len(members) > 1:
            entries.append(f"{prefix}… ({len(members)})")
            excess -= len(members) - 1
        else:
            entries += [selector(name, {}) for name in members]
    more = f" (and {len(entries) - MAX_NAMES} more)" if len(entries) > MAX_NAMES else ""
    return f"All {len(names)} metrics: {' '.join(entries[:MAX_NAMES])}{more}"


def _listed(names: list[str]) -> str:
    return " ".join(selector(name, {}) for name in names)
