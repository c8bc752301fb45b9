"""What the service needs from a messenger."""

from contextlib import AbstractContextManager
from typing import Protocol

from bot.agent.events import Emit
from bot.store.work import Lease


class DownloadError(Exception):
    pass


class Messenger(Protocol):
    def link(self, code: str) -> str:
        """The address that opens a private chat with the bot and sends `/start code`."""

    async def download(self, file_id: str) -> bytes:
        """May raise DownloadError."""

    async def tell(self, person: int, text: str) -> bool:
        """Past the outbox, and at one attempt. Returns whether it is done with."""

    def progress(self, lease: Lease, language: str) -> AbstractContextManager[Emit]:
        """Shows a turn's events for as long as the block runs."""
