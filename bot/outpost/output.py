"""Keeps the start and the end of a stream, however long it is."""

import re
from collections.abc import Callable
from dataclasses import replace

from bot.outpost.protocol import Response

STDOUT_BYTES, STDERR_BYTES = 10_000, 2_000


class Capture:
    def __init__(self, limit: int) -> None:
        self.half = limit // 2
        self.head = self.tail = b""
        self.size = 0
        self.readers: list[Callable[[bytes], None]] = []  # who need all of it

    def add(self, data: bytes) -> None:
        for reader in self.readers:
            reader(data)
        data = re.sub(rb"\0{16,}", b"\0", data) if b"\0" in data else data  # a log truncated in use starts with many
        room = self.half - len(self.head)
        self.head += data[:room]
        self.tail = (self.tail + data[room:][-self.half :])[-self.half :]
        self.size += len(data)

    @property
    def truncated(self) -> bool:
        return self.size > 2 * self.half

    @property
    def text(self) -> str:
        if not self.truncated:
            return (self.head + self.tail).decode(errors="surrogateescape")
        head, tail = up_to_a_break(self.head), _from_a_break(self.tail)
        gap = f"\n[truncated: {self.size - len(head) - len(tail)} bytes left out; narrow it with grep, head or tail]\n"
        return head.decode(errors="surrogateescape") + gap + tail.decode(errors="surrogateescape")


def _from_a_break(data: bytes) -> bytes:
    """Drops a partial line, or else a partial word: half a secret would not be recognised, and so not masked."""
    match = re.search(rb"\n", data[: len(data) // 2]) or re.search(rb"""[\s"',;]""", data)
    return data[match.end() :] if match else data


def up_to_a_break(data: bytes) -> bytes:
    return _from_a_break(data[::-1])[::-1]


class Output:
    def __init__(self) -> None:
        self.stdout, self.stderr = Capture(STDOUT_BYTES), Capture(STDERR_BYTES)
        self.notes: list[str] = []
        self.blind = ""

    def done(self, exit_code: int) -> Response:
        truncated, notes = self.stdout.truncated or self.stderr.truncated, list(dict.fromkeys(self.notes))
        return Response("done", "", self.stdout.text, self.stderr.text, exit_code, truncated, notes, self.blind)

    def late(self, text: str) -> Response:
        return replace(self.done(0), status="timed_out", text=text)
