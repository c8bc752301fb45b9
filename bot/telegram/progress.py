"""Live progress, any of which may be dropped: one silent message that is edited, and deleted when the turn ends.

A draft shows only an answer being written, from its start: Android cannot send while a draft is live, and Desktop
removes one only for a message that starts alike.
"""

import asyncio
import contextlib
import time
import zlib
from collections.abc import Callable
from typing import Any

from telegram import Bot, MessageEntity
from telegram.error import BadRequest, InvalidToken, RetryAfter, TelegramError

from bot import background
from bot.agent.events import Asking, Event, Running, Wrote
from bot.agent.markup import split_markup
from bot.agent.messages import Call
from bot.display.blocks import Text, clip, well_formed
from bot.display.texts import say
from bot.store import outbox
from bot.store.chats import address
from bot.store.outbox import Window
from bot.store.work import Lease
from bot.telegram.client import pause_after, retry_seconds
from bot.telegram.courier import NO_LINK_PREVIEW
from bot.telegram.render import Chunk, render

TICK_SECONDS = 0.8  # Telegram allows 40 drafts in 30 s, typing included
DRAFT_REFRESH_SECONDS = 20  # a draft vanishes after 30 s
TYPING_REFRESH_SECONDS = 4  # and "typing…" after 5 s
FIRST_SECONDS = 2
EDIT_SECONDS = 2
GROUP_EDIT_SECONDS = 5
SHOWN_CHARS = 3500
SHOWN_CALLS = 5


class Progress:
    def __init__(self, bot: Bot, lease: Lease, language: str, describe: Callable[[Call], str], drafts: bool) -> None:
        self._bot = bot
        self._lease = lease
        self._language = language
        self._describe = describe
        self._chat_id, self._topic = address(lease.subject)
        self._drafts = drafts and self._chat_id > 0
        self._written: list[str] = []
        self._calls: tuple[Call, ...] = ()
        self._doing = say(self._language, "thinking")
        self._ended = asyncio.Event()
        self._message_id: int | None = None
        self._message = ""
        self._message_due = time.monotonic() + FIRST_SECONDS
        self._draft = ""
        self._draft_stale = 0.0
        self._draft_due = 0.0
        self._drafting = False

    def __enter__(self) -> "Progress":
        self._task = background.spawn(self._run())
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._drafting:  # it must not arrive after the answer. A message must, so that it can be deleted
            self._task.cancel()

    def __call__(self, event: Event) -> None:
        match event:
            case Wrote(piece):
                self._written.append(piece)
            case Asking():
                self._written = []
                self._doing = say(self._language, "thinking")
            case Running(calls):
                self._written = []
                self._doing = say(self._language, "running")
                self._calls = calls

    async def _run(self) -> None:
        if self._lease.after_crash:
            self._message_id = await outbox.progress_message(self._lease.store, self._lease.subject)
        try:
            while not await self._ends_within(TICK_SECONDS):
                answer = self._answer_so_far()
                if self._draft and not answer:  # it led to a call instead; only a new message frees Android
                    self._draft = ""
                    self._remove_message()
                    await self._show_message(self._status())
                elif time.monotonic() >= self._message_due and self._takes_a_message(answer):
                    await self._show_message(answer or self._status())
                if self._chat_id > 0 and not self._ended.is_set():
                    self._drafting = True
                    await self._show_draft(answer if self._drafts else None)
                    self._drafting = False
        finally:
            self._remove_message()

    def _takes_a_message(self, answer: Chunk | None) -> bool:
        return not self._drafts if answer else bool(self._calls or self._chat_id < 0)

    def _answer_so_far(self) -> Chunk | None:
        text = split_markup(well_formed("".join(self._written)))[0][:SHOWN_CHARS]
        if "<" in text[-20:]:  # perhaps the start of markup
            text = text[: text.rindex("<")]
        unfinished = [] if self._drafts else [Text("⏳")]
        return next(iter(render([*unfinished, Text(text, "markdown")])), None) if text else None

    def _status(self) -> Chunk:
        lines = [clip(self._describe(call), 200) for call in self._calls[:SHOWN_CALLS]]
        if len(self._calls) > SHOWN_CALLS:
            lines.append("…")
        return render([Text(f"⏳ {self._doing}"), Text("\n".join(lines), "code")])[0]

    async def _show_draft(self, answer: Chunk | None) -> None:
        """With no answer, "typing…"."""
        text = answer.text if answer else ""
        now = time.monotonic()
        if now < self._draft_due or (text == self._draft and now < self._draft_stale):
            return
        if await outbox.pace(self._lease, [Window(f"draft:{self._chat_id}", 1, int(TICK_SECONDS * 950))]):
            return
        self._draft = text
        self._draft_stale = now + (DRAFT_REFRESH_SECONDS if answer else TYPING_REFRESH_SECONDS)
        try:
            if answer:
                id_ = zlib.crc32(self._lease.token.encode()) % 2**30 + 1
                options: dict[str, Any] = _look(answer) | {
                    "message_thread_id": self._topic,
                    "api_kwargs": {"can_stop": True},
                }
                await self._bot.send_message_draft(self._chat_id, id_, **options)
            else:
                await self._bot.send_chat_action(self._chat_id, "typing", message_thread_id=self._topic)
        except RetryAfter as error:  # drafts have a limit of their own, so the answer need not wait for it
            self._draft_due = now + retry_seconds(error)
        except (InvalidToken, BadRequest):  # a server with no drafts answers 404
            if answer:
                self._drafts = False
                self._draft = ""
                self._draft_stale = 0
        except TelegramError:
            pass

    async def _show_message(self, chunk: Chunk) -> None:
        chat = self._chat_id
        is_group = chat < 0
        # Well under the flood limits, so that the answer always finds room.
        windows = [Window("all", 20, 1000), Window(str(chat), 1, 1500)]
        if is_group:
            windows.append(Window(str(chat), 10, 60_000))
        if chunk.text == self._message or await outbox.pace(self._lease, windows):
            return
        self._message = chunk.text
        self._message_due = time.monotonic() + (GROUP_EDIT_SECONDS if is_group else EDIT_SECONDS)
        options: dict[str, Any] = _look(chunk) | {"chat_id": chat, "link_preview_options": NO_LINK_PREVIEW}
        try:
            if self._message_id:
                await self._bot.edit_message_text(message_id=self._message_id, **options)
            else:
                sent = await self._bot.send_message(message_thread_id=self._topic, disable_notification=True, **options)
                self._message_id = sent.message_id
                await outbox.remember_progress_message(self._lease.store, self._lease.subject, sent.message_id)
        except RetryAfter as error:
            await outbox.pause(self._lease.store, chat, retry_seconds(error))
        except TelegramError:
            if not self._message_id:  # it may have arrived all the same, and could not be deleted
                self._message_due = float("inf")

    async def _ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ended.wait()
        return self._ended.is_set()

    def _remove_message(self) -> None:
        if self._message_id:
            background.spawn(self._delete(self._message_id))
        self._message_id = None
        self._message = ""

    async def _delete(self, message_id: int) -> None:
        for _ in range(5):
            try:
                await self._bot.delete_message(self._chat_id, message_id)
                return
            except BadRequest:
                return
            except TelegramError as error:
                await asyncio.sleep(pause_after(error, 5))


def _look(chunk: Chunk) -> dict[str, Any]:
    """With no links, whose addresses may be half written."""
    return {"text": chunk.text, "entities": [MessageEntity(**each) for each in chunk.entities if "url" not in each]}
