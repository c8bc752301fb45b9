"""Addresses that take alerts, what waits at each, and what is known of each alert."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pydantic import BaseModel

from bot.store.connection import DAY, Batch, Store

MAX_KEPT = 5000  # alerts of one address; those that are over make room first
KEEP_SECONDS = 30 * DAY  # for a notice's buttons


class Address(BaseModel):
    id: str  # how its token begins
    chat: str
    creator: int
    language: str
    digest: str = ""  # of its token
    investigates: bool = True

    def save(self, batch: Batch) -> None:
        batch.add("HSET", "alert-addresses", self.id, self.model_dump_json())


class Alert(BaseModel):
    key: str  # the same each time that this alert is sent
    name: str
    text: str = ""
    instance: str = ""
    labels: dict[str, str] = {}
    rule: str = ""  # the PromQL that raised it
    firing: bool = True
    started: float | None = None
    ended: float | None = None


class Delivery(BaseModel):
    alerts: list[Alert]
    at: float
    withheld: int = 0  # alerts that the sender says it left out


class Record(BaseModel):
    alert: Alert
    since: float  # when it began to fire
    changed: float  # when there was last news of it
    heard: float
    notice: str = ""  # that told of its firing; empty if none did
    times: int = 1  # that it fired, with no quiet hour between
    investigated: bool = False  # in those times

    @property
    def firing_until(self) -> float:
        """Some senders never say that an alert is over, and a cron job hardly ever does."""
        return self.heard + (0 if not self.alert.firing else 7 * DAY if self.alert.started else DAY)


class Notice(BaseModel):
    id: str
    address: str
    keys: list[str]

    def save(self, batch: Batch) -> None:
        batch.add("SET", f"notice:{self.id}", self.model_dump_json(), "EX", KEEP_SECONDS)


async def find_address(store: Store, id_: str) -> tuple[Address | None, int]:
    """With the number of alerts that wait at it."""
    raw, waiting = await store.read(("HGET", "alert-addresses", id_), ("GET", f"alerts:{id_}:waiting"))
    return Address.model_validate_json(raw) if raw else None, int(waiting or 0)


async def addresses(store: Store, chat: str | None = None) -> list[Address]:
    every = map(Address.model_validate_json, await store.get("HVALS", "alert-addresses"))
    return sorted((each for each in every if chat in (None, each.chat)), key=lambda each: each.id)


async def find_notice(store: Store, id_: str) -> Notice | None:
    raw = await store.get("GET", f"notice:{id_}")
    return Notice.model_validate_json(raw) if raw else None


@dataclass(frozen=True)
class Feed:
    """All that came to one address. Only its job writes the records."""

    store: Store
    id: str

    @property
    def job(self) -> str:
        return f"alerts:{self.id}"

    async def accept(self, delivery: Delivery) -> bool:
        """False if the address was revoked meanwhile."""
        batch = Batch()
        batch.expect(1, "HEXISTS", "alert-addresses", self.id)
        batch.add("RPUSH", f"{self.job}:arrivals", delivery.model_dump_json())
        batch.add("INCRBY", f"{self.job}:waiting", len(delivery.alerts))
        batch.wake(self.job)
        return await self.store.commit(batch, keep=300)

    async def head(self) -> tuple[Address | None, Delivery | None, int, list[float]]:
        """The address, the oldest delivery, how many wait, and when the latest notices went out, newest first."""
        address, first, waiting, told = await self.store.read(
            ("HGET", "alert-addresses", self.id),
            ("LINDEX", f"{self.job}:arrivals", 0),
            ("LLEN", f"{self.job}:arrivals"),
            ("LRANGE", f"{self.job}:told", 0, -1),
        )
        delivery = Delivery.model_validate_json(first) if first else None
        return Address.model_validate_json(address) if address else None, delivery, waiting, list(map(float, told))

    async def arrivals(self) -> list[Delivery]:
        return list(map(Delivery.model_validate_json, await self.store.get("LRANGE", f"{self.job}:arrivals", 0, -1)))

    def dequeue(self, batch: Batch, deliveries: Collection[Delivery]) -> None:
        batch.add("LTRIM", f"{self.job}:arrivals", len(deliveries), -1)
        batch.add("DECRBY", f"{self.job}:waiting", sum(len(delivery.alerts) for delivery in deliveries))

    def note_told(self, batch: Batch, now: float) -> None:
        batch.add("LPUSH", f"{self.job}:told", now)
        batch.add("LTRIM", f"{self.job}:told", 0, 19)

    async def records(self, keys: Iterable[str]) -> dict[str, Record]:
        stored = await self.store.read(*(("HGET", f"{self.job}:records", key) for key in keys))
        return {record.alert.key: record for record in map(Record.model_validate_json, filter(None, stored))}

    async def firing(self, now: float, most: int = -1) -> list[Record]:
        """Those heard of last come first."""
        keys = await self.store.get("ZREVRANGEBYSCORE", f"{self.job}:firing", "+inf", now, "LIMIT", 0, most)
        return list((await self.records(keys)).values())

    async def save(self, batch: Batch, records: Collection[Record]) -> None:
        for key in await self.store.get("ZRANGE", f"{self.job}:firing", 0, -MAX_KEPT - 1):
            batch.add("HDEL", f"{self.job}:records", key)
            batch.add("ZREM", f"{self.job}:firing", key)
        for record in records:
            batch.add("HSET", f"{self.job}:records", record.alert.key, record.model_dump_json())
            batch.add("ZADD", f"{self.job}:firing", record.firing_until, record.alert.key)

    async def muted(self, now: float) -> set[str]:
        return {key.decode() for key in await self.store.get("ZRANGEBYSCORE", f"{self.job}:muted", now, "+inf")}

    def mute(self, batch: Batch, keys: Iterable[str], now: float, until: float) -> None:
        batch.add("ZREMRANGEBYSCORE", f"{self.job}:muted", "-inf", now)
        for key in keys:
            batch.add("ZADD", f"{self.job}:muted", until, key)

    def revoke(self, batch: Batch) -> None:
        batch.add("HDEL", "alert-addresses", self.id)
        for part in ("arrivals", "waiting", "told", "records", "firing", "muted"):
            batch.add("DEL", f"{self.job}:{part}")
        batch.release(self.job)
        batch.release(f"address:{self.id}")
