"""What a digest has read, and what it has not."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from bot.outpost.digest.records import HostDigest, LogSummary
from bot.tools.logs.style import DigestStyle, length

NAMED_LOGS = 12  # of each host
NAMED_GAPS = 6
GAP_CHARS = 240


def short_names(digests: Iterable[HostDigest]) -> dict[str, str]:
    """A log's own name, or its path if another on its host has the same."""
    names = {}
    for digest in digests:
        uses = Counter(os.path.basename(log.name) for log in digest.logs)
        for log in digest.logs:
            name = os.path.basename(log.name)
            names[log.name] = name if uses[name] == 1 else log.name
    return names


def read(digest: HostDigest, style: DigestStyle) -> str:
    """Each log with its lines in the span, folder by folder."""
    busiest = sorted(digest.logs, key=lambda log: -log.lines - log.untimed)
    by_folder = defaultdict(list)
    for log in busiest[:NAMED_LOGS]:
        folder, slash, name = log.name.rpartition("/")
        by_folder[folder + slash].append(f"{style.line(name, 80)} ({_extent(log, style)})")
    parts = [f"{style.line(folder, 200)} {', '.join(logs)}".strip() for folder, logs in by_folder.items()]
    if rest := busiest[NAMED_LOGS:]:
        parts.append(f"{len(rest)} more logs ({sum(log.lines for log in rest):,} lines)")
    return "; ".join(parts) or "no log was found"


def _extent(log: LogSummary, style: DigestStyle) -> str:
    words = []
    if log.lines:
        words.append("1 line" if log.lines == 1 else f"{log.lines:,} lines")
    elif log.newest:
        words.append(f"none in the span; its lines were {style.between(log.oldest, log.newest)}")
    if log.untimed:
        words.append(f"{log.untimed:,} with no time")
    if log.files > 1:
        words.append(f"{log.files} files")
    if log.lines and log.before_seconds:
        words.append(f"vs {length(log.before_seconds)} before")
    elif log.lines:
        words.append(f"nothing to compare with before {style.clock(log.oldest)}")
    if log.unfinished:
        words.append("until time ran out")
    return ", ".join(words) or "no lines"


def gaps(digest: HostDigest, names: Mapping[str, str], style: DigestStyle) -> list[str]:
    """What is missing from the span. A shorter time before is no gap, and shows in what was read."""
    found = list(digest.skipped)
    for log in digest.logs:
        name = names[log.name]
        if not log.whole and log.newest:
            found.append(f"time ran out in {name}: only {style.between(log.oldest, log.newest)} was read")
        elif not log.whole:
            found.append(f"time ran out before {name} was read")
        if log.ungrouped:
            found.append(f"{log.ungrouped:,} lines of {name} are too varied to group. Use match")
        found += log.skipped
    return [style.line(gap, GAP_CHARS) for gap in found]


def listed(gaps: list[str]) -> str:
    shown = gaps[:NAMED_GAPS]
    if len(gaps) > NAMED_GAPS:
        shown.append(f"and {len(gaps) - NAMED_GAPS} more")
    return "; ".join(shown)
