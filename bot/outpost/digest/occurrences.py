"""What is kept of the lines of one template: counts by slot, an example, and samples of a duration that they give."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.outpost.digest import fields, traces
from bot.outpost.digest.records import SLICES
from bot.outpost.patterns import LINE_BYTES, shortened

SAMPLES_IN_A_SLICE = 8
SAMPLES_BEFORE = 200
MAX_PARTIES = 6  # with more, the names are ids
MERGED_SAMPLES = 5000  # room for those of many templates, or the time before would stand for the first alone

_PARTY = re.compile(rb"\b(?:[a-z][a-z][a-z-]*\d{1,3}|\d{1,3}(?:\.\d{1,3}){3})\b")  # db2, cache-03, 10.0.0.7
# A search skips quickly to where these can begin. It could not if they were one, or began with a look behind.
_WITH_UNIT = re.compile(rb"(\d(?<![\w.]\d)\d{0,11}(?:\.\d+)?) ?(ms|s|sec|seconds)\b")
_UNIT_END = re.compile(rb"s(?<=[\d m]s)(?:ec|econds)?\b")  # far quicker still, and most lines have none
_WITH_NAME = re.compile(
    rb"""(?:duration|latency|elapsed|took|cost)\w*["=: ]{1,3}(\d{1,12}(?:\.\d+)?)(?![\d.]| ?(?:ms|s|sec|seconds)\b)"""
)


class SampledDuration(NamedTuple):
    took: float
    at: float


class _Specimen(NamedTuple):
    """A log is read backwards, so each block brings an earlier example. Only the last is made ready to be shown."""

    entry: bytes
    is_ready: bool

    @classmethod
    def of(cls, entry: bytes) -> "_Specimen":
        if 0 < len(entry) <= LINE_BYTES:
            return cls(entry, is_ready=False)
        return cls(_kept(entry), is_ready=True)  # a long one is not held whole


_NO_SPECIMEN = _Specimen(b"", is_ready=True)


@dataclass
class PartyLines:
    """The sampled lines of a template that name the same peers."""

    example: bytes
    count: int = 0


@dataclass
class Occurrences:
    """Of one template."""

    troubled: bool = False  # it has a word such as error or refused
    slots: Counter[int] = field(default_factory=Counter)
    specimen: _Specimen = _NO_SPECIMEN  # the first in the span, if it is there at all
    first: float = 0  # in the span
    earliest: float = 0  # in it or before it
    last: float = 0
    timings: dict[int, list[SampledDuration]] = field(default_factory=dict)  # by slice; -1 has those from before
    slowest: bytes = b""
    longest: float = 0
    parties: dict[bytes, PartyLines] = field(default_factory=dict)  # of a troubled one, in the span

    @property
    def example(self) -> bytes:
        if self.specimen.is_ready:
            return self.specimen.entry
        return _kept(self.specimen.entry)

    @property
    def slices(self) -> list[int]:
        return [self.slots[slot] for slot in range(SLICES)]

    @property
    def count(self) -> int:
        return sum(count for slot, count in self.slots.items() if 0 <= slot < SLICES)

    @property
    def before(self) -> int:
        return sum(count for slot, count in self.slots.items() if slot < 0)

    def add(self, slot: int, count: int, entry: bytes, first: float, last: float) -> None:
        self.slots[slot] += count
        self._seen(entry, first if slot >= 0 else 0, first, last)

    def absorb(self, other: "Occurrences") -> None:
        self.slots.update(other.slots)
        self.parties.clear()  # they would stand for only a part of its lines
        self._seen(other.example, other.first, other.earliest, other.last)
        for slot, timings in other.timings.items():
            self.timings[slot] = [*self.timings.get(slot, []), *timings][:MERGED_SAMPLES]
        if other.longest > self.longest:
            self.longest = other.longest
            self.slowest = other.slowest

    def sample(self, slot: int, entry: bytes, at: float) -> None:
        if self.troubled and slot >= 0 and len(self.parties) <= MAX_PARTIES:
            self._sample_party(entry)
        slot = max(slot, -1)
        if len(self.timings.get(slot, ())) >= (SAMPLES_BEFORE if slot < 0 else SAMPLES_IN_A_SLICE):
            return
        took = _duration_in(entry)
        if took is None:
            return
        self.timings.setdefault(slot, []).append(SampledDuration(took, at))
        if slot >= 0 and took > self.longest:
            self.longest = took
            self.slowest = _kept(entry)

    def commonest_parties(self) -> list[PartyLines]:
        """Lines that differ only in db1 and db2 are one template, yet which of the two fails is what matters."""
        if not 2 <= len(self.parties) <= MAX_PARTIES:
            return []
        return sorted(self.parties.values(), key=lambda party: -party.count)

    def _sample_party(self, entry: bytes) -> None:
        names = b" ".join(_PARTY.findall(entry, 0, LINE_BYTES))
        if names not in self.parties:
            self.parties[names] = PartyLines(_kept(entry))
        self.parties[names].count += 1

    def _seen(self, entry: bytes, first: float, earliest: float, last: float) -> None:
        is_first = bool(first) and (not self.first or first < self.first)
        if is_first or not self.specimen.entry:
            self.specimen = _Specimen.of(entry)
            self.first = first
        if earliest and (not self.earliest or earliest < self.earliest):
            self.earliest = earliest
        self.last = max(self.last, last)


def _duration_in(entry: bytes) -> float | None:
    """The first that it gives: in milliseconds, or as it stands if it has no unit."""
    with_unit = None
    if _UNIT_END.search(entry, 0, LINE_BYTES):
        with_unit = _WITH_UNIT.search(entry, 0, LINE_BYTES)
    with_name = _WITH_NAME.search(entry, 0, LINE_BYTES)
    if with_name and (not with_unit or with_name.start() < with_unit.start()):
        return float(with_name[1])
    if not with_unit:
        return None
    if with_unit[2] == b"ms":
        return float(with_unit[1])
    return float(with_unit[1]) * 1000


def _kept(entry: bytes) -> bytes:
    line, *trace = entry.split(b"\n")
    if traces.is_of_a_key(line):
        return b"[what looks like a part of a key]"
    return b"\n".join(map(shortened, [fields.readable(line), *trace]))
