"""What a briefing keeps of a digest. It is sent again in every round, so what tells little is left out."""

from dataclasses import replace

from bot.outpost.digest.records import HostDigest, PatternVerdict

PEER_PATTERNS = 6
_USUAL: tuple[PatternVerdict, ...] = ("rare", "untimed", "routine")


def of_a_host(digest: HostDigest) -> HostDigest:
    """Of the routine it keeps the errors, which could otherwise be taken for the cause."""
    kept = [pattern for pattern in digest.patterns if pattern.verdict != "routine" or pattern.troubled]
    left_out = dict(digest.left_out)
    left_out["routine"] = left_out.get("routine", 0) + len(digest.patterns) - len(kept)
    return replace(digest, patterns=kept, left_out=left_out)


def of_a_peer(digest: HostDigest) -> HostDigest:
    """Only what departs there. Its counts stay, and say whether it has the other hosts' patterns."""
    departing = [pattern for pattern in digest.patterns if pattern.verdict not in _USUAL]
    departing.sort(key=lambda pattern: not pattern.troubled)
    logs = []
    for log in digest.logs:
        departs = any(row.departs for row in log.requests)
        logs.append(log if departs else replace(log, requests=log.requests[:1]))
    left_out: dict[PatternVerdict, int]
    left_out = {verdict: count for verdict, count in digest.left_out.items() if verdict not in _USUAL}
    for pattern in departing[PEER_PATTERNS:]:
        left_out[pattern.verdict] = left_out.get(pattern.verdict, 0) + 1
    return replace(digest, logs=logs, patterns=departing[:PEER_PATTERNS], left_out=left_out)
