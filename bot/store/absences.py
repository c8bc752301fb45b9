"""When the bot was last seen running, and the spans in which no process of it was."""

import secrets
import time
from dataclasses import dataclass

from pydantic import BaseModel

from bot.store.connection import Batch, Store

KEPT_ABSENCES = 200


class Absence(BaseModel):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class _Mark(BaseModel):
    at: float  # by Redis's clock, which all processes share
    stopping: bool = False


@dataclass(frozen=True)
class LastSeen:
    since: Absence | None  # from the last mark until now; None before the first
    was_stopped: bool  # on purpose
    stored: bytes | None
    redis_time: float


async def last_seen(store: Store) -> LastSeen:
    stored = await store.get("GET", "alive")
    seconds, microseconds = await store.patiently(store.redis.time)
    redis_time = seconds + microseconds / 1e6
    if not stored:
        return LastSeen(None, False, None, redis_time)
    mark = _Mark.model_validate_json(stored)
    now = time.time()
    since = Absence(start=now - max(0, redis_time - mark.at), end=now)
    return LastSeen(since, mark.stopping, stored, redis_time)


async def mark_alive(store: Store, batch: Batch, last: LastSeen, stopping: bool = False) -> bool:
    """Writes the batch with a new mark. False if another process has made one since `last` was read."""
    batch.expect(last.stored, "GET", "alive")
    batch.add("SET", "alive", _Mark(at=last.redis_time, stopping=stopping).model_dump_json())
    batch.drains = True  # a full Redis is no absence
    return await store.commit(batch, once="alive", mark=secrets.token_hex(8), keep=60)


def record(batch: Batch, absence: Absence) -> None:
    batch.add("RPUSH", "absences", absence.model_dump_json())
    batch.add("LTRIM", "absences", -KEPT_ABSENCES, -1)


async def recent(store: Store) -> list[Absence]:
    """In order of time."""
    return [Absence.model_validate_json(raw) for raw in await store.get("LRANGE", "absences", 0, -1)]
