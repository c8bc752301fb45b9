"""Shares a number of slots, so that nobody waits behind someone else's flood."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator


class Slots:
    """A free slot goes to the key that holds fewest, and the last quarter only to keys that hold none."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._reserved = max(1, total // 4)
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, list[asyncio.Event]] = {}  # the key that was served longest ago comes first

    @contextlib.asynccontextmanager
    async def take(self, key: str) -> AsyncIterator[None]:
        granted = asyncio.Event()
        self._waiting.setdefault(key, []).append(granted)
        self._grant()
        try:
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._held -= Counter([key])  # which also forgets a key that holds none
            else:
                self._stop_waiting(key, granted)
            self._grant()

    def _stop_waiting(self, key: str, granted: asyncio.Event) -> None:
        self._waiting[key].remove(granted)
        if not self._waiting[key]:
            del self._waiting[key]

    def _grant(self) -> None:
        while self._waiting:
            key = min(self._waiting, key=lambda each: self._held[each])
            free = self._total - self._held.total()
            if self._held[key]:
                free -= self._reserved
            if free <= 0:
                return
            first, *rest = self._waiting.pop(key)
            if rest:
                self._waiting[key] = rest
            self._held[key] += 1
            first.set()
