"""Saved watches. Each is a job with an alarm for its next run."""

from pydantic import BaseModel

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
    breached: bool = False
    failing: bool = False
    digest: str = ""  # of the last result, for "changed"

    @property
    def job(self) -> str:
        return f"watch:{self.id}"


async def find(store: Store, id_: str) -> Watch | None:
    raw = await store.get("HGET", "watches", id_)
    return Watch.model_validate_json(raw) if raw else None


async def every(store: Store) -> list[Watch]:
    return sorted(map(Watch.model_validate_json, await store.get("HVALS", "watches")), key=lambda watch: watch.name)


async def of_chat(store: Store, chat: str) -> list[Watch]:
    return [watch for watch in await every(store) if watch.chat == chat]


def save(batch: Batch, watch: Watch) -> None:
    """Also ends a run under way, which would otherwise write the old watch back."""
    batch.add("HSET", "watches", watch.id, watch.model_dump_json())
    batch.wake_at(watch.job, watch.due)
    batch.release(watch.job)


def delete(batch: Batch, watch: Watch) -> None:
    batch.add("HDEL", "watches", watch.id)
    batch.add("ZREM", "alarms", watch.job)
    batch.release(watch.job)
