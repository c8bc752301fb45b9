"""What is sent of a run's new lines: a few as they are, and more than that grouped by pattern."""

import re
from dataclasses import replace

from bot.outpost.output import STDOUT_BYTES
from bot.outpost.patterns import Patterns, WholeLines, rarest, shortened
from bot.outpost.protocol import Response
from bot.outpost.secret_files import looks_like_part_of_a_key

MAX_SHOWN = 20  # lines, or patterns

_BLANK_LINES = re.compile(rb"^\s*\n", re.MULTILINE)


class NewLines:
    def __init__(self) -> None:
        self._lines = WholeLines()
        self._patterns = Patterns()
        self._first: list[bytes] = []

    def add(self, data: bytes) -> None:
        whole = _BLANK_LINES.sub(b"", self._lines.add(data))
        self._patterns.add(whole)
        room = MAX_SHOWN - len(self._first)
        self._first += whole.split(b"\n", room)[:-1]

    def put_in(self, response: Response) -> Response:
        self.add(b"\n")
        count = self._patterns.lines
        if count <= MAX_SHOWN:
            shown = list(map(shortened, self._first))
            truncated = False
        else:
            groups = self._patterns.groups
            safe = [group for group in groups if not looks_like_part_of_a_key(group.example.decode("latin-1"))]
            shown = [group.shown for group in rarest(safe, STDOUT_BYTES, MAX_SHOWN)]
            truncated = len(shown) < len(groups)
        stdout = b"".join(line + b"\n" for line in shown).decode(errors="surrogateescape")
        return replace(response, stdout=stdout, new_lines=count, truncated=truncated)
