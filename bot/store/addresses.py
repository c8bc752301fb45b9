"""The secret addresses that alerts are posted to."""

from pydantic import BaseModel

from bot.store.alerts import Source
from bot.store.connection import Batch, Store


class Address(BaseModel):
    id: str  # how its token begins
    chat: str
    creator: int
    language: str
    digest: str = ""  # of its token
    investigates: bool = True

    @property
    def job(self) -> str:
        return f"address:{self.id}"

    @property
    def source(self) -> Source:
        return Source(
            id=f"address:{self.id}",
            chat=self.chat,
            creator=self.creator,
            language=self.language,
            investigates=self.investigates,
            resolves=False,
        )


async def find(store: Store, id_: str) -> Address | None:
    raw = await store.get("HGET", "alert-addresses", id_)
    return Address.model_validate_json(raw) if raw else None


async def every(store: Store) -> list[Address]:
    found = map(Address.model_validate_json, await store.get("HVALS", "alert-addresses"))
    return sorted(found, key=lambda address: address.id)


async def of_chat(store: Store, chat: str) -> list[Address]:
    return [address for address in await every(store) if address.chat == chat]


def expect_unrevoked(batch: Batch, address: Address) -> None:
    batch.expect(1, "HEXISTS", "alert-addresses", address.id)


def save(batch: Batch, address: Address) -> None:
    batch.add("HSET", "alert-addresses", address.id, address.model_dump_json())


def delete(batch: Batch, address: Address) -> None:
    batch.add("HDEL", "alert-addresses", address.id)
    batch.release(address.job)
