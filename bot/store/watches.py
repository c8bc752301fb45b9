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
    paused: bool = False
    breached: bool = False  # in any of its places
    failing: bool = False  # it cannot see one of them
    digest: str = ""  # of the last result, from format 1
    investigate: bool = False  # without waiting for a tap
    snoozed_until: float = 0
    asked_from: str = ""  # the tag of the list in which someone tapped "run now"
    _stored: bytes | None = PrivateAttr(None)

    @property
    def job(self) -> str:
        return f"watch:{self.id}"


class Place(BaseModel):
    """What a watch knows of one host or series."""

    breached: bool = False
    blind: bool = False
    since: float = 0  # when its present trouble began
    told: float = 0  # when that was last mentioned
    level: Decimal = Decimal(0)  # and how bad it was then
    digest: str = ""
    cursor: str = ""
    values: list[tuple[int, str]] = []  # the recent ones, with their times


class Memory(BaseModel):
    """Kept apart from its watch, since it can be large and only a run writes it."""

    places: dict[str, Place] = {}  # a watch that has only one calls it ""
    last_alert: str = ""  # for an investigation


async def memory_of(store: Store, watch: Watch) -> Memory:
    if raw := await store.get("HGET", "watch_memories", watch.id):
        return Memory.model_validate_json(raw)
    return Memory(places={"": Place(breached=watch.breached, blind=watch.failing, digest=watch.digest)})  # format 1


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
    batch.add("ZREM", "alarms", watch.job)
    batch.release(watch.job)


def _read(raw: bytes) -> Watch:
    watch = Watch.model_validate_json(raw)
    watch._stored = raw
    return watch
