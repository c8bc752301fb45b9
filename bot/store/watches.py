"""Saved watches. Each is a job with an alarm for its next run."""

from decimal import Decimal

from pydantic import BaseModel, PrivateAttr

from bot.agent.messages import Call
from bot.store.connection import Batch, Store


class Watch(BaseModel):
    id: str
    chat: str
    creator: int
    language: str
    name: str
    schedule: str
    when: str
    check: Call
    due: float
    critical: bool = False  # otherwise its alerts are warnings
    investigate: bool = False  # without waiting for a tap
    paused: bool = False
    orphaned: bool = False  # its creator was revoked, so it does not run until an operator takes it over
    breached: bool = False  # in any of its places
    failing: bool = False  # it cannot see one of them
    asked_from: str = ""  # the tag of the card on which someone tapped "run now"
    _stored: bytes | None = PrivateAttr(None)

    @property
    def job(self) -> str:
        return f"watch:{self.id}"

    @property
    def recheck_job(self) -> str:
        return f"recheck_watch:{self.id}"


class Found(BaseModel):
    """The lines or rows of a breach, kept to tell a new one from those that were there."""

    told: list[list[str]]
    told_at: float
    checksums: list[int]  # of each column at the last run
    moving: list[int]  # the columns that changed at the last run


class PlaceMemory(BaseModel):
    """What a watch knows of one host or series."""

    breached: bool = False
    blind: bool = False
    missed_at: float = 0  # since when its host has not answered
    revision: int = 0  # counts the news of its breaches
    level: Decimal | None = None  # how bad a number was at the last news
    fault: str = ""  # what was failing
    found: Found | None = None
    digest: str = ""
    cursor: str = ""
    values: list[tuple[int, str]] = []  # the recent ones, with their times
    labels: dict[str, str] = {}  # of a series


class Memory(BaseModel):
    """Kept apart from its watch, since it can be large and only a run writes it."""

    places: dict[str, PlaceMemory] = {}  # a watch that has only one calls it ""


async def memory_of(store: Store, watch: Watch) -> Memory:
    raw = await store.get("HGET", "watch_memories", watch.id)
    return Memory.model_validate_json(raw) if raw else Memory()


def remember(batch: Batch, watch: Watch, memory: Memory) -> None:
    batch.add("HSET", "watch_memories", watch.id, memory.model_dump_json(exclude_defaults=True))


async def find(store: Store, id_: str) -> Watch | None:
    raw = await store.get("HGET", "watches", id_)
    return _read(raw) if raw else None


async def every(store: Store, holding: bytes = b"") -> list[Watch]:
    found = [_read(raw) for raw in await store.get("HVALS", "watches") if holding in raw]
    return sorted(found, key=lambda watch: watch.name)


async def of_chat(store: Store, chat: str) -> list[Watch]:
    """Each request to the model asks, so other chats' watches are not parsed."""
    return [watch for watch in await every(store, f'"{chat}"'.encode()) if watch.chat == chat]


def ask_recheck(batch: Batch, watch: Watch) -> None:
    """Has it run at once, due or not."""
    batch.add("SADD", "watch_rechecks", watch.id)
    batch.wake(watch.job)


async def wants_recheck(store: Store, watch: Watch) -> bool:
    return bool(await store.get("SISMEMBER", "watch_rechecks", watch.id))


def end_recheck(batch: Batch, watch: Watch) -> None:
    batch.add("SREM", "watch_rechecks", watch.id)


def expect_unchanged(batch: Batch, watch: Watch) -> None:
    """For anyone but its job: the batch fails if the watch has run, or has been replaced, since it was read."""
    batch.expect(watch._stored, "HGET", "watches", watch.id)


def save(batch: Batch, watch: Watch) -> None:
    """Also ends a run under way, which would otherwise write the old watch back."""
    batch.add("HSET", "watches", watch.id, watch.model_dump_json())
    batch.wake_at(watch.job, watch.due)
    batch.release(watch.job)


def delete(batch: Batch, watch: Watch) -> None:
    batch.add("HDEL", "watches", watch.id)
    batch.add("HDEL", "watch_memories", watch.id)
    end_recheck(batch, watch)
    batch.add("ZREM", "alarms", watch.job)
    batch.release(watch.job)


def _read(raw: bytes) -> Watch:
    watch = Watch.model_validate_json(raw)
    watch._stored = raw
    return watch
