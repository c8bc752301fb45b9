"""Jobs that call an address when they end. Each has an alarm for the time by which its next call must have come."""

from pydantic import BaseModel, PrivateAttr

from bot.store.alerts import Source
from bot.store.connection import Batch, Store


class Heartbeat(BaseModel):
    id: str  # how its token begins
    chat: str
    creator: int
    language: str
    name: str
    schedule: str
    since: float  # its next ping is counted from here: its last one, or when its schedule was set
    digest: str = ""  # of its token
    succeeded: float = 0  # its last good ping
    missed: bool = False
    failed: bool = False  # as its last ping said
    _stored: bytes | None = PrivateAttr(None)

    @property
    def job(self) -> str:
        return f"heartbeat:{self.id}"

    @property
    def address_job(self) -> str:
        return f"heartbeat_address:{self.id}"

    @property
    def source(self) -> Source:
        return Source(id=self.job, chat=self.chat, creator=self.creator, language=self.language, investigates=True)


async def find(store: Store, id_: str) -> Heartbeat | None:
    raw = await store.get("HGET", "heartbeats", id_)
    return _read(raw) if raw else None


async def every(store: Store) -> list[Heartbeat]:
    return sorted(map(_read, await store.get("HVALS", "heartbeats")), key=lambda heartbeat: heartbeat.name)


async def of_chat(store: Store, chat: str) -> list[Heartbeat]:
    return [heartbeat for heartbeat in await every(store) if heartbeat.chat == chat]


def expect_unchanged(batch: Batch, heartbeat: Heartbeat) -> None:
    """For anyone but its jobs."""
    batch.expect(heartbeat._stored, "HGET", "heartbeats", heartbeat.id)


def save(batch: Batch, heartbeat: Heartbeat) -> None:
    batch.add("HSET", "heartbeats", heartbeat.id, heartbeat.model_dump_json())


def replace(batch: Batch, heartbeat: Heartbeat) -> None:
    """For anyone but its job, which starts afresh, since a run under way would write the old record back."""
    expect_unchanged(batch, heartbeat)
    save(batch, heartbeat)
    batch.restart(heartbeat.job)


def delete(batch: Batch, heartbeat: Heartbeat) -> None:
    batch.add("HDEL", "heartbeats", heartbeat.id)
    batch.add("ZREM", "alarms", heartbeat.job)
    batch.release(heartbeat.job)
    batch.release(heartbeat.address_job)


def _read(raw: bytes) -> Heartbeat:
    heartbeat = Heartbeat.model_validate_json(raw)
    heartbeat._stored = raw
    return heartbeat
