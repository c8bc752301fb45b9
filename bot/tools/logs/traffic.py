"""An access log's statuses and latencies, as text."""

from collections.abc import Sequence

from bot.outpost.digest.records import LogSummary, RequestRow, Traffic
from bot.tools.logs.style import DigestStyle, amount

MAX_STATUSES = 6
EXAMPLES = 2  # of routes that depart
STEADY_ROUTES = 4  # that are listed though nothing has changed for them


def departures(label: str, log: LogSummary, style: DigestStyle) -> list[str]:
    """Its totals and what departs. The upstreams that are well go with those that are not."""
    total, *rows = log.requests
    lines = [f"{label}: {_row(total, style)}"]
    upstream_departs = any(row.departs for row in rows if row.kind == "upstream")
    for row in rows:
        if row.kind == "upstream" and upstream_departs:
            lines.append(f"  upstream {style.line(row.name)}: {_row(row, style)}")
    routes = [row for row in rows if row.kind == "route"]
    exemplified = [row for row in routes if row.example][:EXAMPLES]
    for row in routes:
        if row.departs:
            lines.append(f"  {style.line(row.name)}: {_row(row, style)}")
        if row in exemplified:
            lines.append(f"    such as: {style.line(row.example)}")
    if not exemplified and (examples := [row.example for row in log.requests if row.example]):
        lines.append(f"  such as: {style.line(examples[0])}")
    if steady := [row for row in routes if not row.departs]:
        lines.append(f"  other routes: {_in_brief(steady, log.more_routes, style)}")
    if not upstream_departs and (upstreams := [row for row in rows if row.kind == "upstream"]):
        lines.append(f"  upstreams: {_in_brief(upstreams, 0, style)}")
    return lines


def steady(label: str, log: LogSummary, style: DigestStyle) -> list[str]:
    total, *rows = log.requests
    lines = [f"{label}: {_row(total, style)}"]
    if upstreams := [row for row in rows if row.kind == "upstream"]:
        lines.append(f"  upstreams: {_in_brief(upstreams, 0, style)}")
    if routes := [row for row in rows if row.kind == "route"]:
        lines.append(f"  routes: {_in_brief(routes, log.more_routes, style)}")
    return lines


def figures(traffic: Traffic) -> str:
    statuses = list(traffic.statuses.items())
    shown = statuses[:MAX_STATUSES] + [pair for pair in statuses[MAX_STATUSES:] if pair[0] >= "500"][:MAX_STATUSES]
    words = [f"{status[:3]}×{count:,}" for status, count in shown]
    if len(shown) < len(statuses):
        words.append("…")
    if traffic.median is not None and traffic.p95 is not None:
        words.append(f"p50/p95 {amount(traffic.median)}/{amount(traffic.p95)} ms")
    return " ".join(words) or "no requests"


def _row(row: RequestRow, style: DigestStyle) -> str:
    parts = [figures(row.span)]
    if row.departs and row.first_failure:
        parts.append(f"5xx {style.between(row.first_failure, row.last_failure)}")
    if row.slices:
        parts.append(f"usually {amount(row.usual)} requests, {style.slices(row.slices)}")
    if row.client and row.kind != "upstream":
        parts.append(f"top client {style.line(row.client.name, 50)} ~{row.client.count:,}×")
    if row.agent and row.kind != "upstream":
        parts.append(f"top agent {style.line(row.agent.name, 80)} ~{row.agent.count:,}×")
    if row.slice_p95s and row.kind == "all":
        parts.append(f"p95 {style.slices(row.slice_p95s)}")
    if row.before.count and (row.departs or row.kind == "all"):
        parts.append(f"before: {_shares(row.before)}")
    return "; ".join(parts)


def _shares(traffic: Traffic) -> str:
    words = []
    for kind in "45":
        count = sum(count for status, count in traffic.statuses.items() if status.startswith(kind))
        if count or kind == "5":
            words.append(f"{kind}xx {amount(100 * count / traffic.count)}%")
    if traffic.median is not None and traffic.p95 is not None:
        words.append(f"{amount(traffic.median)}/{amount(traffic.p95)} ms")
    return ", ".join(words)


def _in_brief(rows: Sequence[RequestRow], more: int, style: DigestStyle) -> str:
    listed = [f"{style.line(row.name, 80)} {figures(row.span)}" for row in rows[:STEADY_ROUTES]]
    if unlisted := more + len(rows[STEADY_ROUTES:]):
        listed.append(f"{unlisted} more")
    return "; ".join(listed)
