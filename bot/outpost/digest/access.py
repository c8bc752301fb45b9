"""Counts the requests of an access log by route and by upstream."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from bot.outpost.digest import fields
from bot.outpost.digest.records import SLICES, RequestRow, Sender, Traffic
from bot.outpost.digest.stamps import StampReader
from bot.outpost.patterns import LINE_BYTES, pattern_of, shortened

MAX_ROUTES = 1000  # and as many upstreams; the rest are counted by their parents
MANY_SIBLINGS = 50
ROUTE_PARTS = 5
SHOWN_ROUTES = 8
SHOWN_UPSTREAMS = 6
EXACT_BEFORE = 10_000  # requests; the rest of the time before is sampled, since only its shares are shown
SAMPLING_STEP = 7
EXACT_CALLERS = 5000  # requests; of the later ones, who sent them is sampled
CALLER_STEP = 17
MAX_SENDERS = 40  # that are counted for a route
OTHERS = b"(others)"
BEFORE = -1  # stands for every slot before the span

_REQUEST = re.compile(rb'"([A-Z]{3,7} [^\s?"]+)[^"]*" ([1-5]\d\d)\b')
_NAMED_LATENCY = re.compile(rb'\b(?:rt|request_time|duration|latency|time)[=:] ?"?(\d{1,9}(?:\.\d+)?)(ms)?')
_BARE_LATENCY = re.compile(rb'[ "=](\d{1,6}\.\d{3,6})(?![^ ",])')
_NAMED_UPSTREAM = re.compile(rb'\b(?:upstream(?:_addr)?|ua|us?p)[=:] ?"?([\w./-]+:[\w./-]+|(?<==)[a-z][\w.-]+)')
_BARE_UPSTREAM = re.compile(rb'[ "=](\d+\.\d+\.\d+\.\d+:\d+|unix:[\w./-]+)')
_CLIENT = re.compile(rb"(?:\S{1,80} )??(\d+\.\d+\.\d+\.\d+|[\da-f]*:[\da-f:]+) \S+ \S+ \[")
_AGENT = re.compile(rb'" \d{3} \S+ "[^"]*" "([^"]*)"')
_VERSION = re.compile(rb"(/v\d{1,2}(?:\.\d{1,2})?)(?=/|$)")
_CLIENT_FIELDS = ("remote_addr", "client_ip", "client", "ip")
_AGENT_FIELDS = ("http_user_agent", "user_agent", "userAgent")
_STATUS_FIELDS = ("status", "status_code", "statusCode")
_PATH_FIELDS = ("request_uri", "uri", "path", "url", "route", "request")
_UPSTREAM_FIELDS = ("upstream_addr", "upstream")
_LATENCY_FIELDS = {"request_time": 1000, "rt": 1000, "duration_ms": 1, "latency_ms": 1, "elapsed_ms": 1, "ms": 1}


class Hit(NamedTuple):
    target: bytes  # its method and path
    status: bytes
    upstream: bytes
    milliseconds: float | None


class _Caller(NamedTuple):
    client: bytes
    agent: bytes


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
    return Hit(request[1], request[2], _caught(upstream), milliseconds)


def _caller_in(line: bytes) -> _Caller:
    if record := fields.record_in(line):
        return _Caller(_first(record, _CLIENT_FIELDS), _first(record, _AGENT_FIELDS))
    return _Caller(_caught(_CLIENT.match(line, 0, LINE_BYTES)), _caught(_AGENT.search(line, 0, LINE_BYTES)))


def _caught(found: re.Match[bytes] | None) -> bytes:
    return found[1] if found else b""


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
def _route_of(target: bytes) -> bytes:
    """A version, such as /v1, is no id."""
    route = pattern_of(target)
    if version := _VERSION.search(target):
        parts = route.split(b"/")
        place = target.count(b"/", 0, version.end())
        parts[place : place + 1] = [version[1][1:]]
        route = b"/".join(parts)
    return b"/".join(route.split(b"/")[: ROUTE_PARTS + 1])[:120]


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
    examples: dict[bytes, bytes] = field(default_factory=dict)  # by the status's first digit
    longest: float = 0
    slowest: bytes = b""
    clients: Counter[bytes] = field(default_factory=Counter)
    agents: Counter[bytes] = field(default_factory=Counter)

    def note(self, hit: Hit, line: bytes) -> None:
        """Of a request in the span."""
        if hit.status[:1] not in self.examples:
            self.examples[hit.status[:1]] = shortened(fields.readable(line))
        if hit.milliseconds and hit.milliseconds > self.longest:
            self.longest = hit.milliseconds
            self.slowest = shortened(fields.readable(line))

    def note_caller(self, caller: _Caller, weight: int) -> None:
        _count_sender(self.clients, caller.client, weight)
        _count_sender(self.agents, caller.agent, weight)

    def note_failure(self, moment: float) -> None:
        if not self.first_failure or moment < self.first_failure:
            self.first_failure = moment
        self.last_failure = max(self.last_failure, moment)

    def absorb(self, other: "_Counts") -> None:
        for slot, statuses in other.statuses.items():
            self.statuses[slot].update(statuses)
        for slot, latencies in other.latencies.items():
            self.latencies[slot].update(latencies)
        if other.first_failure:
            self.note_failure(other.first_failure)
            self.note_failure(other.last_failure)
        if other.longest > self.longest:
            self.longest = other.longest
            self.slowest = other.slowest
        self.examples.update(other.examples)
        self.clients.update(other.clients)
        self.agents.update(other.agents)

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
        self._in_the_span = 0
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
            if slot != BEFORE:
                self._note(hit, line, places, stamps)

    def _note(self, hit: Hit, line: bytes, places: list[_Counts], stamps: StampReader) -> None:
        for counts in places:
            counts.note(hit, line)
            if hit.status >= b"500":
                counts.note_failure(stamps.time_of(line))
        self._in_the_span += 1
        step = 1 if self._in_the_span <= EXACT_CALLERS else CALLER_STEP
        if self._in_the_span % step == 0:
            caller = _caller_in(line)
            for counts in places:
                counts.note_caller(caller, step)

    def rows(self, share: float) -> tuple[list[RequestRow], int]:
        """The telling rows, and how many routes they leave out. `share` is the span's length over the time before."""
        if not self._all.statuses:
            return [], 0
        routes = _ranked(_row("route", name, counts, share) for name, counts in _without_slugs(self._routes).items())
        upstreams = _ranked(_row("upstream", name, counts, share) for name, counts in self._upstreams.items())
        rows = [_row("all", b"", self._all, share), *upstreams[:SHOWN_UPSTREAMS], *routes[:SHOWN_ROUTES]]
        return rows, len(routes[SHOWN_ROUTES:])


