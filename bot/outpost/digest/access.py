"""Counts the requests of an access log by route and by upstream."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from bot.outpost.digest import fields
from bot.outpost.digest.records import SLICES, RequestRow, Traffic
from bot.outpost.digest.stamps import StampReader
from bot.outpost.patterns import LINE_BYTES, pattern_of, shortened

MAX_ROUTES = 1000  # and as many upstreams; the rest are counted by their parents
MANY_SIBLINGS = 50
ROUTE_PARTS = 5
SHOWN_ROUTES = 8
SHOWN_UPSTREAMS = 6
EXACT_BEFORE = 10_000  # requests; the rest of the time before is sampled, since only its shares are shown
SAMPLING_STEP = 7
OTHERS = b"(others)"
BEFORE = -1  # stands for every slot before the span

_REQUEST = re.compile(rb'"([A-Z]{3,7} [^\s?"]+)[^"]*" ([1-5]\d\d)\b')
_NAMED_LATENCY = re.compile(rb'\b(?:rt|request_time|duration|latency|time)[=:] ?"?(\d{1,9}(?:\.\d+)?)(ms)?')
_BARE_LATENCY = re.compile(rb'[ "=](\d{1,6}\.\d{3,6})(?![^ ",])')
_NAMED_UPSTREAM = re.compile(rb'\b(?:upstream(?:_addr)?|ua|us?p)[=:] ?"?([\w./-]+:[\w./-]+|(?<==)[a-z][\w.-]+)')
_BARE_UPSTREAM = re.compile(rb'[ "=](\d+\.\d+\.\d+\.\d+:\d+|unix:[\w./-]+)')
_STATUS_FIELDS = ("status", "status_code", "statusCode")
_PATH_FIELDS = ("request_uri", "uri", "path", "url", "route", "request")
_UPSTREAM_FIELDS = ("upstream_addr", "upstream")
_LATENCY_FIELDS = {"request_time": 1000, "rt": 1000, "duration_ms": 1, "latency_ms": 1, "elapsed_ms": 1, "ms": 1}


class Hit(NamedTuple):
    target: bytes  # its method and path
    status: bytes
    upstream: bytes
    milliseconds: float | None


def hit_in(line: bytes) -> Hit | None:
    if record := fields.record_in(line):
        return _hit_of(record)
    request = _REQUEST.search(line, 0, 8 * LINE_BYTES)
    if not request:
        return None
    rest = line[request.end() :][:LINE_BYTES]
    milliseconds = None
    if named := _NAMED_LATENCY.search(rest):
        milliseconds = float(named[1]) if named[2] else float(named[1]) * 1000
    elif bare := _BARE_LATENCY.search(rest):
        milliseconds = float(bare[1]) * 1000
    upstream = _NAMED_UPSTREAM.search(rest) or _BARE_UPSTREAM.search(rest)
    return Hit(request[1], request[2], upstream[1] if upstream else b"", milliseconds)


def _hit_of(record: dict[str, Any]) -> Hit | None:
    status = _first(record, _STATUS_FIELDS)
    path = _first(record, _PATH_FIELDS)
    if not re.fullmatch(rb"[1-5]\d\d", status) or b"/" not in path:
        return None
    target = path.partition(b"?")[0].partition(b" HTTP/")[0]
    if b" " not in target:
        target = (_first(record, ("method", "request_method")) + b" " + target).strip()
    milliseconds = None
    for name, factor in _LATENCY_FIELDS.items():
        if number := re.fullmatch(rb"\d{1,9}(\.\d+)?", _first(record, [name])):
            milliseconds = float(number[0]) * factor
            break
    return Hit(target, status, _first(record, _UPSTREAM_FIELDS).strip(b"-"), milliseconds)


def _first(record: dict[str, Any], names: Iterable[str]) -> bytes:
    for name in names:
        if isinstance(record.get(name), str | int | float):
            return json.dumps(record[name]).strip('"').encode()
    return b""


@lru_cache(maxsize=4096)
def _route_of(shape: bytes) -> bytes:
    return b"/".join(pattern_of(shape).split(b"/")[: ROUTE_PARTS + 1])[:120]


@lru_cache(maxsize=4096)
def _rounded(milliseconds: float) -> float:
    """Two digits keep a count of latencies small."""
    return float(f"{max(milliseconds, 0.1):.2g}")


@dataclass
class _Counts:
    statuses: dict[int, Counter[bytes]] = field(default_factory=lambda: defaultdict(Counter))  # by slot
    latencies: dict[int, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))
    first_failure: float = 0
    last_failure: float = 0
    failure: bytes = b""

    def note_failure(self, moment: float, line: bytes) -> None:
        if not self.first_failure or moment < self.first_failure:
            self.first_failure = moment
        if moment >= self.last_failure:
            self.last_failure = moment
            self.failure = shortened(fields.readable(line))

    def absorb(self, other: "_Counts") -> None:
        for slot, statuses in other.statuses.items():
            self.statuses[slot].update(statuses)
        for slot, latencies in other.latencies.items():
            self.latencies[slot].update(latencies)
        if other.failure:
            self.note_failure(other.first_failure, other.failure)
            self.note_failure(other.last_failure, other.failure)

    @property
    def total(self) -> int:
        return sum(statuses.total() for statuses in self.statuses.values())

    def traffic(self, slots: Iterable[int]) -> Traffic:
        statuses: Counter[bytes] = Counter()
        latencies: Counter[float] = Counter()
        for slot in slots:
            statuses.update(self.statuses.get(slot, {}))
            latencies.update(self.latencies.get(slot, {}))
        named = {status.decode(): count for status, count in statuses.most_common()}
        return Traffic(named, _quantile(latencies, 0.5), _quantile(latencies, 0.95))


class RequestTally:
    def __init__(self) -> None:
        self._all = _Counts()
        self._routes: dict[bytes, _Counts] = defaultdict(_Counts)
        self._upstreams: dict[bytes, _Counts] = defaultdict(_Counts)

    def add(self, lines: list[bytes], slot: int, stamps: StampReader) -> None:
        slot = max(slot, BEFORE)
        step = 1
        if slot == BEFORE and sum(self._all.statuses[BEFORE].values()) > EXACT_BEFORE:
            step = SAMPLING_STEP
        for line in lines[::step]:
            hit = hit_in(line)
            if not hit:
                continue
            places = [self._all, _among(self._routes, _route_of(hit.target[:LINE_BYTES]))]
            if hit.upstream:
                places.append(_among(self._upstreams, hit.upstream[:120]))
            for counts in places:
                counts.statuses[slot][hit.status] += step
                if hit.milliseconds is not None:
                    counts.latencies[slot][_rounded(hit.milliseconds)] += step
                if hit.status >= b"500" and slot != BEFORE:
                    counts.note_failure(stamps.time_of(line), line)

    def rows(self, share: float) -> tuple[list[RequestRow], int]:
        """The telling rows, and how many routes they leave out. `share` is the span's length over the time before."""
        if not self._all.statuses:
            return [], 0
        routes = _ranked(_row("route", name, counts, share) for name, counts in _without_slugs(self._routes).items())
        upstreams = _ranked(_row("upstream", name, counts, share) for name, counts in self._upstreams.items())
        rows = [_row("all", b"", self._all, share), *upstreams[:SHOWN_UPSTREAMS], *routes[:SHOWN_ROUTES]]
        return rows, len(routes[SHOWN_ROUTES:])


