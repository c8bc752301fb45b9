"""Counts one log's lines by template and by slot of time, in bounded memory.

Without their digits and hexadecimal letters most lines of a block are the same. That is a line's shape. Python looks
at each shape once, and the lines themselves are only counted, in C.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import compress
from statistics import median_low
from typing import NamedTuple

from bot.outpost.digest import fields, traces
from bot.outpost.digest.access import RequestTally, hit_in
from bot.outpost.digest.occurrences import Occurrences
from bot.outpost.digest.slots import TOO_NEW, TOO_OLD, UNTIMED, Timetable
from bot.outpost.digest.stamps import StampReader
from bot.outpost.digest.templates import TROUBLE, Template, generalised, status_in, template_of

SHAPE_BYTES = 1_000_000  # that are remembered for one log
NEAR_THE_END = 200  # lines
SAMPLED_LINES = 32  # of each block, besides each shape's first and last

_VARYING = b"0123456789abcdefABCDEF"
_PRIVATE_KEY = re.compile(rb"(?<=PRIVATE KEY-----)(?:\n.{0,120}?[A-Za-z0-9+/=]{4,76}$){1,200}", re.MULTILINE)
_RANDOM_ID = re.compile(rb"\b(?=[A-Za-z]*\d)\w{8,}")
_COLOUR = re.compile(rb"\x1b\[[\d;:]*[mK]")


class _Kind(NamedTuple):
    """What a shape's lines need besides being counted."""

    continues: bool
    has_status: bool
    is_request: bool
    has_template: bool


class _Census(NamedTuple):
    """Each is by shape."""

    counts: Counter[bytes]
    firsts: dict[bytes, bytes]
    lasts: dict[bytes, bytes]


class _Lines(NamedTuple):
    entries: list[bytes]
    shapes: list[bytes]  # one for each

    @classmethod
    def of(cls, text: bytes) -> "_Lines":
        entries = text.split(b"\n")
        if text.endswith(b"\n"):  # cheaper than a copy of the text without it
            entries.pop()
        return cls(entries, _shapes(text, len(entries)))

    def census(self) -> _Census:
        """Most shapes come near both ends of a block, so the lines between are seldom gone through again."""
        counts = Counter(self.shapes)
        firsts = {}
        place = 0
        for shape in counts:  # in the order of their first lines
            place = self.shapes.index(shape, place)
            firsts[shape] = self.entries[place]
        lasts = dict(zip(self.shapes[-NEAR_THE_END:], self.entries[-NEAR_THE_END:], strict=True))
        if len(lasts) < len(counts):
            lasts = dict(zip(self.shapes, self.entries, strict=True))
        return _Census(counts, firsts, lasts)

    def chosen(self, flags: list[bool]) -> "_Lines":
        return _Lines(list(compress(self.entries, flags)), list(compress(self.shapes, flags)))


