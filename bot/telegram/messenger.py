"""Telegram as the service's Messenger."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass

from telegram import Bot, MessageEntity
from telegram.error import BadRequest, Forbidden, TelegramError

from bot.agent.messages import Call
from bot.chat.messenger import DownloadError
from bot.display.blocks import Block, well_formed
from bot.masking import Secrets
from bot.settings import Settings
from bot.store.work import Lease
from bot.telegram.client import pause_after
from bot.telegram.progress import Progress
from bot.telegram.render import render

DOWNLOAD_RETRIES = (1, 2, 4, 8, 15, 30)  # seconds before each


@dataclass(frozen=True)
class TelegramMessenger:
    bot: Bot
    settings: Settings
    secrets: Secrets

    def link(self, code: str) -> str:
        return f"https://t.me/{self.bot.username}?start={code}"

    async def download(self, file_id: str) -> bytes:
        waits = iter(DOWNLOAD_RETRIES)
        while True:
            try:
                return bytes(await (await self.bot.get_file(file_id)).download_as_bytearray())
            except TelegramError as error:
                if isinstance(error, BadRequest) or not (wait := next(waits, None)):
                    raise DownloadError(error.message.replace(self.bot.token, "***")) from None
                await asyncio.sleep(pause_after(error, wait))

    async def answers(self) -> bool:
        try:
            await self.bot.get_me()
        except TelegramError:
            return False
        return True

    async def tell(self, person: int, text: str) -> bool:
        try:
            await self.bot.send_message(person, text)
        except TelegramError as error:
            return isinstance(error, BadRequest | Forbidden)
        return True

    async def whisper(self, person: int, blocks: Sequence[Block]) -> bool:
        (chunk,) = render(blocks)
        entities = [MessageEntity(**entity) for entity in chunk.entities]
        for wait in DOWNLOAD_RETRIES:
            try:
                await self.bot.send_message(person, chunk.text, entities=entities, disable_web_page_preview=True)
                return True
            except (BadRequest, Forbidden):
                break
            except TelegramError as error:
                await asyncio.sleep(pause_after(error, wait))
        return False

    def progress(self, lease: Lease, language: str) -> Progress:
        return Progress(self.bot, lease, language, self._describe, self.settings.telegram_drafts)

    def _describe(self, call: Call) -> str:
        """Like "web-1: df -h"."""
        given = json.loads(call.arguments)
        what = next((given[name] for name in ("command", "sql", "target", "query") if given.get(name)), call.name)
        here = self.settings.command_host or self.settings.host_name
        place = given.get("host") or given.get("database") or (call.name in ("run_command", "probe") and here)
        text = self.secrets.mask(well_formed(f"{place}: {what}" if place else str(what))[:4000])
        return " ".join(text.split())
