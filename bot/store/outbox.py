"""Messages on their way to a chat, and the rate windows that all processes share.

A chat's outbox has lanes, each with a job `send:<lane>`: the chat's own, `<chat>#urgent`, to which the others give way,
and one for each file that is being uploaded.
"""

import asyncio
import secrets
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from bot.display.blocks import Attachment, Block, Text
from bot.display.texts import say
from bot.store.chats import address, chat_of
from bot.store.connection import DAY, Batch, Store, flattened
from bot.store.work import Lease, LeaseLost

TAG_SECONDS = 30 * DAY
TRIED_SECONDS = 7 * DAY  # for a post that must reach somebody
MAX_HELD = 200  # posts that no chat would take; the oldest make room
HELD_SECONDS = 300  # between tries of those
RESEND_JOB = "resend:held"


class Button(NamedTuple):
    label: str
    data: str
    style: Literal["", "success", "danger", "primary"] = ""  # its colour


class Bounce(BaseModel):
    """A chat that would not take a post."""

    chat: str
    reason: str


class Post(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    blocks: Sequence[Block] = ()
    buttons: Sequence[Sequence[Button]] = ()
    file: Attachment | None = None
    language: str = "en"  # for saying what became of it
    reply_to: int | None = None
    tag: str = ""  # a name for its message: a later post with the same one edits it
    live: bool = False  # it shows how something stands, so only the newest post of its tag is worth an edit
    under: str = ""  # the tag of the message that it replies to
    about: str = ""  # what a person's reply to it is about, such as an incident's id
    resets: int | None = None  # for a turn's posts, the chat's count of /reset; the next one voids them
    at: float = Field(default_factory=time.time)
    silent: bool = False
    urgent: bool = False  # it goes before all else that waits for its chat
    creator: int | None = None  # if set, the post must reach somebody: the group, this person, or the owner
    bounces: list[Bounce] = []  # the first is the chat that it was meant for

    @property
    def is_stale(self) -> bool:
        """An answer is of no use after a day. What must reach somebody is tried for a week."""
        seconds = DAY if self.creator is None else TRIED_SECONDS
        return time.time() - self.at > seconds


class Head(NamedTuple):
    post: Post | None  # the oldest of a lane, unless it is void
    sent: int  # how many of its pieces have gone out
    waiting: int  # posts in the lane
    has_refused: bool  # the chat would not take a post that is now held


class Window(NamedTuple):
    """At most `most` sends, 40 or fewer, in any `ms` milliseconds."""

    name: str
    most: int
    ms: int


def send(batch: Batch, chat: str, post: Post) -> None:
    if post.live:
        batch.add("SET", f"newest:{chat}:{post.tag}", post.model_dump_json(), "EX", TRIED_SECONDS)
    pass_on(batch, chat, post)


def pass_on(batch: Batch, chat: str, post: Post) -> None:
    """Queues a post that is not new."""
    lane = _urgent_lane(chat) if post.urgent else chat
    if post.file:
        excuse = Text(say(post.language, "no_room_for_file", name=post.file.name, mb=len(post.file.data) / 1e6))
        lighter = post.model_copy(update={"file": None, "blocks": [excuse]})
        batch.lighter[len(batch.commands)] = "RPUSH", f"outbox:{lane}", lighter.model_dump_json()
    _append(batch, lane, post)


def upload(batch: Batch, chat: str, post: Post) -> str:
    """Gives a file a lane of its own, so that it holds up nothing. Returns the lane."""
    lane = f"{chat}#file-{secrets.token_hex(6)}"
    _append(batch, lane, post)
    return lane


def is_upload(lane: str) -> bool:
    return "#file-" in lane


async def is_empty(store: Store, lane: str) -> bool:
    return not await store.get("EXISTS", f"outbox:{lane}")


async def let_urgent_pass(store: Store, lane: str) -> None:
    urgent = _urgent_lane(chat_of(lane))
    while lane != urgent and not await is_empty(store, urgent):
        await asyncio.sleep(0.05)


def tag(batch: Batch, chat: str, name: str, message_id: int) -> None:
    batch.add("SET", f"tag:{chat}:{name}", message_id, "EX", TAG_SECONDS)


async def tagged(store: Store, chat: str, name: str) -> int | None:
    if not name:
        return None
    return int(await store.get("GET", f"tag:{chat}:{name}") or 0) or None


def note_delivery(batch: Batch, chat: str, post: Post, message_ids: Sequence[int]) -> None:
    """The last message has the buttons, so it gets the tag."""
    if post.tag:
        tag(batch, chat, post.tag, message_ids[-1])
    if post.live:
        batch.add("SET", f"showing:{chat}:{post.tag}", post.at, "EX", TRIED_SECONDS)
    if post.about:
        for message_id in message_ids:
            batch.add("SET", f"about:{chat}:{message_id}", post.about, "EX", TAG_SECONDS)


async def about(store: Store, chat: str, message_id: int) -> str:
    return bytes(await store.get("GET", f"about:{chat}:{message_id}") or b"").decode()


async def brought_up_to_date(store: Store, chat: str, post: Post) -> Post | None:
    """A live post with the newest content of its tag. None if the chat shows that already."""
    meant_for = post.bounces[0].chat if post.bounces else chat
    raw, showing = await store.read(("GET", f"newest:{meant_for}:{post.tag}"), ("GET", f"showing:{chat}:{post.tag}"))
    newest = Post.model_validate_json(raw) if raw else post
    if showing and float(showing) == newest.at:
        return None
    return post.model_copy(update={"blocks": newest.blocks, "buttons": newest.buttons, "at": newest.at})


def interrupt(batch: Batch, chat: str) -> None:
    """Has the sender look at the outbox afresh."""
    batch.restart(f"send:{chat}")


async def head(store: Store, lane: str) -> Head:
    chat = chat_of(lane)
    raw, sent, waiting, resets, has_refused = await store.read(
        ("LINDEX", f"outbox:{lane}", 0),
        ("HGET", "sent", lane),
        ("LLEN", f"outbox:{lane}"),
        ("HGET", f"chat:{chat}", "resets"),
        ("SISMEMBER", "held:refused-by", chat),
    )
    post = Post.model_validate_json(raw) if raw else None
    if post and _is_void(post, resets):
        post = None
    return Head(post, int(sent or 0), waiting, bool(has_refused))


async def is_void(store: Store, chat: str, post: Post) -> bool:
    return _is_void(post, await store.get("HGET", f"chat:{chat}", "resets"))


async def mark_sent(lease: Lease, pieces: int) -> None:
    batch = Batch()
    batch.drains = True
    batch.add("HSET", "sent", lease.subject, pieces)
    await lease.write(batch)


async def pop(lease: Lease, batch: Batch, last: bool) -> None:
    batch.drains = True
    batch.put_first([("LPOP", f"outbox:{lease.subject}"), ("HDEL", "sent", lease.subject)])
    await lease.write(batch, release=last)


def hold(batch: Batch, post: Post) -> None:
    """Keeps a post that every chat refused, to try them all again."""
    batch.add("RPUSH", "held", post.model_dump_json())
    batch.add("LTRIM", "held", -MAX_HELD, -1)
    batch.add("SADD", "held:refused-by", *(bounce.chat for bounce in post.bounces))
    batch.add("ZADD", "alarms", "NX", time.time() + HELD_SECONDS, RESEND_JOB)


async def resend_held(lease: Lease) -> None:
    batch = Batch()
    batch.drains = True
    for raw in await lease.store.get("LRANGE", "held", 0, -1):
        post = Post.model_validate_json(raw)
        batch.add("LREM", "held", 1, raw)
        pass_on(batch, post.bounces[0].chat, post.model_copy(update={"bounces": []}))
    batch.add("DEL", "held:refused-by")
    await lease.write(batch, release=True)


async def pace(lease: Lease, windows: Sequence[Window]) -> float:
    """Takes a place in every window and returns 0, or returns the seconds to wait."""
    chat = chat_of(lease.subject)
    urgent = _urgent_lane(chat)
    gives_way_to = "nothing" if lease.subject == urgent else f"outbox:{urgent}"
    pause_key = f"pause:{address(chat)[0]}"
    flat = flattened([(f"rate:{name}", most, ms) for name, most, ms in windows])
    wait: int = await lease.store.script("pace", lease.job, lease.token, pause_key, gives_way_to, *flat)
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


def _urgent_lane(chat: str) -> str:
    return f"{chat}#urgent"


def _append(batch: Batch, lane: str, post: Post) -> None:
    batch.add("RPUSH", f"outbox:{lane}", post.model_dump_json())
    batch.wake(f"send:{lane}")


def _is_void(post: Post, resets: bytes | None) -> bool:
    return post.resets is not None and post.resets != int(resets or 0)
