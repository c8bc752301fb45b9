"""The job `send:<lane>`: empties one lane of a chat's outbox in order, and finds a way for what the chat refuses."""

import asyncio
import logging
import time

from telegram import Bot

from bot import metrics
from bot.chat.team import Team
from bot.display.blocks import clip
from bot.store import outbox
from bot.store.chats import address, chat_of
from bot.store.connection import Batch, Store
from bot.store.outbox import Bounce, Post, Window
from bot.store.people import People
from bot.store.work import Lease
from bot.telegram.courier import Courier, Undeliverable

log = logging.getLogger(__name__)

CHAT_WINDOW_MS = 3000  # one message a second, in bursts of three
MINUTE_MS = 60_000
KEPT_FOR_URGENT = 2  # of a group's messages in a minute
UPLOAD_SECONDS = 4  # so long the posts behind a file wait for it, to keep their order


def flood_limits(chat_id: int) -> list[Window]:
    limits = [Window("all", 30, 1000), Window(str(chat_id), 3, CHAT_WINDOW_MS)]
    if chat_id < 0:
        limits.append(Window(str(chat_id), 20, MINUTE_MS))
    return limits


def _leaving_room(chat_id: int) -> list[Window]:
    """For what is not urgent, or an alert could wait a minute for a group's limit."""
    limits = []
    for window in flood_limits(chat_id):
        if window.ms == MINUTE_MS:
            window = window._replace(most=window.most - KEPT_FOR_URGENT)
        limits.append(window)
    return limits


async def deliver(team: Team, bot: Bot, lease: Lease) -> None:
    lane = lease.subject
    chat = chat_of(lane)
    uploads_are_quick = True
    while not lease.released:
        head = await outbox.head(lease.store, lane)
        if not head.waiting:
            return
        batch = Batch()
        file = None
        if head.post and head.post.file and not outbox.is_upload(lane):
            file = head.post
        elif head.post:
            limits = flood_limits if head.post.urgent else _leaving_room
            courier = Courier(team, bot, lease, head.post, limits)
            file = await _send(courier, batch, head, team.people)
        if not file:
            await outbox.pop(lease, batch, last=head.waiting == 1)
            continue
        upload = outbox.upload(batch, chat, file)
        await outbox.pop(lease, batch, last=False)
        if uploads_are_quick:
            uploads_are_quick = await _empties_soon(lease.store, upload)


async def _send(courier: Courier, batch: Batch, head: outbox.Head, people: People) -> Post | None:
    """Returns the rest of a long post, which follows as a file."""
    try:
        message_ids = await courier.run(head.sent)
    except Undeliverable as error:
        await _bounce(batch, courier.chat, courier.post, str(error), people)
        return None
    except Exception:  # one post that cannot be rendered must not block its chat
        log.exception("A message to %s was dropped", courier.chat)
        metrics.count("messages", result="dropped")
        return None
    if message_ids:
        outbox.note_delivery(batch, courier.chat, courier.post, message_ids)
    if head.has_refused:
        batch.wake(outbox.RESEND_JOB)
    return courier.rest


async def _bounce(batch: Batch, chat: str, post: Post, reason: str, people: People) -> None:
    """Passes a post that must reach somebody to the next chat, or holds it. Any other post is dropped."""
    if post.creator is None or post.is_stale:
        log.warning("A message to %s was dropped: %s", chat, reason)
        metrics.count("messages", result="dropped")
        return
    log.warning("%s refused a message: %s", chat, reason)
    metrics.count("messages", result="refused")
    bounces = [*post.bounces, Bounce(chat=chat, reason=clip(reason, 120))]
    bounced = post.model_copy(update={"bounces": bounces, "reply_to": None})
    group, _ = address(bounces[0].chat)
    candidates = [group]
    if await people.find(post.creator):
        candidates.append(post.creator)
    if owner := await people.owner():
        candidates.append(owner)
    tried = {bounce.chat for bounce in bounces}
    untried = [str(candidate) for candidate in candidates if str(candidate) not in tried]
    if untried:
        outbox.pass_on(batch, untried[0], bounced)
    else:
        outbox.hold(batch, bounced)


async def _empties_soon(store: Store, lane: str) -> bool:
    deadline = time.monotonic() + UPLOAD_SECONDS
    while time.monotonic() < deadline:
        await asyncio.sleep(0.02)
        if await outbox.is_empty(store, lane):
            return True
    return False
