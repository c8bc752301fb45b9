"""Which lines of a command's output are new. All that is kept between runs is a cursor, which the bot stores."""

import base64
import json
import zlib
from array import array
from collections import Counter, deque
from collections.abc import Collection
from typing import Any

from bot.outpost.output import Capture, up_to_a_break
from bot.outpost.protocol import Refused

REMEMBERED, LINE_BYTES = 1000, 1000
LOST_PLACE = "long output changed in its middle, so new lines may have been missed. Keep them in the order of time."


class NewLines:
    """Lines that grep marks with a file's name are followed for each file, since each grows at its own end."""

    def __init__(self, cursor: str, names: Collection[str]) -> None:
        try:
            self._before: dict[str, Any] | None = dict(json.loads(cursor)) if cursor else None
        except (ValueError, TypeError):
            raise Refused("the watch's cursor is damaged. Create the watch again.") from None
        self._names = {name.encode(errors="surrogateescape") for name in names}
        self._files: dict[bytes, tuple[array[int], deque[bytes]]] = {}  # each line's checksum, and the last lines
        self._start, self._checksum = b"", 0  # of the line that is being read

    def add(self, data: bytes) -> None:
        *ended, rest = data.split(b"\n")
        for part in ended:
            line = self._start + part[: LINE_BYTES + 1]
            name = name if (name := line.partition(b":")[0]) in self._names else b""
            if name not in self._files:
                self._files[name] = array("I"), deque(maxlen=REMEMBERED // 5 if name else REMEMBERED)
            sums, last = self._files[name]
            sums.append(zlib.crc32(part, self._checksum))
            last.append(line if len(line) <= LINE_BYTES else up_to_a_break(line[:LINE_BYTES]) + b" [cut]")
            self._start, self._checksum = b"", 0
        self._start, self._checksum = (self._start + rest)[: LINE_BYTES + 1], zlib.crc32(rest, self._checksum)

    def finish(self, shown: Capture) -> dict[str, Any]:
        """Writes the new lines to `shown`, and returns fields of the response. With no cursor, none is new."""
        self.add(b"\n" if self._start else b"")
        cursor, count, left_out, lost = {}, 0, False, False
        total = sum(len(sums) for sums, _ in self._files.values())
        share = REMEMBERED if total <= REMEMBERED else max(8, REMEMBERED // len(self._files))
        for name, (sums, last) in self._files.items():
            key, earlier = name.decode(errors="surrogateescape"), sums[:-share]
            cursor[key] = [sums[0], len(earlier), zlib.crc32(earlier), base64.b64encode(sums[-share:]).decode()]
            if self._before is None:
                continue
            first, start, checksum, packed = self._before.get(key, (0, 0, 0, ""))
            known = array("I", base64.b64decode(packed))
            if zlib.crc32(sums[:start]) != checksum:  # the log was rotated, or the command shows a moving window
                lost = lost or (sums[0] == first and len(sums) >= start + len(known))
                start = max(0, sums.tobytes().find(known[:-1].tobytes())) // sums.itemsize  # the last may have grown
            old, lines = Counter(known), list(last)
            for index in range(start, len(sums)):
                if old.get(sums[index]):
                    old[sums[index]] -= 1
                    continue
                count += 1
                if len(sums) - index <= len(lines):
                    shown.add(lines[index - len(sums)] + b"\n")
                else:
                    left_out = True
        fields = {"cursor": json.dumps(cursor), "new_lines": count, "blind": LOST_PLACE if lost else ""}
        return fields | {"stdout": shown.text, "truncated": left_out or shown.truncated}
