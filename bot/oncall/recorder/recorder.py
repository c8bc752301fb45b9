"""Keeps each host's rounds going, in exactly one of the bot's processes.

Rounds are not jobs: an outpost remembers the sample before for as long as its session lasts, so a host stays with one
process. That also keeps them out of the queue that answers and alerts wait in.
"""

import asyncio
import contextlib
import hashlib
import logging
import secrets
import time
from collections.abc import Mapping

from bot.agent.tools import ToolError
from bot.hosts.fleet import Fleet
from bot.oncall.recorder.scribe import Scribe
from bot.settings import SetupError
from bot.store import recordings
from bot.store.recordings import Presence, Recordings

log = logging.getLogger(__name__)

BEAT_SECONDS = 5
ABSENT_SECONDS = 3  # besides two beats, before a silent process's hosts go to the others
FIRST_SECONDS = 10  # a host's first round comes within twice this, so that a start is not a rush of logins
CROWDED = 0.8  # of Redis's `maxmemory`


class Recorder:
    def __init__(self, fleet: Fleet, scribe: Scribe) -> None:
        self._fleet = fleet
        self._scribe = scribe
        self._store = scribe.store
        self._name = secrets.token_hex(6)
        self._rounds: dict[str, asyncio.Task[None]] = {}
        self._has_room = True

    async def run(self) -> None:
        beat = min(BEAT_SECONDS, self._scribe.every)
        try:
            while True:
                await self._share_out(2 * beat + ABSENT_SECONDS)
                await self._make_room()
                await asyncio.sleep(beat)
        finally:
            for task in self._rounds.values():
                task.cancel()
            await asyncio.gather(*self._rounds.values(), return_exceptions=True)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.5):
                    await recordings.leave(self._store, self._name)

    async def _share_out(self, seconds: float) -> None:
        hosts = [host.name for host in self._fleet.select("all")]
        present = await recordings.attend(self._store, self._name, hosts, seconds)
        mine = {host for host in hosts if keeper_of(host, present) == self._name}
        for host in self._rounds.keys() - mine:
            self._rounds.pop(host).cancel()
        for host in mine - self._rounds.keys():
            self._rounds[host] = asyncio.create_task(self._keep_recording(host))

    async def _keep_recording(self, name: str) -> None:
        every = self._scribe.every
        phase = _draw(name) / 2**32
        await asyncio.sleep(min(every / 2, FIRST_SECONDS) * (1 + phase))
        pause = every * (0.5 + phase)  # once, which spreads the hosts' later rounds over the whole period
        while True:
            began = time.monotonic()
            try:
                (host,) = self._fleet.select(name)
                await self._scribe.record(host, self._has_room)
            except ToolError:
                log.debug("%s has just been removed", name)
            except Exception:
                log.exception("The round of %s failed", name)
            await asyncio.sleep(max(pause - (time.monotonic() - began), every / 10))
            pause = every

    async def _make_room(self) -> None:
        """Samples give way before Redis is full, so that questions and alerts never wait for them."""
        try:
            server = await self._store.describe()
        except SetupError:  # it is away, or this account may not ask
            return
        limit = int(server.get("maxmemory", 0))
        has_room = not limit or int(server["used_memory"]) < CROWDED * limit
        if self._has_room and not has_room:
            log.warning("Redis is nearly full, so the oldest samples of hosts are dropped")
        self._has_room = has_room
        if not has_room:
            for host in list(self._rounds):
                await Recordings(self._store).shed(host)


def keeper_of(host: str, present: Mapping[str, Presence]) -> str:
    """Each process draws the same lots, and only a newcomer's or a leaver's share of the hosts moves."""
    able = [process for process, presence in present.items() if host in presence.hosts]
    return max(able, key=lambda process: _draw(f"{process} {host}"), default="")


def _draw(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])