def _count_sender(senders: Counter[bytes], name: bytes, weight: int) -> None:
    """When there is no room the rarest go, so that one that floods is counted however late it comes."""
    if len(senders) >= MAX_SENDERS:
        for rare, _ in senders.most_common()[MAX_SENDERS // 2 :]:
            del senders[rare]
    if 1 < len(name) <= LINE_BYTES // 4:
        senders[name] += weight


def _busiest(senders: Counter[bytes]) -> Sender | None:
    if not senders:
        return None
    name, count = senders.most_common(1)[0]
    return Sender(name.decode(errors="surrogateescape"), count)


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
    is_busier = bool(share) and span.count > 3 * usual + 20
    other_number = is_busier or span.count < usual / 3 - 10
    failing = _failing_status(span, before)
    example = b""
    if failing:
        example = counts.examples[failing[:1].encode()]
    elif is_slower:
        example = counts.slowest
    elif is_busier:
        example = counts.examples[next(iter(span.statuses))[:1].encode()]
    slices = [counts.traffic([slot]) for slot in range(SLICES)] if is_slower or other_number else []
    row = RequestRow(
        kind,
        name.decode(errors="surrogateescape"),
        span,
        before,
        usual,
        departs=is_slower or other_number or bool(failing),
        first_failure=counts.first_failure,
        last_failure=counts.last_failure,
        example=example.decode(errors="surrogateescape"),
        slices=[each.count for each in slices if other_number],
        slice_p95s=[each.p95 or 0 for each in slices if is_slower],
    )
    if is_busier or failing.startswith("4"):
        return replace(row, client=_busiest(counts.clients), agent=_busiest(counts.agents))
    return row


def _failing_status(span: Traffic, before: Traffic) -> str:
    """The commonest of the errors that have become more frequent, if any has."""
    for status, count in span.statuses.items():
        expected = span.count * before.statuses.get(status, 0) / max(1, before.count)
        least = 2 if status >= "500" else 10
        if status >= "400" and count > 3 * expected + least:
            return status
    return ""


def _ranked(rows: Iterable[RequestRow]) -> list[RequestRow]:
    """Those that depart first, and then the busiest."""
    present = [row for row in rows if row.span.count or row.departs]
    return sorted(present, key=lambda row: (not row.departs, -max(row.span.count, row.usual)))
