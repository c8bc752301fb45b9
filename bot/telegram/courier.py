"""Takes one post to Telegram, piece by piece, through outages and within the flood limits."""

import asyncio
import logging
import time
from collections.abc import Callable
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
from bot.display.blocks import Attachment, Block, Text, clip
from bot.display.tables import printable
from bot.display.texts import say
from bot.store import outbox
from bot.store.chats import address, chat_of, is_group
from bot.store.outbox import Button, Post, Window
from bot.store.work import Lease
from bot.telegram.client import retry_seconds
from bot.telegram.render import Chunk, render

log = logging.getLogger(__name__)

MAX_MESSAGES = 4  # the rest of a longer post goes as a file
SLOW_BYTES_PER_SECOND = 20_000
MESSAGE_PAUSE_SECONDS = 5  # the longest between two tries
FILE_PAUSE_SECONDS = 120  # longer, since each try uses up some of the chat's flood limit
NO_LINK_PREVIEW = LinkPreviewOptions(is_disabled=True)  # fetching one would send the URL's data to its host


class Undeliverable(Exception):
    """The message says why."""


class Courier:
    def __init__(self, team: Team, bot: Bot, lease: Lease, post: Post, limits: Callable[[int], list[Window]]) -> None:
        self.post = post
        self.chat = chat_of(lease.subject)  # it changes if the group turns out to have moved
        self.rest: Post | None = None  # of a post that is too long for its messages
        self._team = team
        self._bot = bot
        self._lease = lease
        self._limits = limits
        self._lane_chat = self.chat
        self._chat_id, self._topic = address(self.chat)
        self._edited: int | None = None

    async def run(self, sent: int) -> list[int]:
        """Goes on after the pieces that were `sent`. Returns the ids of the messages that it sent or edited."""
        store = self._lease.store
        if self.post.under or self.post.tag:  # the message that it answers or edits may be among them
            await outbox.let_urgent_pass(store, self._lease.subject)
        reply_to = await outbox.tagged(store, self.chat, self.post.under) or self.post.reply_to
        earlier = await outbox.tagged(store, self.chat, self.post.tag)
        if earlier and self.post.live and not sent:
            newest = await outbox.brought_up_to_date(store, self.chat, self.post)
            if not newest:
                return []
            self.post = newest
        pieces = self._pieces()
        if len(pieces) == 1:
            self._edited = earlier
        message_ids = []
        for number, piece in enumerate(pieces[sent:], sent + 1):
            options: dict[str, Any] = {"message_thread_id": self._topic}
            if self.post.silent:
                options["disable_notification"] = True
            if number == 1 and reply_to:
                options["reply_parameters"] = ReplyParameters(reply_to, allow_sending_without_reply=True)
            if number == len(pieces) and self.post.buttons:
                rows = [[_button(button) for button in row] for row in self.post.buttons]
                options["reply_markup"] = InlineKeyboardMarkup(rows)
            if message_id := await self._send_or_excuse(piece, options):
                message_ids.append(message_id)
            metrics.count("messages", result="sent")
            if number < len(pieces):
                await outbox.mark_sent(self._lease, number)
        return message_ids

    def _pieces(self) -> list[Chunk | Attachment]:
        if self.post.file:
            return [self.post.file]
        chunks = render([*self.post.blocks, *_why_here(self.post)]) or render([Text("…")])
        if len(chunks) > MAX_MESSAGES:
            rest = "\n".join(chunk.plain() for chunk in chunks[MAX_MESSAGES:])
            file = Attachment("rest.txt", rest.encode("utf-8-sig"))
            self.rest = self.post.model_copy(update={"file": file, "blocks": (), "buttons": (), "tag": ""})
        return list(chunks[:MAX_MESSAGES])

    async def _send_or_excuse(self, piece: Chunk | Attachment, options: dict[str, Any]) -> int | None:
        try:
            return await self._send_until_taken(self.post, piece, options)
        except Undeliverable as error:
            if isinstance(piece, Chunk):
                raise
            excuse = say(self.post.language, "file_refused", name=clip(piece.name, 200), detail=error)
        fresh = self.post.model_copy(update={"at": time.time()})  # the file may have been given up for its age
        return await self._send_until_taken(fresh, render([Text(excuse)])[0], options)

    async def _send_until_taken(self, post: Post, piece: Chunk | Attachment, options: dict[str, Any]) -> int | None:
        """None if /reset has made it void meanwhile."""
        plain = False
        failures = 0
        while not post.is_stale:
            if wait := await outbox.pace(self._lease, self._limits(self._chat_id)):
                await asyncio.sleep(wait)
                continue
            try:
                return await self._send(piece, options, plain)
            except RetryAfter as error:
                await outbox.pause(self._lease.store, address(self._lane_chat)[0], retry_seconds(error))
            except ChatMigrated as error:
                await self._follow_group(error, options)
            except BadRequest as error:
                reason = error.message.lower()
                if self._edited and "not modified" in reason:
                    return self._edited
                if self._edited and (plain or "entit" not in reason):
                    self._edited = None  # it has been deleted, so the news needs a message of its own
                elif plain or "not found" in reason or "topic_" in reason:
                    raise Undeliverable(error.message) from None
                else:
                    log.warning("Telegram refused a message (%s); sending it without formatting", error)
                    plain = True
            except TelegramError as error:
                if isinstance(error, Forbidden) or "too large" in error.message.lower():
                    raise Undeliverable(error.message) from None
                log.warning("Sending to %s failed: %s", self.chat, error)
                failures += 1
                await asyncio.sleep(_pause(piece, failures))
                if await outbox.is_void(self._lease.store, self._lane_chat, post):
                    return None
        raise Undeliverable("it waited for too long")

    async def _follow_group(self, moved: ChatMigrated, options: dict[str, Any]) -> None:
        """A message's id means another message there, so tags are looked up afresh."""
        if moved.new_chat_id == self._chat_id:
            raise Undeliverable(moved.message)
        await self._team.move_group(self._chat_id, moved.new_chat_id)
        self._chat_id = moved.new_chat_id
        self.chat = str(moved.new_chat_id)
        store = self._lease.store
        self._edited = None
        if len(self._pieces()) == 1:
            self._edited = await outbox.tagged(store, self.chat, self.post.tag)
        options["reply_parameters"] = None
        if reply_to := await outbox.tagged(store, self.chat, self.post.under):
            options["reply_parameters"] = ReplyParameters(reply_to, allow_sending_without_reply=True)

    async def _send(self, piece: Chunk | Attachment, options: dict[str, Any], plain: bool) -> int:
        if isinstance(piece, Attachment):
            return await self._send_file(piece, options, plain)
        text = piece.text
        entities = None
        if not plain:
            entities = [MessageEntity.de_json(entity) for entity in piece.entities] or None
        elif len(piece.plain()) <= 4096:
            text = piece.plain()
        look: dict[str, Any] = {"entities": entities, "link_preview_options": NO_LINK_PREVIEW}
        if self._edited:
            look["reply_markup"] = options.get("reply_markup")
            await self._bot.edit_message_text(text, self._chat_id, self._edited, **look)
            return self._edited
        message = await self._bot.send_message(self._chat_id, text, **look, **options)
        return message.message_id

    async def _send_file(self, file: Attachment, options: dict[str, Any], plain: bool) -> int:
        is_picture = file.name.endswith(".png") and not plain
        send = self._bot.send_photo if is_picture else self._bot.send_document
        content = InputFile(file.data, " ".join(printable(file.name).split()))
        seconds = 120 + len(file.data) // SLOW_BYTES_PER_SECOND
        message = await send(self._chat_id, content, read_timeout=120, write_timeout=seconds, **options)
        return message.message_id


def _button(button: Button) -> InlineKeyboardButton:
    return InlineKeyboardButton(button.label, callback_data=button.data, style=button.style or None)


def _pause(piece: Chunk | Attachment, failures: int) -> float:
    if isinstance(piece, Attachment):
        return min(failures**2 / 2, FILE_PAUSE_SECONDS)
    return min(failures / 2, MESSAGE_PAUSE_SECONDS)


def _why_here(post: Post) -> list[Block]:
    """For a post that was meant for another chat."""
    if not post.bounces:
        return []
    first = post.bounces[0]
    chat_id, topic = address(first.chat)
    if topic:
        words = say(post.language, "bounced_from_topic", topic=topic, chat=chat_id, reason=first.reason)
    elif is_group(first.chat):
        words = say(post.language, "bounced_from_group", chat=chat_id, reason=first.reason)
    else:
        words = say(post.language, "bounced_from_person", chat=chat_id, reason=first.reason)
    return [Text(words, "italic")]