class LogTally:
    def __init__(self, timetable: Timetable, match: str, room: int) -> None:
        """`room` is how many templates it may hold."""
        self.templates: dict[Template, Occurrences] = {}
        self.requests = RequestTally()
        self.slots: Counter[int] = Counter()  # of all the lines that match
        self.ungrouped = 0
        self.oldest = 0.0
        self.newest = 0.0
        self._timetable = timetable
        self._match = re.compile(match, re.IGNORECASE) if match else None
        self._room = room
        self._is_full = False
        self._kinds: dict[bytes, _Kind] = {}
        self._known: dict[bytes, Occurrences] = {}  # by shape
        self._shape_bytes = 0

    def add(self, block: bytes, stamps: StampReader) -> float:
        """Takes whole lines. Returns the time of the middle one, or 0 if they have none."""
        if self._shape_bytes > SHAPE_BYTES:
            self._shape_bytes = 0
            self._kinds.clear()
            self._known.clear()
        text = _cleaned(block)
        lines = _Lines.of(text)
        census = lines.census()
        if shape_of(b"PRIVATE KEY-----") in b"\n".join(census.counts):
            text = _PRIVATE_KEY.sub(b"", text)  # shown apart from this line, the key's own would not be masked
            lines = _Lines.of(text)
            census = lines.census()
        if len(census.counts) > max(NEAR_THE_END, len(lines.entries) // 4):  # worth a slower pass, if ids are why
            lines = _Lines(lines.entries, _shapes(_RANDOM_ID.sub(b"", text), len(lines.entries)))
            census = lines.census()
        kinds = {shape: self._kind(shape, line) for shape, line in census.firsts.items()}
        if continuing := {shape for shape, kind in kinds.items() if kind.continues}:
            lines = _with_traces(lines, continuing)
        if with_status := {shape for shape, kind in kinds.items() if kind.has_status}:
            _add_statuses(lines, with_status)
        step = len(lines.entries) // 8 + 1
        moments = list(filter(None, map(stamps.time_of, lines.entries[::step] + lines.entries[-1:])))
        self._reach(moments)
        if self._match:
            lines = lines.chosen([_matches(self._match, entry) for entry in lines.entries])
        if self._match or continuing or with_status:
            census = lines.census()
        self._count(lines, census, stamps)
        return median_low(moments or [0])

    def generalise(self, apart: Collection[Template] = ()) -> None:
        merged: dict[Template, Occurrences] = {}
        for template, general in generalised(self.templates, apart).items():
            if general in merged:
                merged[general].absorb(self.templates[template])
            else:
                merged[general] = self.templates[template]
        self.templates = merged
        self._known.clear()

    def _kind(self, shape: bytes, line: bytes) -> _Kind:
        if shape not in self._kinds:
            continues = traces.continues(line)
            is_request = not continues and hit_in(line) is not None
            has_template = not is_request or fields.has_message(fields.record_in(line) or {})
            has_status = has_template and bool(status_in(line))
            self._kinds[shape] = _Kind(continues, has_status, is_request, has_template)
            self._shape_bytes += len(shape) + 100
        return self._kinds[shape]

    def _reach(self, moments: Collection[float]) -> None:
        known = [moment for moment in (*moments, self.oldest, self.newest) if moment]
        self.oldest = min(known, default=0)
        self.newest = max(known, default=0)

    def _count(self, lines: _Lines, census: _Census, stamps: StampReader, slot: int | None = None) -> None:
        """Most blocks lie within one slot. Only for the others is each line's time read."""
        counts, firsts, lasts = census
        step = len(lines.entries) // SAMPLED_LINES + 1
        sampled = dict(zip(lines.entries[::step], lines.shapes[::step], strict=True))
        sampled.update((entry, shape) for ends in (firsts, lasts) for shape, entry in ends.items())
        times = {entry: stamps.time_of(entry) for entry in sampled}
        self._reach(times.values())
        if slot is None:
            slots = set(map(self._timetable.slot_of, set(times.values())))
            if len(slots) != 1:
                self._count_by_slot(lines, stamps)
                return
            slot = slots.pop()
        self.slots[slot] += len(lines.entries)
        if slot in (TOO_OLD, TOO_NEW):
            return

        requests = set()
        for shape, count in counts.items():
            kind = self._kinds.get(shape.partition(b"\n")[0])
            if kind and kind.is_request:
                requests.add(shape)
            if kind and not kind.has_template and b"\n" not in shape:  # a trace needs one, even below a request
                continue
            if occurrences := self._occurrences(shape, firsts[shape]):
                first, last = sorted([times[firsts[shape]], times[lasts[shape]]])
                occurrences.add(slot, count, firsts[shape], first, last)
            elif slot >= 0:
                self.ungrouped += count
        if requests and slot != UNTIMED:
            self.requests.add(list(compress(lines.entries, map(requests.__contains__, lines.shapes))), slot, stamps)
        for entry, shape in sampled.items():
            if shape in self._known and slot != UNTIMED:
                self._known[shape].sample(slot, entry, times[entry])

    def _count_by_slot(self, lines: _Lines, stamps: StampReader) -> None:
        parts: dict[int, _Lines] = defaultdict(lambda: _Lines([], []))
        moments = list(map(stamps.time_of, lines.entries))
        slots = {moment: self._timetable.slot_of(moment) for moment in set(moments)}
        for entry, shape, moment in zip(lines.entries, lines.shapes, moments, strict=True):
            part = parts[slots[moment]]
            part.entries.append(entry)
            part.shapes.append(shape)
        for slot, part in parts.items():
            self._count(part, part.census(), stamps, slot)

    def _occurrences(self, shape: bytes, entry: bytes) -> Occurrences | None:
        """None if there is no room for another template."""
        if shape in self._known:
            return self._known[shape]
        template = template_of(entry)
        if template not in self.templates and len(self.templates) >= self._room:
            if self._is_full:
                return None
            self.generalise()
            self._is_full = len(self.templates) > 0.8 * self._room
        if template not in self.templates:
            self.templates[template] = Occurrences(troubled=bool(TROUBLE.search(b" ".join(template))))
        self._known[shape] = self.templates[template]
        self._shape_bytes += len(shape)
        return self._known[shape]


def shape_of(text: bytes) -> bytes:
    return text.translate(None, _VARYING)


def _shapes(text: bytes, count: int) -> list[bytes]:
    """Of its first `count` lines."""
    shapes = shape_of(text).split(b"\n")
    del shapes[count:]
    return shapes


def _cleaned(block: bytes) -> bytes:
    if b"\x1b" in block:
        block = _COLOUR.sub(b"", block)
    if b"\r" in block or b"\0" in block:  # a log that was truncated in use starts with NULs
        block = block.translate(None, b"\r\0")
    return block.removeprefix(b"\xef\xbb\xbf")


def _with_traces(lines: _Lines, continuing: set[bytes]) -> _Lines:
    """Joins each line to those that continue it. The others that have no time stay as they are."""
    joined = _Lines([], [])
    done = 0
    for run in traces.runs(lines.shapes, continuing):
        if run.start == 0 or not traces.may_be_one(lines.entries[run.start : run.stop]):
            continue
        joined.entries.extend(lines.entries[done : run.start])
        joined.shapes.extend(lines.shapes[done : run.start])
        done = run.stop
        if traces.lacks_its_cause(lines.entries[run.start : done]):
            done += 1
        for line in traces.condensed(lines.entries[run.start : done]):
            joined.entries[-1] += b"\n" + line
            joined.shapes[-1] += b"\n" + shape_of(line)
    joined.entries.extend(lines.entries[done:])
    joined.shapes.extend(lines.shapes[done:])
    return joined.chosen([bool(entry.strip()) for entry in joined.entries])


def _add_statuses(lines: _Lines, with_status: set[bytes]) -> None:
    for place in compress(range(len(lines.shapes)), map(with_status.__contains__, lines.shapes)):
        lines.shapes[place] += b"\n" + status_in(lines.entries[place])


def _matches(match: re.Pattern[str], entry: bytes) -> bool:
    if match.search(entry.decode(errors="replace")):
        return True
    return not entry.isascii() and bool(match.search(entry.decode("gb18030", "replace")))
