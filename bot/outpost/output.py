"""What is kept of a command's output, however long it is: its start, its end, and its rare lines."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bot.outpost.patterns import Group, Patterns, WholeLines, pattern_of, rarest
from bot.outpost.protocol import Response
from bot.outpost.secret_files import looks_like_part_of_a_key

STDOUT_BYTES = 10_000
STDERR_BYTES = 2_000
MAX_RARE_LINES = 40

_HOLE = re.compile(rb"\0{16,}")  # a log that was truncated in use starts with many NULs


class Capture:
    def __init__(self, limit: int) -> None:
        self.readers: list[Callable[[bytes], None]] = []  # who need all of the stream
        self._limit = limit
        self._size = 0
        self._head = b""
        self._tail = b""
        self._lines = WholeLines()
        self._patterns = Patterns()

    def add(self, data: bytes) -> None:
        for reader in self.readers:
            reader(data)
        if b"\0" in data:
            data = _HOLE.sub(b"\0", data)
        # Lines are grouped only once the stream is too long. Until then, its two ends hold all of it.
        if self.truncated:
            self._patterns.add(self._lines.add(data))
        elif self._size + len(data) > self._limit:
            self._patterns.add(self._lines.add(self._head + self._tail + data))
        half = self._limit // 2
        room = half - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:][-half:])[-half:]
        self._size += len(data)

    def skip(self, size: int) -> None:
        """Counts bytes from the middle of the stream that were not read."""
        self._size += size

    @property
    def truncated(self) -> bool:
        return self._size > self._limit

    @property
    def text(self) -> str:
        kept = self._cut() if self.truncated else self._head + self._tail
        return kept.decode(errors="surrogateescape")

    def _cut(self) -> bytes:
        third = self._limit // 3
        head = up_to_a_break(self._head[:third])
        tail = _from_a_break(self._tail[-third:])
        unseen = self._unseen_in(head + b"\n" + tail)
        if not unseen:
            head = up_to_a_break(self._head)
            tail = _from_a_break(self._tail)
        left_out = self._size - len(head) - len(tail)
        lines = [head, b"[truncated: %d bytes left out; narrow it with grep, head or tail]" % left_out]
        if unseen:
            rare = rarest(unseen, third, MAX_RARE_LINES)
            lines.append(b"[the rarest %d of %d kinds of line that are only in that part:]" % (len(rare), len(unseen)))
            lines += [group.shown for group in rare]
            lines.append(b"[the end of the output:]")
        return b"\n".join([*lines, tail])

    def _unseen_in(self, shown: bytes) -> list[Group]:
        groups = self._patterns.groups
        if len(groups) * 2 > self._patterns.lines:  # where most lines differ, none is rare
            return []
        seen = set(map(pattern_of, shown.split(b"\n")))
        unseen = [group for group in groups if group.pattern not in seen]
        return [group for group in unseen if not looks_like_part_of_a_key(group.example.decode("latin-1"))]


def _from_a_break(data: bytes) -> bytes:
    """Drops a partial line, or else a partial word: half a secret would not be recognised, and so not masked."""
    match = re.search(rb"\n", data[: len(data) // 2]) or re.search(rb"""[\s"',;]""", data)
    return data[match.end() :] if match else data


def up_to_a_break(data: bytes) -> bytes:
    return _from_a_break(data[::-1])[::-1]


class CommandOutput:
    """A response in the making."""

    def __init__(self) -> None:
        self.stdout = Capture(STDOUT_BYTES)
        self.stderr = Capture(STDERR_BYTES)
        self.notes: list[str] = []
        self.blind = ""
        self.data: dict[str, Any] = {}

    def cannot_see(self, why: str) -> None:
        """The first reason stands, since later ones tend to follow from it."""
        if not self.blind:
            self.blind = why

    def done(self, exit_code: int) -> Response:
        return Response(
            "done",
            stdout=self.stdout.text,
            stderr=self.stderr.text,
            exit_code=exit_code,
            truncated=self.stdout.truncated or self.stderr.truncated,
            notes=list(dict.fromkeys(self.notes)),
            blind=self.blind,
            data=self.data,
        )

    def late(self, text: str) -> Response:
        return replace(self.done(0), status="timed_out", text=text)
