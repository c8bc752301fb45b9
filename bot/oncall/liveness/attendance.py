"""Notes that the bot runs, so that after a gap it knows how long it was gone, and whether that was meant."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.incidents.wording import clock, duration
from bot.settings import Settings
from bot.store import absences, outbox
from bot.store.absences import Absence
from bot.store.connection import Batch, Store
from bot.store.outbox import Post
from bot.store.people import People

MARK_SECONDS = 2
GAP_SECONDS = 6  # marks that are further apart show an absence


@dataclass
class Attendance:
    store: Store
    people: People
    settings: Settings
    _has_marked: bool = field(default=False, init=False)

    async def run(self) -> None:
        while True:
            await self.mark()
            await asyncio.sleep(MARK_SECONDS)

    async def mark(self) -> None:
        """When this returns, any absence that has just ended is on record, once across all processes."""
        while True:
            last = await absences.last_seen(self.store)
            batch = Batch()
            if last.since and (last.since.seconds > GAP_SECONDS or not self._has_marked):
                absences.record(batch, last.since)
                if not last.was_stopped:
                    await self._tell(batch, last.since)
            if await absences.mark_alive(self.store, batch, last):
                self._has_marked = True
                return

    async def sign_off(self) -> None:
        """For a stop that somebody asked for. A process that carries on overwrites this with its next mark."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                last = await absences.last_seen(self.store)
                await absences.mark_alive(self.store, Batch(), last, stopping=True)

    async def _tell(self, batch: Batch, absence: Absence) -> None:
        """A crash that its supervisor mends at once is not worth a message."""
        if absence.seconds < max(self.settings.heartbeat_seconds, GAP_SECONDS):
            return
        owner = await self.people.owner()
        if not owner:
            return
        language = await self.people.language(owner)
        start = clock(absence.start, self.settings.timezone)
        end = clock(absence.end, self.settings.timezone)
        news = say(language, "bot_was_away", time=duration(absence.seconds, language), start=start.words, end=end.words)
        outbox.send(batch, str(owner), Post(blocks=[Text(news, marks=(start, end))], creator=owner, language=language))
