"""Reads the logs, in a confined child. They take turns, so that a huge one does not keep the others from being read."""

import json
import os
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from bot.outpost.digest import blocks
from bot.outpost.digest.records import SLICES, DigestOrder, HostDigest, LogPattern, LogSummary, PatternVerdict
from bot.outpost.digest.slots import TOO_NEW, UNTIMED, Timetable
from bot.outpost.digest.stamps import StampReader
from bot.outpost.digest.tally import LogTally
from bot.outpost.digest.verdicts import Judge
from bot.outpost.sources import DAMAGED

MAX_TEMPLATES = 20_000  # over all logs
MAX_COUNTED = 1000
FRUITLESS_BYTES = 8 * 1024 * 1024  # in a row, of lines that are too old or have no time, after which a file is left
PIPE_WAIT_SECONDS = 0.05
REPLY_BYTES = 200_000  # for the patterns, and again for the requests
SENT: dict[PatternVerdict, int] = {
    "new": 40,
    "surged": 15,
    "slower": 8,
    "stopped": 5,
    "rare": 30,
    "untimed": 20,
    "routine": 40,
}


@dataclass(frozen=True)
class LogPart:
    """One file of a log."""

    path: str
    form: str
    written: float


class LogReading:
    def __init__(self, name: str, timetable: Timetable, match: str, room: int) -> None:
        self._name = name
        self._timetable = timetable
        self._tally = LogTally(timetable, match, room)
        self._files = 0
        self._skipped: list[str] = []
        self._finished = False
        self._written = 0.0  # when its newest file was
        self._reached = 0.0  # all that is later has been read

    def of_files(self, parts: list[LogPart]) -> Iterator[None]:
        """Reads a block at each step. The newest file is first."""
        self._written = parts[0].written
        for part in parts:
            self._files += 1
            try:
                yield from self._file(part)
            except DAMAGED as error:
                self._skipped.append(f"{os.path.basename(part.path)} could not be read to its end: {error}")
            self._reached = self._tally.oldest
        self._finished = True

    def of_input(self, newest_first: bool) -> Iterator[None]:
        stamps = StampReader(time.time())
        pieces = blocks.piped(PIPE_WAIT_SECONDS)
        for block in blocks.unreversed(pieces) if newest_first else blocks.of_a_container(pieces):
            middle = self._tally.add(block, stamps) if block else 0
            if middle and newest_first:
                self._reached = middle
            yield
        self._finished = True

    def _file(self, part: LogPart) -> Iterator[None]:
        stamps = StampReader(part.written)
        name = os.path.basename(part.path)
        with open(part.path, "rb") as file:
            if part.form:
                read = blocks.forward(blocks.content(file, part.form))
            else:
                size = os.fstat(file.fileno()).st_size
                read = blocks.backward(file, blocks.end_of(file, size, self._timetable.last, stamps))
            fruitless = 0
            for block in read:
                if blocks.is_binary(block):
                    self._skipped.append(f"{name} is not text")
                    return
                if fruitless > FRUITLESS_BYTES and not part.form:
                    if not 0 < self._reached < self._timetable.horizon:
                        self._skipped.append(f"the start of {name}, after {fruitless >> 20} MB of lines with no time")
                    return
                middle = self._tally.add(block, stamps) if block else 0
                if middle and not part.form:
                    self._reached = middle
                fruitless = fruitless + len(block) if middle < self._timetable.horizon else 0
                yield

    def result(self) -> tuple[LogSummary, list[LogPattern]]:
        tally = self._tally
        timetable = self._timetable
        oldest = tally.oldest if self._finished else self._reached
        before_seconds = max(0, timetable.start - max(oldest, timetable.horizon)) if oldest else 0
        is_whole = self._finished or 0 < oldest < timetable.start
        judge = Judge(self._name, timetable, oldest, before_seconds, is_whole)
        requests, more_routes = tally.requests.rows(judge.share)
        summary = LogSummary(
            self._name,
            files=self._files,
            lines=sum(tally.slots[slot] for slot in range(SLICES)),
            before_seconds=before_seconds if judge.share else 0,
            oldest=oldest or tally.oldest,
            newest=tally.newest,
            untimed=tally.slots[UNTIMED],
            ungrouped=tally.ungrouped,
            unfinished=not self._finished,
            whole=is_whole,
            skipped=self._skipped + self._doubts_of_its_zone(),
            requests=requests,
            more_routes=more_routes,
        )
        return summary, judge.patterns(tally)

    def _doubts_of_its_zone(self) -> list[str]:
        """A program may write UTC, with no zone, on a host that keeps local time."""
        name = os.path.basename(self._name)
        newest = self._tally.newest
        if newest > time.time() + 600 and self._tally.slots[TOO_NEW]:
            return [f"{name} has lines that are dated in the future. Its zone may not be the host's"]
        hours = round((self._written - newest) / 1800) / 2
        is_written_in_the_span = self._timetable.start <= self._written <= self._timetable.last
        if is_written_in_the_span and 1 <= hours <= 14 and abs(self._written - newest - hours * 3600) < 60:
            return [f"{name} was written {hours:g} h after its last line's time. It may be in another zone"]
        return []


