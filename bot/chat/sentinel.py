"""Tells the owner when Redis is in trouble. It goes straight to the messenger, since the outbox is in Redis."""

import asyncio
import contextlib
import time

from bot.chat.messenger import Messenger
from bot.display.texts import say
from bot.settings import SetupError
from bot.store.connection import Store
from bot.store.people import People

LOOK_SECONDS = 1
PATIENCE = {"refusing": 3, "unreachable": 30, "well": 3}  # seconds for which a state must last, to be news
_NEWS = {
    "refusing": "redis_refusing",
    "unreachable": "redis_unreachable",
    "unsaved": "redis_unsaved",
    "well": "redis_well",
}


class Sentinel:
    def __init__(self, store: Store, people: People, messenger: Messenger, is_private: bool) -> None:
        self._store = store
        self._people = people
        self._messenger = messenger
        self._is_private = is_private
        self._owner = people.listed_owner
        self._language = "en"
        self._state = "well"
        self._since = time.monotonic()
        self._told = "well"

    async def run(self) -> None:
        while True:
            await self._look_up_owner()
            detail = await self._look()
            has_lasted = time.monotonic() - self._since >= PATIENCE.get(self._state, 0)
            if self._owner and self._state != self._told and has_lasted:
                news = say(self._language, _NEWS[self._state], detail=detail)
                if await self._messenger.tell(self._owner, news):
                    self._told = self._state
            await asyncio.sleep(LOOK_SECONDS)

    async def _look_up_owner(self) -> None:
        with contextlib.suppress(TimeoutError):  # while Redis is away, the last one known will do
            async with asyncio.timeout(1):
                self._owner = await self._people.owner()
                self._language = await self._people.language(self._owner or 0)

    async def _look(self) -> str:
        """Brings the state up to date, and returns Redis's own words on it."""
        trouble, detail = await self._store.trouble()
        state = trouble or "well"
        if not trouble and self._is_private and await self._is_unsaved():
            state = "unsaved"
        if state != self._state:
            self._state = state
            self._since = time.monotonic()
        return detail

    async def _is_unsaved(self) -> bool:
        """Saving has begun again only when the whole file has been written anew."""
        was_unsaved = self._state == "unsaved"
        try:
            server = await self._store.describe()
        except SetupError:
            return was_unsaved
        is_rewriting = "1" in (server["aof_rewrite_in_progress"], server["aof_rewrite_scheduled"])
        return server["aof_enabled"] == "0" or (was_unsaved and is_rewriting)
