"""Groups lines that differ only in their numbers, times and ids."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

MAX_PATTERNS = 5000
LINE_BYTES = 1000  # of a line that decide its pattern, and that are kept as an example

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_WORD_WITH_DIGIT = re.compile(rb"(?<![\w.+-])[A-Za-z_.+-]*\d[\w.+-]*")
_BREAKS = b" \t\r\n\"',;"


@dataclass
class Group:
    pattern: bytes
    example: bytes  # the first line that had the pattern
    count: int = 0

    @property
    def shown(self) -> bytes:
        if self.count == 1:
            return self.example
        return b"[%dx] " % self.count + self.example  # in ASCII, since the line may be in any encoding


class Patterns:
    """Counts any number of lines in bounded memory."""

    def __init__(self) -> None:
        self._groups: dict[bytes, Group] = {}
        self.lines = 0
        self.ungrouped = 0  # lines whose pattern came after MAX_PATTERNS others

    @property
    def groups(self) -> list[Group]:
        """In the order in which they were first seen."""
        return list(self._groups.values())

    def add(self, whole_lines: bytes) -> None:
        if not whole_lines:
            return
        text = whole_lines.removesuffix(b"\n")
        lines = text.split(b"\n")
        self.lines += len(lines)
        # Most lines are alike once every digit is a zero, so the costly masking is done once for each such shape.
        shapes = text.translate(_DIGITS_TO_ZERO).split(b"\n")
        first_lines = dict(zip(reversed(shapes), reversed(lines), strict=True))
        for shape, count in Counter(shapes).items():
            self._count(pattern_of(shape), first_lines[shape], count)

    def _count(self, pattern: bytes, line: bytes, count: int) -> None:
        if pattern not in self._groups:
            if len(self._groups) >= MAX_PATTERNS:
                self.ungrouped += count
                return
            self._groups[pattern] = Group(pattern, shortened(line))
        self._groups[pattern].count += count


class WholeLines:
    """Joins the pieces of a stream into lines. Of a long line it keeps a little more than LINE_BYTES."""

    def __init__(self) -> None:
        self.unfinished = b""

    def add(self, data: bytes) -> bytes:
        """The lines that this piece has ended."""
        ended, newline, rest = (self.unfinished + data).rpartition(b"\n")
        self.unfinished = rest[: LINE_BYTES + 1]
        return ended + newline


def pattern_of(line: bytes) -> bytes:
    """The line with a * for each word that holds a digit."""
    masked = _WORD_WITH_DIGIT.sub(b"*", line[:LINE_BYTES])
    return b" ".join(masked.split())


def rarest(groups: Sequence[Group], room_bytes: int, most: int) -> list[Group]:
    """The rarest groups that fit when they are shown, in the order in which they were given."""
    chosen: set[bytes] = set()
    for group in sorted(groups, key=lambda group: group.count):
        size = len(group.shown) + 1
        if size <= room_bytes and len(chosen) < most:
            chosen.add(group.pattern)
            room_bytes -= size
    return [group for group in groups if group.pattern in chosen]


def shortened(line: bytes) -> bytes:
    """Cuts between words, because half a secret would not be recognised, and so not masked."""
    if len(line) <= LINE_BYTES:
        return line
    end = max(line.rfind(byte, 0, LINE_BYTES) for byte in _BREAKS)
    if end <= 0:
        end = LINE_BYTES
    return line[:end] + b" [cut]"
