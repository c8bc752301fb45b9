"""Messages on their way to a chat, and the rate windows that all processes share."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bot.display.blocks import Attachment, Block, Text
from bot.display.texts import say
from bot.store.chats import address
from bot.store.connection import DAY, Batch, Store, flattened
from bot.store.work import Lease, LeaseLost

TAG_SECONDS = 30 * DAY


class Button(NamedTuple):
    label: str
    data: str


class Post(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    blocks: Sequence[Block] = ()
    buttons: Sequence[Sequence[Button]] = ()
    file: Attachment | None = None
    language: str = "en"  # for saying that its file was refused
    reply_to: int | None = None
    tag: str = ""  # a name for its message: a later post with the same one edits it
    under: str = ""  # the tag of the message that it replies to
    resets: int | None = None  # for a turn's posts, the chat's count of /reset; the next one voids them
    at: float = Field(default_factory=time.time)


class Window(NamedTuple):
    """At most `most` sends, 40 or fewer, in any `ms` milliseconds."""

    name: str
    most: int
    ms: int


def send(batch: Batch, chat: str, post: Post) -> None:
    if post.file:
        excuse = Text(say(post.language, "no_room_for_file", name=post.file.name, mb=len(post.file.data) / 1e6))
        lighter = post.model_copy(update={"file": None, "blocks": [excuse]})
        batch.lighter[len(batch.commands)] = "RPUSH", f"outbox:{chat}", lighter.model_dump_json()
    batch.add("RPUSH", f"outbox:{chat}", post.model_dump_json())
    batch.wake(f"send:{chat}")


def tag(batch: Batch, chat: str, name: str, message_id: int) -> None:
    batch.add("SET", f"tag:{chat}:{name}", message_id, "EX", TAG_SECONDS)


async def tagged(store: Store, chat: str, name: str) -> int | None:
    return int(await store.get("GET", f"tag:{chat}:{name}") or 0) or None if name else None


def interrupt(batch: Batch, chat: str) -> None:
    """Has the sender look at the outbox afresh."""
    batch.restart(f"send:{chat}")


async def head(store: Store, chat: str) -> tuple[Post | None, int, int]:
    """The oldest post unless it is void, how many of its pieces have gone out, and how many posts wait in all."""
    key = f"outbox:{chat}"
    commands = ("LINDEX", key, 0), ("HGET", "sent", chat), ("LLEN", key), ("HGET", f"chat:{chat}", "resets")
    raw, sent, waiting, resets = await store.read(*commands)
    post = Post.model_validate_json(raw) if raw else None
    return post if post and post.resets in (None, int(resets or 0)) else None, int(sent or 0), waiting


async def mark_sent(lease: Lease, pieces: int) -> None:
    batch = Batch()
    batch.drains = True
    batch.add("HSET", "sent", lease.subject, pieces)
    await lease.write(batch)


async def pop(lease: Lease, batch: Batch, last: bool) -> None:
    batch.drains = True
    batch.add("LPOP", f"outbox:{lease.subject}")
    batch.add("HDEL", "sent", lease.subject)
    await lease.write(batch, release=last)


async def pace(lease: Lease, windows: Sequence[Window]) -> float:
    """Takes a place in every window and returns 0, or returns the seconds to wait."""
    flat = flattened([(f"rate:{name}", most, ms) for name, most, ms in windows])
    wait: int = await lease.store.script("pace", lease.job, lease.token, f"pause:{address(lease.subject)[0]}", *flat)
    if wait < 0:
        raise LeaseLost
    return wait / 1000


async def pause(store: Store, chat_id: int, seconds: float) -> None:
    await store.write(("SET", f"pause:{chat_id}", 1, "PX", int(seconds * 1000) + 50))


async def remember_progress_message(store: Store, chat: str, message_id: int) -> None:
    """So that whoever resumes the turn after a crash can take it over."""
    await store.write(("SET", f"progress:{chat}", message_id, "EX", DAY))


async def progress_message(store: Store, chat: str) -> int | None:
    return int(await store.get("GET", f"progress:{chat}") or 0) or None
