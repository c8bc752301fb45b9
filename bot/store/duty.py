"""Who is on call, and what is silenced."""

import zlib
from collections.abc import Iterable

from pydantic import BaseModel

from bot.store.connection import Batch, Store


class Responder(BaseModel):
    """A person who may be paged."""

    id: int
    name: str
    language: str
    since: float = 0  # the latest to go on call is first in line


class Silence(BaseModel):
    id: str
    what: str  # as it was typed
    hosts: list[str] = []  # that it stands for
    members: list[str] = []  # if there are any, it covers these alerts and no others
    scope: int = 0  # the one group or person whose alerts it covers; 0 for all
    until: float
    by: str


async def line(store: Store) -> list[Responder]:
    found = map(Responder.model_validate_json, await store.get("HVALS", "on-call"))
    return sorted(found, key=lambda responder: -responder.since)


def join_line(batch: Batch, responder: Responder) -> None:
    batch.add("HSET", "on-call", responder.id, responder.model_dump_json())


def leave_line(batch: Batch, person: int) -> None:
    batch.add("HDEL", "on-call", person)


async def silences(store: Store) -> list[Silence]:
    """Those that have run out too. The first to end comes first."""
    found = map(Silence.model_validate_json, await store.get("HVALS", "silences"))
    return sorted(found, key=lambda silence: silence.until)


def checksum(some: Iterable[Silence]) -> int:
    """It changes when a silence is set, prolonged or ended by hand."""
    return zlib.crc32(" ".join(sorted(f"{silence.id}:{silence.until}" for silence in some)).encode())


def save_silence(batch: Batch, silence: Silence) -> None:
    batch.add("HSET", "silences", silence.id, silence.model_dump_json())


def delete_silence(batch: Batch, silence: Silence) -> None:
    batch.add("HDEL", "silences", silence.id)
