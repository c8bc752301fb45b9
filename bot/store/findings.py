"""What investigations found, and how many there have been."""

import time

from pydantic import BaseModel

from bot.store.chats import Chat
from bot.store.connection import DAY, Batch, Store

MAX_UNTOLD = 3


class Finding(BaseModel):
    at: float
    question: str
    answer: str
    steps: str


async def keep(store: Store, batch: Batch, chat: Chat, subject: str, finding: Finding) -> None:
    """In place of what the same investigation had found before its approval."""
    for raw in await store.get("LRANGE", _untold(chat), 0, -1):
        if Finding.model_validate_json(raw).question == finding.question:
            batch.add("LREM", _untold(chat), 1, raw)
    batch.add("SET", f"finding:{chat.key}:{subject}", finding.model_dump_json(), "EX", 30 * DAY)
    batch.add("RPUSH", _untold(chat), finding.model_dump_json())
    batch.add("LTRIM", _untold(chat), -MAX_UNTOLD, -1)
    batch.add("EXPIRE", _untold(chat), DAY)


async def last(store: Store, chat: str, subject: str) -> Finding | None:
    raw = await store.get("GET", f"finding:{chat}:{subject}")
    return Finding.model_validate_json(raw) if raw else None


async def take_untold(store: Store, batch: Batch, chat: Chat) -> list[Finding]:
    """Those that the chat's own history lacks."""
    stored = await store.get("LRANGE", _untold(chat), 0, -1)
    for raw in stored:
        batch.add("LREM", _untold(chat), 1, raw)
    return list(map(Finding.model_validate_json, stored))


async def take_allowance(store: Store, id_: str, per_hour: int) -> bool:
    """Whoever comes first has the place, in whichever process."""
    key, now = "investigations", time.time()
    steps = ("ZREMRANGEBYSCORE", key, "-inf", now - 3600), ("ZADD", key, "NX", now, id_), ("ZCARD", key)
    if (await store.read(*steps))[-1] <= per_hour:
        return True
    await store.write(("ZREM", key, id_))
    return False


def _untold(chat: Chat) -> str:
    return f"untold:{chat.key}:{chat.resets}"  # so that /reset leaves them behind
