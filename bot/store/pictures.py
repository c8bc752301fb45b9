"""A chat's pictures, each stored once. Histories hold references to them."""

import hashlib
from collections.abc import Collection

from bot.store.connection import DAY, Batch, Store


def keep(batch: Batch, chat: str, url: str) -> str:
    """Takes a data URL, and returns the reference."""
    reference = f"{len(url)}:{hashlib.sha256(url.encode()).hexdigest()[:32]}"
    batch.add("HSET", f"pictures:{chat}", reference, url)
    batch.add("EXPIRE", f"pictures:{chat}", DAY)
    return reference


def size(reference: str) -> int:
    """Of the file, which base64 makes a third larger."""
    return int(reference.partition(":")[0]) * 3 // 4


async def url_of(store: Store, chat: str, reference: str) -> str:
    """Empty once it has expired."""
    return (await store.get("HGET", f"pictures:{chat}", reference) or b"").decode()


async def stored(store: Store, chat: str) -> set[str]:
    return {reference.decode() for reference in await store.get("HKEYS", f"pictures:{chat}")}


def delete(batch: Batch, chat: str, references: Collection[str]) -> None:
    if references:
        batch.add("HDEL", f"pictures:{chat}", *references)