def _among(counted: dict[bytes, _Counts], name: bytes) -> _Counts:
    if name in counted or len(counted) < MAX_ROUTES:
        return counted[name]
    if _parent(name) in counted or len(counted) < 2 * MAX_ROUTES:
        return counted[_parent(name)]
    return counted[OTHERS]


def _parent(route: bytes) -> bytes:
    return route.rpartition(b"/")[0] + b"/*"


def _without_slugs(routes: dict[bytes, _Counts]) -> dict[bytes, _Counts]:
    """Many small routes below one path are one route, with a name in it."""
    siblings = defaultdict(list)
    for route in routes:
        siblings[_parent(route)].append(route)
    folded: dict[bytes, _Counts] = defaultdict(_Counts)
    for parent, children in siblings.items():
        total = sum(routes[child].total for child in children)
        for child in children:
            is_slug = len(children) >= MANY_SIBLINGS and routes[child].total < total / MANY_SIBLINGS
            folded[parent if is_slug else child].absorb(routes[child])
    return folded


def _quantile(latencies: Counter[float], share: float) -> float | None:
    remaining = share * sum(latencies.values())
    for latency in sorted(latencies):
        remaining -= latencies[latency]
        if remaining <= 0:
            return latency
    return None


def _row(kind: Literal["all", "route", "upstream"], name: bytes, counts: _Counts, share: float) -> RequestRow:
    span = counts.traffic(range(SLICES))
    before = counts.traffic([BEFORE])
    usual = before.count * share
    is_slower = span.count >= 10 and before.p95 is not None and (span.p95 or 0) > 3 * before.p95 + 20
    other_number = bool(share) and (span.count > 3 * usual + 20 or span.count < usual / 3 - 10)
    slices = [counts.traffic([slot]) for slot in range(SLICES)] if is_slower or other_number else []
    return RequestRow(
        kind,
        name.decode(errors="surrogateescape"),
        span,
        before,
        usual,
        departs=is_slower or other_number or _fails_more(span, before),
        first_failure=counts.first_failure,
        last_failure=counts.last_failure,
        failure=counts.failure.decode(errors="surrogateescape"),
        slices=[each.count for each in slices if other_number],
        slice_p95s=[each.p95 or 0 for each in slices if is_slower],
    )


def _fails_more(span: Traffic, before: Traffic) -> bool:
    for status, count in span.statuses.items():
        expected = span.count * before.statuses.get(status, 0) / max(1, before.count)
        least = 2 if status >= "500" else 10
        if status >= "400" and count > 3 * expected + least:
            return True
    return False


def _ranked(rows: Iterable[RequestRow]) -> list[RequestRow]:
    """Those that depart first, and then the busiest."""
    present = [row for row in rows if row.span.count or row.departs]
    return sorted(present, key=lambda row: (not row.departs, -max(row.span.count, row.usual)))
