"""Facts and saved reports. Each process keeps a copy, and asks Redis only whether it has changed."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from bot.store.connection import Batch, Store

ChartKind = Literal["line", "bar", "stacked", "pie"]
FileFormat = Literal["csv", "xlsx"]


class Fact(BaseModel):
    """What the model should know. Its scope is a database, a host, one chat, or with none of those, everyone."""

    text: str
    database: str = ""
    host: str = ""
    chat: str = ""  # such a fact is a note
    id: int = 0
    author: int = 0
    by: str = ""  # the author's name
    day: str = ""

    @property
    def for_operators(self) -> bool:
        return bool(self.host)


class Report(BaseModel):
    name: str
    sql: str
    database: str
    chart: ChartKind | None = None
    format: FileFormat | None = None
    id: int = 0  # facts and reports share one series of numbers
    author: int = 0
    by: str = ""
    day: str = ""
    in_doubt: bool = False  # a fact that it may rest on was replaced or deleted, and nobody has looked at it since

    @property
    def for_operators(self) -> bool:
        return False


@dataclass(frozen=True)
class ShelfContents:
    """As of one moment, newest first."""

    version: int = 0
    facts: Sequence[Fact] = ()  # the team's
    notes: Sequence[Fact] = ()
    reports: Sequence[Report] = ()

    @property
    def next_id(self) -> int:
        """Each change raises the version, so no id is ever used again."""
        return self.version + 1

    def notes_of(self, chat: str) -> list[Fact]:
        """Oldest first."""
        return [note for note in reversed(self.notes) if note.chat == chat]


class Shelf:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._contents = ShelfContents()
        self._read_at = float("-inf")

    async def read(self, max_age: float = 0) -> ShelfContents:
        """The same object for as long as nothing changes."""
        if time.monotonic() - self._read_at < max_age:
            return self._contents
        if int(await self.store.get("GET", "knowledge:version") or 0) != self._contents.version:
            stored = await self.store.read(("GET", "knowledge:version"), ("HVALS", "facts"), ("HVALS", "reports"))
            self._contents = await asyncio.to_thread(_parsed, *stored)
        self._read_at = time.monotonic()
        return self._contents

    def expect(self, batch: Batch, contents: ShelfContents) -> None:
        """Makes the batch fail if anything has changed since the contents were read."""
        batch.expect(contents.version or None, "GET", "knowledge:version")

    def change(self, batch: Batch, save: Sequence[Fact | Report] = (), delete: Sequence[Fact | Report] = ()) -> None:
        for each in save:
            batch.add("HSET", _key(each), each.id, each.model_dump_json())
        for each in delete:
            batch.add("HDEL", _key(each), each.id)
        batch.add("INCR", "knowledge:version")
        self._read_at = float("-inf")


def _key(saved: Fact | Report) -> str:
    return "facts" if isinstance(saved, Fact) else "reports"


def _parsed(version: bytes | None, facts: list[bytes], reports: list[bytes]) -> ShelfContents:
    every_fact = sorted(map(Fact.model_validate_json, facts), key=lambda fact: -fact.id)
    return ShelfContents(
        version=int(version or 0),
        facts=[fact for fact in every_fact if not fact.chat],
        notes=[fact for fact in every_fact if fact.chat],
        reports=sorted(map(Report.model_validate_json, reports), key=lambda report: -report.id),
    )
