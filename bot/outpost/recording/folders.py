"""The folders that grew. `du` measures them in the background: the roots hourly, and a filesystem while it fills."""

import asyncio
import heapq
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bot.outpost.actions import spell
from bot.outpost.disk import is_below
from bot.outpost.recording.access import HostAccess, Json

SECONDS = 10  # du has by then printed the folders that it finished
HOUR = 3600
FILLING = 0.01  # of a filesystem's size, since it was last measured
NEARLY_FULL = 0.85
LEAST_BYTES = 1 << 20
LEAST_GROWTH = 10 << 20
MAX_KEPT = 5000
MAX_SHOWN = 5
EXPLAINED = 0.8  # a folder is left out if one thing in it makes up this much


@dataclass(frozen=True)
class Measurement:
    at: float
    sizes: dict[str, int]
    whole: bool  # so whatever is missing was under LEAST_BYTES


class FolderSizes:
    def __init__(self, access: HostAccess) -> None:
        self._access = access
        self._last: dict[str, Measurement] = {}  # by where it started
        self._used: dict[str, int] = {}  # of each filesystem, when it was first seen or last measured
        self._task: asyncio.Task[None] | None = None
        self._news: list[Json] | None = None
        self.unseen = False

    def take_news(self) -> list[Json] | None:
        """Those that grew and then the largest, once after each measuring."""
        news = self._news
        self._news = None
        return news

    def start_if_due(self, filesystems: Sequence[Json]) -> None:
        if self._task and not self._task.done():
            return
        starts = [root for root in self._access.files().roots if self._is_stale(root)]
        for filesystem in filesystems:
            if "used" not in filesystem:
                continue
            mount = filesystem["mount"]
            used: int = filesystem["used"]
            size = used + filesystem["free"]
            self._used[mount] = min(used, self._used.get(mount, used))
            is_filling = used - self._used[mount] > max(FILLING * size, LEAST_GROWTH)
            if is_filling or (used > NEARLY_FULL * size and self._is_stale(mount)):
                self._used[mount] = used
                starts.append(mount)
        if starts:
            self._task = asyncio.create_task(self._measure_all(list(dict.fromkeys(starts))))

    def _is_stale(self, start: str) -> bool:
        return start not in self._last or time.monotonic() - self._last[start].at >= HOUR

    async def _measure_all(self, starts: list[str]) -> None:
        grown: dict[str, Json] = {}
        sizes: dict[str, int] = {}
        for start in starts:
            now = await self._measure(start)
            sizes |= now.sizes
            if start in self._last:
                grown |= {each["path"]: each for each in growth(self._last[start], now)}
            self._last[start] = now
        self.unseen = not all(measurement.whole for measurement in self._last.values())
        fastest = heapq.nlargest(MAX_SHOWN, grown.values(), key=lambda each: each["grew"])
        largest = [{"path": path, "size": sizes[path]} for path in _most_telling(sizes) if path not in grown]
        self._news = fastest + largest

    async def _measure(self, start: str) -> Measurement:
        printed = await self._access.run(f"du -0 -x -a -B 1 -d 5 -t {LEAST_BYTES} {spell([start])}", SECONDS)
        sizes = {}
        for row in printed.text.split("\0")[:-1]:
            size, _, path = row.partition("\t")
            if size.isdigit():
                sizes[path] = int(size)
        kept = dict(heapq.nlargest(MAX_KEPT, sizes.items(), key=lambda item: item[1]))
        finished = printed.whole or start in sizes  # du fails over one closed folder, and still measures the rest
        return Measurement(time.monotonic(), kept, finished and len(sizes) <= MAX_KEPT)


def growth(before: Measurement, now: Measurement) -> list[Json]:
    grew = {}
    for path, size in now.sizes.items():
        if path in before.sizes or before.whole:
            grew[path] = size - before.sizes.get(path, 0)
    telling = _most_telling({path: amount for path, amount in grew.items() if amount >= LEAST_GROWTH})
    seconds = round(now.at - before.at)
    return [{"path": path, "size": now.sizes[path], "grew": grew[path], "seconds": seconds} for path in telling]


def _most_telling(amounts: dict[str, int]) -> list[str]:
    largest = heapq.nlargest(10 * MAX_SHOWN, amounts, key=amounts.__getitem__)
    telling = []
    for path in largest:
        inside = [amounts[other] for other in largest if other != path and is_below(other, path)]
        if max(inside, default=0) < EXPLAINED * amounts[path]:
            telling.append(path)
    return telling[:MAX_SHOWN]
