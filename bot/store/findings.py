"""What investigations found that a chat's history lacks, and how many there have been."""

import time

from pydantic import BaseModel

from bot.store.chats import Chat
from bot.store.connection import DAY, Batch, Store

MAX_UNTOLD = 4
_ALL = "investigations"
_CRITICAL = "investigations:critical"


class Finding(BaseModel):
    at: float
    question: str
    answer: str
    steps: str


async def keep(store: Store, batch: Batch, chat: Chat, finding: Finding) -> None:
    """In place of what the same investigation had found before its approval."""
    for raw in await store.get("LRANGE", _untold(chat), 0, -1):
        if Finding.model_validate_json(raw).question == finding.question:
            batch.add("LREM", _untold(chat), 1, raw)
    batch.add("RPUSH", _untold(chat), finding.model_dump_json())
    batch.add("LTRIM", _untold(chat), -MAX_UNTOLD, -1)
    batch.add("EXPIRE", _untold(chat), DAY)


async def take_untold(store: Store, batch: Batch, chat: Chat) -> list[Finding]:
    stored = await store.get("LRANGE", _untold(chat), 0, -1)
    for raw in stored:
        batch.add("LREM", _untold(chat), 1, raw)
    return list(map(Finding.model_validate_json, stored))


async def take_allowance(store: Store, id_: str, per_hour: int, critical: bool) -> bool:
    """Whoever comes first has the place, in whichever process.

    A critical one is counted only against other critical ones, so an hour has at most twice the limit.
    """
    now = time.time()
    key = _CRITICAL if critical else _ALL
    *_, taken = await store.read(
        ("ZREMRANGEBYSCORE", _ALL, "-inf", now - 3600),
        ("ZREMRANGEBYSCORE", _CRITICAL, "-inf", now - 3600),
        ("ZADD", _ALL, "NX", now, id_),
        ("ZADD", key, "NX", now, id_),
        ("ZCARD", key),
    )
    if taken <= per_hour:
        return True
    await store.write(("ZREM", _ALL, id_), ("ZREM", _CRITICAL, id_))
    return False


def return_allowance(batch: Batch, id_: str) -> None:
    batch.add("ZREM", _ALL, id_)
    batch.add("ZREM", _CRITICAL, id_)


def _untold(chat: Chat) -> str:
    return f"untold:{chat.key}:{chat.resets}"  # so that /reset leaves them behind
