"""The job `send:<chat>`: delivers the chat's outbox in order, piece by piece, within Telegram's flood limits."""

import asyncio
import logging
import time
from typing import Any

from telegram import (
    Bot,
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    InputFile,
    LinkPreviewOptions,
    MessageEntity,
    ReplyParameters,
)
from telegram.error import BadRequest, ChatMigrated, Forbidden, RetryAfter, TelegramError

from bot import metrics
from bot.display.blocks import Attachment, Text
from bot.display.tables import printable
from bot.service import team
from bot.service.services import Services
from bot.store import outbox
from bot.store.chats import address
from bot.store.connection import DAY
from bot.store.outbox import Post, Window
from bot.store.work import Lease
from bot.telegram.client import retry_seconds
from bot.telegram.render import Chunk, render

log = logging.getLogger(__name__)

MAX_MESSAGES = 4  # the rest of a longer post goes as a file
KEEP_SECONDS = DAY
SLOW_BYTES_PER_SECOND = 20_000
CHAT_WINDOW_MS = 3000  # one message a second, in bursts of three
NO_LINK_PREVIEW = LinkPreviewOptions(is_disabled=True)  # fetching one would send the URL's data to its host
Piece = Chunk | Attachment


def flood_limits(chat_id: int) -> list[Window]:
    limits = [Window("all", 30, 1000), Window(str(chat_id), 3, CHAT_WINDOW_MS)]
    return [*limits, Window(str(chat_id), 20, 60_000)] if chat_id < 0 else limits


async def deliver(services: Services, bot: Bot, lease: Lease) -> None:
    while not lease.released:
        post, sent, waiting = await outbox.head(services.store, lease.subject)
        if not waiting:
            return
        try:
            if post:
                await _Delivery(services, bot, lease, post).run(sent)
        except (_Undeliverable, Forbidden, BadRequest) as error:
            log.warning("A message to %s was dropped: %s", lease.subject, error)
            metrics.count("messages", result="dropped")
        except Exception:  # one post that cannot be rendered must not block its chat
            log.exception("A message to %s was dropped", lease.subject)
            metrics.count("messages", result="dropped")
        await outbox.pop(lease, last=waiting == 1)


def pieces(post: Post) -> list[Piece]:
    if post.file:
        return [post.file]
    chunks = render(post.blocks) or render([Text("…")])
    if len(chunks) <= MAX_MESSAGES:
        return list(chunks)
    rest = "\n".join(chunk.plain() for chunk in chunks[MAX_MESSAGES:])
    return [*chunks[:MAX_MESSAGES], Attachment("rest.txt", rest.encode("utf-8-sig"))]


class _Undeliverable(Exception):
    pass


class _Delivery:
    def __init__(self, services: Services, bot: Bot, lease: Lease, post: Post) -> None:
        self._services, self._bot, self._lease, self._post = services, bot, lease, post
        self._chat_id, self._topic = address(lease.subject)

    async def run(self, sent: int) -> None:
        parts = pieces(self._post)
        for number, piece in enumerate(parts[sent:], sent + 1):
            options: dict[str, Any] = {"message_thread_id": self._topic}
            if number == 1 and self._post.reply_to:
                options["reply_parameters"] = ReplyParameters(self._post.reply_to, allow_sending_without_reply=True)
            if number == len(parts) and self._post.buttons:
                rows = [
                    [InlineKeyboardButton(b.label, callback_data=b.data) for b in row] for row in self._post.buttons
                ]
                options["reply_markup"] = InlineKeyboardMarkup(rows)
            await self._send_until_taken(piece, options)
            metrics.count("messages", result="sent")
            if number < len(parts):
                await outbox.mark_sent(self._lease, number)

    async def _send_until_taken(self, piece: Piece, options: dict[str, Any]) -> None:
        plain, failures = False, 0
        while time.time() - self._post.at < KEEP_SECONDS:
            if wait := await outbox.pace(self._lease, flood_limits(self._chat_id)):
                await asyncio.sleep(wait)
                continue
            try:
                return await self._send(piece, options, plain)
            except RetryAfter as error:
                await outbox.pause(self._services.store, address(self._lease.subject)[0], retry_seconds(error))
            except ChatMigrated as error:
                if error.new_chat_id == self._chat_id:
                    raise _Undeliverable(error) from None
                await team.move_group(self._services, self._chat_id, error.new_chat_id)
                self._chat_id, options["reply_parameters"] = error.new_chat_id, None
            except BadRequest as error:
                if plain or "not found" in error.message.lower():
                    raise
                log.warning("Telegram refused a message (%s); sending it without formatting", error)
                plain = True
            except Forbidden:
                raise
            except TelegramError as error:
                if "too large" in error.message.lower():
                    raise _Undeliverable(error) from None
                log.warning("Sending to %s failed: %s", self._lease.subject, error)
                failures += 1
                await asyncio.sleep(min(failures / 2, 5))
        raise _Undeliverable("it waited for over a day")

    async def _send(self, piece: Piece, options: dict[str, Any], plain: bool) -> None:
        if isinstance(piece, Chunk):
            entities = [] if plain else [MessageEntity(**entity) for entity in piece.entities]
            text = piece.plain() if plain and len(piece.plain()) <= 4096 else piece.text
            await self._bot.send_message(
                self._chat_id, text, entities=entities or None, link_preview_options=NO_LINK_PREVIEW, **options
            )
            return
        send = self._bot.send_photo if piece.name.endswith(".png") and not plain else self._bot.send_document
        file = InputFile(piece.data, " ".join(printable(piece.name).split()))
        seconds = 120 + len(piece.data) // SLOW_BYTES_PER_SECOND
        await send(self._chat_id, file, read_timeout=120, write_timeout=seconds, **options)