def digest(
    order: dict[str, Any], logs: dict[str, list[dict[str, Any]]], piped: str, skipped: list[str], deadline: float
) -> dict[str, Any]:
    """`piped` names the log that comes on standard input, if one does. `deadline` is by the monotonic clock."""
    asked = DigestOrder(**order)
    timetable = Timetable.of(asked.start, asked.end, asked.until_now)
    room = max(500, MAX_TEMPLATES // (len(logs) + 1))
    readings = []
    turns: deque[Iterator[None]] = deque()
    for name, parts in logs.items():
        readings.append(LogReading(name, timetable, asked.match, room))
        turns.append(readings[-1].of_files([LogPart(**part) for part in parts]))
    if piped:
        readings.append(LogReading(piped, timetable, asked.match, room))
        turns.append(readings[-1].of_input(newest_first=piped.startswith("journal")))
    while turns and time.monotonic() < deadline:
        try:
            next(turns[0])
        except StopIteration:
            turns.popleft()
        else:
            turns.rotate(-1)
    return asdict(_reply([reading.result() for reading in readings], skipped))


def _reply(results: list[tuple[LogSummary, list[LogPattern]]], skipped: list[str]) -> HostDigest:
    patterns = [pattern for _, found in results for pattern in found]
    sent = []
    left_out: dict[PatternVerdict, int] = {}
    room = REPLY_BYTES
    for verdict, most in SENT.items():
        ranked = sorted((pattern for pattern in patterns if pattern.verdict == verdict), key=lambda each: each.weight)
        left_out[verdict] = len(ranked)
        for pattern in _in_turns(ranked)[:most]:
            room -= len(json.dumps(asdict(pattern)))
            if room > 0:
                sent.append(pattern)
                left_out[verdict] -= 1
    counts: Counter[str] = Counter()
    for pattern in patterns:
        counts[pattern.key] += pattern.count
    summaries = [summary for summary, _ in results]
    _fit_requests(summaries)
    return HostDigest(summaries, sent, left_out, dict(counts.most_common(MAX_COUNTED)), skipped)


def _in_turns(ranked: list[LogPattern]) -> list[LogPattern]:
    """Each log's best, then each one's second, so that a noisy log does not crowd out a quiet one's only line."""
    taken: Counter[str] = Counter()
    turns = []
    for pattern in ranked:
        turns.append(taken[pattern.log])
        taken[pattern.log] += 1
    return [ranked[place] for place in sorted(range(len(ranked)), key=turns.__getitem__)]


def _fit_requests(summaries: list[LogSummary]) -> None:
    """With very many access logs, the later ones keep only their totals."""
    room = REPLY_BYTES
    for summary in summaries:
        room -= len(json.dumps([asdict(row) for row in summary.requests]))
        if room < 0:
            del summary.requests[1:]
