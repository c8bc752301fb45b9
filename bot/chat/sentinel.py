"""Tells the owner when Redis is in trouble. It goes straight to the messenger, since the outbox is in Redis."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from bot.chat.messenger import Messenger
from bot.display.texts import say
from bot.settings import SetupError
from bot.store.connection import Store
from bot.store.people import People

LOOK_SECONDS = 1
PATIENCE = {"refusing": 3, "unreachable": 30, "": 3}  # seconds for which a state must last, to be news


@dataclass
class Sentinel:
    store: Store
    people: People
    messenger: Messenger
    is_private: bool

    async def run(self) -> None:
        owner, language = self.people.listed_owner, "en"
        told, seen, since = "", "", 0.0
        while True:
            with contextlib.suppress(TimeoutError):  # the last one known will do
                async with asyncio.timeout(1):
                    owner = await self.people.owner()
                    language = await self.people.language(owner or 0)
            state, detail = await self.store.trouble()
            if not state and self.is_private and await self._unsaved(was=seen == "unsaved"):
                state = "unsaved"
            if state != seen:
                seen, since = state, time.monotonic()
            if owner and state != told and time.monotonic() - since >= PATIENCE.get(state, 0):
                news = say(language, f"redis_{state or 'well'}", detail=detail)
                told = state if await self.messenger.tell(owner, news) else told
            await asyncio.sleep(LOOK_SECONDS)

    async def _unsaved(self, was: bool) -> bool:
        """Saving has begun again only when the whole file has been written anew."""
        try:
            server = await self.store.describe()
        except SetupError:
            return was
        rewriting = "1" in (server["aof_rewrite_in_progress"], server["aof_rewrite_scheduled"])
        return server["aof_enabled"] == "0" or (was and rewriting)
