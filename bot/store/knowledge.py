"""The team's facts and reports. Each process keeps a copy, and asks Redis only whether it has changed."""

import asyncio
import time
from typing import Literal

from pydantic import BaseModel

from bot.store.connection import Batch, Store

Chart = Literal["line", "bar", "stacked", "pie"]
Format = Literal["csv", "xlsx"]


class Entry(BaseModel):
    text: str  # a fact, or a report's SQL
    database: str = ""  # its subject is a database, a host, or with neither, everything
    host: str = ""
    report: str = ""  # its name, if it is one
    chart: Chart | None = None
    format: Format | None = None
    id: int = 0
    author: int = 0
    by: str = ""  # the author's name, or the file that it is from
    day: str = ""


class Shelf:
    def __init__(self, store: Store) -> None:
        self.store, self.version = store, 0
        self.known: list[Entry] = []
        self._read_at = float("-inf")

    async def entries(self, max_age: float = 0) -> list[Entry]:
        """Newest first, and the same list for as long as nothing changes."""
        if time.monotonic() - self._read_at >= max_age:
            if int(await self.store.get("GET", "knowledge:version") or 0) != self.version:
                version, stored = await self.store.read(("GET", "knowledge:version"), ("HVALS", "knowledge"))
                ordered = await asyncio.to_thread(sorted, map(Entry.model_validate_json, stored), key=lambda e: -e.id)
                self.known, self.version = ordered, int(version or 0)
            self._read_at = time.monotonic()
        return self.known

    def change(self, batch: Batch, new: Entry | None, old: Entry | None) -> None:
        """Call it straight after `entries`: the batch fails if they have changed. No id is ever reused."""
        batch.expect(self.version or None, "GET", "knowledge:version")
        batch.add("INCR", "knowledge:version")
        if new:
            new.id = self.version + 1
            batch.add("HSET", "knowledge", new.id, new.model_dump_json())
        if old:
            batch.add("HDEL", "knowledge", old.id)
        self._read_at = float("-inf")
