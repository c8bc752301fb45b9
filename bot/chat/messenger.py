"""What the service needs from a messenger."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from bot.agent.events import Emit
from bot.display.blocks import Block
from bot.store.work import Lease


class DownloadError(Exception):
    pass


class Messenger(Protocol):
    def link(self, code: str) -> str:
        """The address that opens a private chat with the bot and sends `/start code`."""

    async def download(self, file_id: str) -> bytes:
        """May raise DownloadError."""

    async def answers(self) -> bool:
        """Whether it can be reached now, and accepts the bot."""

    async def tell(self, person: int, text: str) -> bool:
        """Past the outbox, and at one attempt. Returns whether it is done with."""

    async def whisper(self, person: int, blocks: Sequence[Block]) -> bool:
        """Sends in private, with no copy in Redis. False if it could not."""

    def progress(self, lease: Lease, language: str) -> AbstractContextManager[Emit]:
        """Shows a turn's events for as long as the block runs."""
