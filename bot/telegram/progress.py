"""Live progress: a draft in a private chat, one sparingly edited message in a group. Any of it may be dropped."""

import asyncio
import contextlib
import time
import zlib

from telegram import Bot, Message
from telegram.error import BadRequest, InvalidToken, RetryAfter, TelegramError

from bot import background
from bot.agent.events import Asking, Event, Running, Wrote
from bot.agent.markup import split_markup
from bot.display.blocks import clip, well_formed
from bot.display.texts import say
from bot.store import outbox
from bot.store.chats import address
from bot.store.outbox import Window
from bot.store.work import Lease
from bot.telegram.client import pause_after, retry_seconds
from bot.telegram.send import NO_LINK_PREVIEW

DRAFT_SECONDS = 0.8  # Telegram allows 40 in 30 s, typing included
DRAFT_REFRESH_SECONDS, TYPING_REFRESH_SECONDS = 20, 4  # they vanish after 30 s and 5 s
GROUP_FIRST_SECONDS, GROUP_EDIT_SECONDS = 2, 5
SHOWN_CHARS = 2000


class Progress:
    def __init__(self, bot: Bot, lease: Lease, language: str) -> None:
        self._bot, self._lease, self._language = bot, lease, language
        self._chat_id, self._topic = address(lease.subject)
        self._written: list[str] = []
        self._status = say(language, "thinking")
        self._ended = asyncio.Event()

    def __enter__(self) -> "Progress":
        self._task = background.spawn(self._in_private() if self._chat_id > 0 else self._in_group())
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._chat_id > 0:  # a group's message is still to be deleted
            self._task.cancel()

    def __call__(self, event: Event) -> None:
        match event:
            case Wrote(piece):
                self._written.append(piece)
            case Asking():
                self._written.clear()
            case Running(calls):
                self._written.clear()
                names = ", ".join(dict.fromkeys(call.name for call in calls))
                self._status = say(self._language, "running", tools=clip(names, 200))

    def _text(self) -> str:
        text = split_markup(well_formed("".join(self._written)))[0]
        if "<" in text[-20:]:  # perhaps the start of markup
            text = text[: text.rindex("<")].rstrip()
        return (text if len(text) <= SHOWN_CHARS else "…" + text[-SHOWN_CHARS:]) or self._status

    async def _in_private(self) -> None:
        drafts, shown, shown_at = True, "", 0.0
        draft_id = zlib.crc32(self._lease.token.encode()) % 2**30 + 1
        while True:
            await asyncio.sleep(DRAFT_SECONDS)
            text = self._text() if drafts else ""
            stale = time.monotonic() - shown_at > (DRAFT_REFRESH_SECONDS if drafts else TYPING_REFRESH_SECONDS)
            if text == shown and not stale:
                continue
            if await outbox.pace(self._lease, [Window(f"draft:{self._chat_id}", 1, int(DRAFT_SECONDS * 950))]):
                continue
            shown, shown_at = text, time.monotonic()
            try:
                if drafts:
                    await self._bot.send_message_draft(
                        self._chat_id, draft_id, text, message_thread_id=self._topic, api_kwargs={"can_stop": True}
                    )
                else:
                    await self._bot.send_chat_action(self._chat_id, "typing", message_thread_id=self._topic)
            except RetryAfter as error:  # drafts have a limit of their own, so the answer need not wait for it
                await asyncio.sleep(retry_seconds(error))
            except (InvalidToken, BadRequest):  # a server with no drafts answers 404
                drafts = False
            except TelegramError:
                pass

    async def _in_group(self) -> None:
        store, chat = self._lease.store, self._lease.subject
        message_id = await outbox.progress_message(store, chat) if self._lease.after_crash else None
        shown, pause = "", GROUP_FIRST_SECONDS
        # Well under the flood limits, so that the answer always finds room.
        windows = [Window("all", 20, 1000), Window(str(self._chat_id), 1, 1500), Window(str(self._chat_id), 10, 60_000)]
        try:
            while not await self._ends_within(pause):
                if (text := f"⏳ {self._text()}") == shown or await outbox.pace(self._lease, windows):
                    continue
                shown, pause = text, GROUP_EDIT_SECONDS
                try:
                    if message_id:
                        await self._bot.edit_message_text(
                            text, self._chat_id, message_id, link_preview_options=NO_LINK_PREVIEW
                        )
                    else:
                        message_id = (await self._send(text)).message_id
                        await outbox.remember_progress_message(store, chat, message_id)
                except RetryAfter as error:
                    await outbox.pause(store, self._chat_id, retry_seconds(error))
                except TelegramError:
                    return
        finally:
            if message_id:
                background.spawn(self._delete(message_id))

    async def _ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)
        return self._ended.is_set()

    async def _send(self, text: str) -> Message:
        return await self._bot.send_message(
            self._chat_id,
            text,
            message_thread_id=self._topic,
            link_preview_options=NO_LINK_PREVIEW,
            disable_notification=True,
        )

    async def _delete(self, message_id: int) -> None:
        for _ in range(5):
            try:
                await self._bot.delete_message(self._chat_id, message_id)
                return
            except BadRequest:
                return
            except TelegramError as error:
                await asyncio.sleep(pause_after(error, 5))
