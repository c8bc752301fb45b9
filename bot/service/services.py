"""What the chat service is made of, and what it needs from a messenger."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from bot.agent.events import Emit
from bot.agent.tools import Context
from bot.assistant.assistant import Assistant
from bot.service.uploads import Uploads
from bot.store.chats import Transcript
from bot.store.connection import DAY, Store
from bot.store.people import People
from bot.store.work import Lease


class DownloadError(Exception):
    pass


class Messenger(Protocol):
    def link(self, code: str) -> str:
        """The address that opens a private chat with the bot and sends `/start code`."""

    async def download(self, file_id: str) -> bytes:
        """May raise DownloadError."""

    def progress(self, lease: Lease, language: str) -> AbstractContextManager[Emit]:
        """Shows a turn's events for as long as the block runs."""


@dataclass(frozen=True)
class Services:
    assistant: Assistant
    store: Store
    people: People
    uploads: Uploads
    messenger: Messenger

    def transcript(self, chat: str) -> Transcript:
        return Transcript(self.store, chat, self.assistant.settings.history_days * DAY)

    async def context(self, chat: str, person: int, language: str) -> Context | None:
        """With the person's rights as they are now; None if they have none."""
        if not (found := await self.people.find(person)):
            return None
        return Context(found, chat, language, uploads=await self.uploads.folder(chat))
