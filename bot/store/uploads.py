"""Uploaded files as they came, so that every process can have them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import TypeAdapter

from bot.store.connection import DAY, Batch, Store

KEEP_DAYS = 7  # counted from the chat's latest upload


class Upload(NamedTuple):
    name: str
    size: int
    digest: str
    source: str = ""  # for a copy of a query's rows, their database
    known_names: Mapping[str, list[str]] = {}  # by table, column names that the chat knows and a rebuild must keep


_listing = TypeAdapter(list[Upload])


async def listing(store: Store, chat: str, unchanged_for: Batch | None = None) -> list[Upload]:
    command = "HGET", f"uploads:{chat}", "listing"
    raw = await store.get(*command)
    if unchanged_for:
        unchanged_for.expect(raw, *command)
    return _listing.validate_json(raw or "[]")


async def content(store: Store, chat: str, upload: Upload) -> bytes | None:
    data: bytes | None = await store.get("HGET", f"uploads:{chat}", f"file:{upload.name}")
    return data


def save(batch: Batch, chat: str, uploads: Sequence[Upload], newest: bytes) -> None:
    files = "listing", _listing.dump_json(list(uploads)), f"file:{uploads[-1].name}", newest
    batch.add("HSET", f"uploads:{chat}", *files)
    batch.add("EXPIRE", f"uploads:{chat}", KEEP_DAYS * DAY)


def delete(batch: Batch, chat: str) -> None:
    batch.add("DEL", f"uploads:{chat}")
