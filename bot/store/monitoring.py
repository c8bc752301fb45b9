"""The standard checks: the chats that they report to, what was set for them, and what each last found."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from bot.store.alerts import Source
from bot.store.connection import Batch, Store, pairs

PlaceKind = Literal["host", "target", "database"]
EVERYWHERE = "*"
SETTLE_SECONDS = 200  # a host cannot be sampled out of turn, and most checks want two or three calm samples
SERVICES_JOB = "monitor:services"
SUMMARY_JOB = "monitor_summary:all"
DOWN_CHECK = "down"
DOWN_ROUNDS = 3


class Subscription(BaseModel):
    chat: str
    creator: int
    language: str

    @property
    def source(self) -> Source:
        return Source(
            id="monitor",
            chat=self.chat,
            creator=self.creator,
            language=self.language,
            investigates=True,
            recheck=SERVICES_JOB,
            settle_seconds=SETTLE_SECONDS,
        )


@dataclass(frozen=True)
class CheckedPlace:
    kind: PlaceKind
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}"


class Tuning(BaseModel):
    """What a person set for one check at one place, or everywhere."""

    check: str
    place: str
    off: bool = False
    limit: float | None = None


class Trouble(BaseModel):
    """One subject of a check, such as a mount, that is past its limit or was lately."""

    rounds: int = 0  # in a row past the limit
    since: float = 0  # the first of those
    firing: bool = False
    calm: int = 0  # rounds in a row in which it was clearly fine again
    grade: int = 0  # the highest since it fired
    output: str = ""  # of the command that was run for evidence


class CheckMemory(BaseModel):
    troubles: dict[str, Trouble] = {}  # by subject
    blind_rounds: int = 0
    why_blind: str = ""


class CheckedMemory(BaseModel):
    """Of one place."""

    at: float = 0
    checks: dict[str, CheckMemory] = {}


async def subscriptions(store: Store) -> list[Subscription]:
    return [Subscription.model_validate_json(raw) for raw in await store.get("HVALS", "monitor:chats")]


def subscribe(batch: Batch, subscription: Subscription) -> None:
    batch.add("HSET", "monitor:chats", subscription.chat, subscription.model_dump_json())


def unsubscribe(batch: Batch, chat: str) -> None:
    batch.add("HDEL", "monitor:chats", chat)


async def tunings(store: Store) -> list[Tuning]:
    return [Tuning.model_validate_json(raw) for raw in await store.get("HVALS", "monitor:tunings")]


async def tunings_at(store: Store, place: str, checks: Sequence[str]) -> dict[str, Tuning]:
    """A place's own comes before the one for everywhere."""
    if not checks:
        return {}
    fields = [f"{check} {where}" for where in (EVERYWHERE, place) for check in checks]
    found = [Tuning.model_validate_json(raw) for raw in await store.get("HMGET", "monitor:tunings", *fields) if raw]
    return {tuning.check: tuning for tuning in found}


def tune(batch: Batch, tuning: Tuning) -> None:
    batch.add("HSET", "monitor:tunings", f"{tuning.check} {tuning.place}", tuning.model_dump_json())


def untune(batch: Batch, check: str, place: str) -> None:
    batch.add("HDEL", "monitor:tunings", f"{check} {place}")


async def reports_outages(store: Store, host: str) -> bool:
    """Whether some chat will be told that this host is down."""
    tuning = (await tunings_at(store, host, [DOWN_CHECK])).get(DOWN_CHECK)
    if tuning and tuning.off:
        return False
    return bool(await store.get("EXISTS", "monitor:chats"))


async def memory_of(store: Store, place: CheckedPlace) -> CheckedMemory:
    raw = await store.get("HGET", "monitor:memories", place.key)
    return CheckedMemory.model_validate_json(raw) if raw else CheckedMemory()


async def memories(store: Store) -> dict[str, CheckedMemory]:
    """By the key of each place."""
    stored = pairs(await store.get("HGETALL", "monitor:memories"))
    return {key: CheckedMemory.model_validate_json(raw) for key, raw in stored.items()}


def remember(batch: Batch, place: CheckedPlace, memory: CheckedMemory) -> None:
    batch.add("HSET", "monitor:memories", place.key, memory.model_dump_json(exclude_defaults=True))


def forget(batch: Batch, key: str) -> None:
    batch.add("HDEL", "monitor:memories", key)


def forget_all(batch: Batch) -> None:
    batch.add("DEL", "monitor:memories")


async def note_first_hosts(store: Store, names: Sequence[str]) -> None:
    """Only the first call counts. Any other host was added later."""
    await store.write(("SET", "monitor:first_hosts", json.dumps(names), "NX"))


async def first_hosts(store: Store) -> list[str]:
    return list(json.loads(await store.get("GET", "monitor:first_hosts") or "[]"))


async def summary_due(store: Store) -> float:
    return float(await store.get("GET", "monitor:summary_due") or 0)


def plan_summary(batch: Batch, due: float) -> None:
    batch.add("SET", "monitor:summary_due", due)
    batch.wake_at(SUMMARY_JOB, due)
