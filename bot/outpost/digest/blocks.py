"""Reads a file or a pipe in blocks of whole lines, which do not part a line from its stack trace."""

import io
import os
import re
import select
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO

from bot.outpost.digest.stamps import StampReader
from bot.outpost.digest.traces import continues, is_relayed_frame, relay_end
from bot.outpost.sources import unpacking

BLOCK_BYTES = 256 * 1024
LONGEST_LINE = 64 * 1024  # of a longer one that crosses blocks, only the start is kept
LONGEST_TRACE = 400  # lines
SEEKS_FROM = 16 * 1024 * 1024  # in a smaller file, lines may be in any order

_WHOLE_SECOND = re.compile(rb"^\d{4}-\d\d-\d\dT[\d:]{8}(?!\.)", re.MULTILINE)
_JOURNAL_ENTRY = re.compile(rb"\n(?=\S)")


def backward(file: BinaryIO, end: int) -> Iterator[bytes]:
    """The newest block first, so that a deadline costs only the oldest."""
    stop = end
    while end > 0:
        start = max(0, end - BLOCK_BYTES)
        cut = 0
        if start:  # a block's start is read twice, which costs less than to cut and join whole blocks
            head = _read(file, start, min(stop, start + LONGEST_LINE))
            if b"\n" not in head:
                head = _read(file, start, stop)
            cut = _first_entry(head)
        yield _read(file, start + cut, stop)
        end = start
        stop = start + min(cut, LONGEST_LINE + 1)


def _read(file: BinaryIO, start: int, stop: int) -> bytes:
    return os.pread(file.fileno(), stop - start, start)


def _first_entry(data: bytes) -> int:
    """Where the first line begins that surely continues no other. What is before it may be half a line."""
    start = 0
    previous = b""
    for place in range(LONGEST_TRACE):
        end = data.find(b"\n", start, LONGEST_LINE)
        if end < 0:
            break
        line = data[start:end]
        if place >= 2 and _begins_an_entry(line, previous):
            return start
        previous = line
        start = end + 1
    if len(data) < LONGEST_LINE:
        return len(data)
    return data.find(b"\n") + 1 or len(data)


def _begins_an_entry(line: bytes, previous: bytes) -> bool:
    return not continues(line) and not is_relayed_frame(previous)


def forward(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for piece in pieces:
        whole, newline, rest = (held + piece).rpartition(b"\n")
        whole += newline
        cut = _last_entry(whole)
        held = whole[cut:] + rest[:LONGEST_LINE]
        yield whole[:cut]
    yield held


def _last_entry(whole: bytes) -> int:
    """Where the last entry begins, since the next piece may continue it."""
    start = len(whole)
    lines = whole[-LONGEST_LINE:].split(b"\n")[:-1][-LONGEST_TRACE:]
    for place in range(len(lines) - 1, 0, -1):
        start -= len(lines[place]) + 1
        if _begins_an_entry(lines[place], lines[place - 1]):
            return start
    return len(whole) if len(lines) == LONGEST_TRACE or len(whole) > LONGEST_LINE else 0


def content(file: BinaryIO, form: str) -> Iterator[bytes]:
    """Of a packed file, or one in UTF-16."""
    if form == "utf16":
        text = io.TextIOWrapper(file, "utf-16", "replace")
        return (piece.encode() for piece in iter(partial(text.read, BLOCK_BYTES), ""))
    return iter(partial(unpacking(file, form).read1, BLOCK_BYTES), b"")  # type: ignore[attr-defined]


def piped(wait_seconds: float) -> Iterator[bytes]:
    """Standard input. A piece is empty if nothing came in time, so that the caller can keep its deadline."""
    while True:
        piece = b""
        until = time.monotonic() + wait_seconds
        while len(piece) < BLOCK_BYTES and select.select([0], [], [], max(0, until - time.monotonic()))[0]:
            more = os.read(0, BLOCK_BYTES)
            if not more:
                yield piece
                return
            piece += more
        yield piece


def of_a_container(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The engine's own time is known by its nine decimals, which podman leaves out."""
    for block in forward(pieces):
        yield _WHOLE_SECOND.sub(rb"\g<0>.000000000", block)


def unreversed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """For the journal, which is asked for its newest entries first. The lines of each block are put in order."""
    held = b""
    for piece in pieces:
        *entries, unfinished = _JOURNAL_ENTRY.split(held + piece)
        # Read backwards, a trace comes before its line, which may be in the next piece.
        cut = len(entries)
        while cut > max(0, len(entries) - LONGEST_TRACE) and _may_continue(entries, cut - 1):
            cut -= 1
        held = b"\n".join([*entries[cut:], unfinished])[: 4 * LONGEST_LINE]
        yield _in_order(entries[:cut])
    yield _in_order(_JOURNAL_ENTRY.split(held.rstrip(b"\n")))


def _in_order(newest_first: list[bytes]) -> bytes:
    """journalctl indents a message's later lines to stand below its first. That would hide a trace's causes."""
    entries = []
    for entry in reversed(newest_first):
        if b"\n" in entry:
            entry = entry.replace(b"\n".ljust(1 + relay_end(entry)), b"\n")
        entries.append(entry)
    return b"\n".join(entries)


def _may_continue(newest_first: list[bytes], place: int) -> bool:
    if place + 1 == len(newest_first):
        return True
    return not _begins_an_entry(newest_first[place], newest_first[place + 1])


def end_of(file: BinaryIO, size: int, moment: float, stamps: StampReader) -> int:
    """A place in a file after which all lines are later than the moment."""
    low = 0
    high = size
    while high - low > SEEKS_FROM:
        middle = (low + high) // 2
        times = _times(os.pread(file.fileno(), LONGEST_LINE, middle), stamps.time_of)
        if times and min(times) > moment:
            high = middle
        else:
            low = middle
    return high


def _times(data: bytes, time_of: Callable[[bytes], float]) -> list[float]:
    return [moment for moment in map(time_of, data.split(b"\n")[1:-1]) if moment]


def is_binary(block: bytes) -> bool:
    """A log may have runs of NULs, from a crash or from being truncated in use, but not many."""
    return b"\0" in block and len(re.findall(rb"[^\0]\0", block[:8192])) > 16
