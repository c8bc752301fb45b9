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
from bot.chat.team import Team
from bot.display.blocks import Attachment, Text, clip
from bot.display.tables import printable
from bot.display.texts import say
from bot.store import outbox
from bot.store.chats import address
from bot.store.connection import DAY, Batch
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


async def deliver(team: Team, bot: Bot, lease: Lease) -> None:
    while not lease.released:
        post, sent, waiting = await outbox.head(lease.store, lease.subject)
        if not waiting:
            return
        batch = Batch()
        try:
            if post and (message_id := await _Delivery(team, bot, lease, post).run(sent)) and post.tag:
                outbox.tag(batch, lease.subject, post.tag, message_id)
        except (_Undeliverable, Forbidden, BadRequest) as error:
            log.warning("A message to %s was dropped: %s", lease.subject, error)
            metrics.count("messages", result="dropped")
        except Exception:  # one post that cannot be rendered must not block its chat
            log.exception("A message to %s was dropped", lease.subject)
            metrics.count("messages", result="dropped")
        await outbox.pop(lease, batch, last=waiting == 1)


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
    def __init__(self, team: Team, bot: Bot, lease: Lease, post: Post) -> None:
        self._team, self._bot, self._lease, self._post = team, bot, lease, post
        self._chat_id, self._topic = address(lease.subject)
        self._edited: int | None = None

    async def run(self, sent: int) -> int | None:
        """Returns the id of the last message, which has the buttons."""
        parts, store, chat, message_id = pieces(self._post), self._lease.store, self._lease.subject, None
        reply_to = await outbox.tagged(store, chat, self._post.under) or self._post.reply_to
        self._edited = await outbox.tagged(store, chat, self._post.tag) if len(parts) == 1 else None
        for number, piece in enumerate(parts[sent:], sent + 1):
            options: dict[str, Any] = {"message_thread_id": self._topic}
            if number == 1 and reply_to:
                options["reply_parameters"] = ReplyParameters(reply_to, allow_sending_without_reply=True)
            if number == len(parts) and self._post.buttons:
                rows = [
                    [InlineKeyboardButton(b.label, callback_data=b.data) for b in row] for row in self._post.buttons
                ]
                options["reply_markup"] = InlineKeyboardMarkup(rows)
            try:
                message_id = await self._send_until_taken(piece, options)
            except (_Undeliverable, Forbidden, BadRequest) as error:
                if not isinstance(piece, Attachment):
                    raise
                words = say(self._post.language, "file_refused", name=clip(piece.name, 200), detail=error)
                self._post.at = time.time()  # the file may have been given up for its age
                message_id = await self._send_until_taken(render([Text(words)])[0], options)
            metrics.count("messages", result="sent")
            if number < len(parts):
                await outbox.mark_sent(self._lease, number)
        return message_id

    async def _send_until_taken(self, piece: Piece, options: dict[str, Any]) -> int:
        plain, failures = False, 0
        while time.time() - self._post.at < KEEP_SECONDS:
            if wait := await outbox.pace(self._lease, flood_limits(self._chat_id)):
                await asyncio.sleep(wait)
                continue
            try:
                return await self._send(piece, options, plain)
            except RetryAfter as error:
                await outbox.pause(self._lease.store, address(self._lease.subject)[0], retry_seconds(error))
            except ChatMigrated as error:
                if error.new_chat_id == self._chat_id:
                    raise _Undeliverable(error) from None
                await self._team.move_group(self._chat_id, error.new_chat_id)
                self._chat_id, options["reply_parameters"] = error.new_chat_id, None
            except BadRequest as error:
                if self._edited:
                    if "not modified" in error.message.lower():
                        return self._edited
                    self._edited = None  # it has been deleted, so the news needs a message of its own
                    continue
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

    async def _send(self, piece: Piece, options: dict[str, Any], plain: bool) -> int:
        if isinstance(piece, Chunk):
            entities = [] if plain else [MessageEntity(**entity) for entity in piece.entities]
            text = piece.plain() if plain and len(piece.plain()) <= 4096 else piece.text
            look: dict[str, Any] = {"entities": entities or None, "link_preview_options": NO_LINK_PREVIEW}
            if self._edited:
                look["reply_markup"] = options.get("reply_markup")
                await self._bot.edit_message_text(text, self._chat_id, self._edited, **look)
                return self._edited
            return (await self._bot.send_message(self._chat_id, text, **look, **options)).message_id
        send = self._bot.send_photo if piece.name.endswith(".png") and not plain else self._bot.send_document
        file = InputFile(piece.data, " ".join(printable(piece.name).split()))
        seconds = 120 + len(piece.data) // SLOW_BYTES_PER_SECOND
        return (await send(self._chat_id, file, read_timeout=120, write_timeout=seconds, **options)).message_id
