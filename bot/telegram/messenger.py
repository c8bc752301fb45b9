"""Telegram as the service's Messenger."""

import asyncio
from dataclasses import dataclass

from telegram import Bot
from telegram.error import BadRequest, TelegramError

from bot.service.messenger import DownloadError
from bot.store.work import Lease
from bot.telegram.client import pause_after
from bot.telegram.progress import Progress

DOWNLOAD_RETRIES = (1, 2, 4, 8, 15, 30)  # seconds before each


@dataclass(frozen=True)
class TelegramMessenger:
    bot: Bot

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

    def progress(self, lease: Lease, language: str) -> Progress:
        return Progress(self.bot, lease, language)
