"""Shares jobs between processes through a Streams consumer group.

A job is named `kind:subject`, such as `turn:42`. One worker at a time holds its lease.
"""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any

from redis.exceptions import ResponseError

from bot.store.connection import Batch, Command, NoRoom, Store

log = logging.getLogger(__name__)

LEASE_MS = 8000  # a worker silent for this long is taken for dead
ROLE_MS = 6000
TICK_SECONDS = 0.5
FINISH_SECONDS = 3  # what running jobs get at shutdown before they are handed back


class LeaseLost(asyncio.CancelledError):
    """The job was stopped, or another worker has it. To its holder that is a cancellation."""


class Lease:
    def __init__(self, store: Store, job: str, token: str, after_crash: bool) -> None:
        self.store = store
        self.job = job
        self.token = token
        self.after_crash = after_crash
        self.subject = job.partition(":")[2]
        self.released = False
        self._deferred: list[Command] = []
        self._writes = itertools.count()
        self._one_at_a_time = asyncio.Lock()  # only the latest write is remembered against a retry

    def defer(self, batch: Batch) -> None:
        """Saves a round trip: it goes with the next write, or is lost with the lease."""
        self._deferred += batch.commands

    async def write(self, batch: Batch, release: bool = False) -> None:
        batch.expect(self.token, "HGET", "leases", self.job)
        async with self._one_at_a_time:
            deferred = self._deferred
            self._deferred = []
            batch.put_first(deferred)
            batch.drains = batch.drains or not batch.commands
            if release:
                batch.release(self.job)
            self.released = release  # already, since a heartbeat's reply can overtake this one's
            try:
                if not await self.store.commit(batch, self.job, f"{self.token}:{next(self._writes)}"):
                    raise LeaseLost
            except NoRoom:
                self._deferred[:0] = deferred
                self.released = False
                raise


Handler = Callable[[Lease], Awaitable[None]]


class Work:
    def __init__(self, store: Store, handlers: Mapping[str, Handler]) -> None:
        self._store = store
        self._handlers = handlers
        self._name = secrets.token_hex(6)
        self._tokens = itertools.count()
        self._held: dict[str, tuple[Lease, asyncio.Task[Any]]] = {}

    async def run(self) -> None:
        await self._tick()  # creates the group
        reader = asyncio.create_task(self._read())
        try:
            while not reader.done():
                await asyncio.sleep(TICK_SECONDS)
                await self._tick()
            await reader
        finally:
            reader.cancel()
            await self._hand_back()

    async def _read(self) -> None:
        stream = f"{self._store.prefix}work"
        redis = self._store.redis
        while True:
            try:
                reply: Any = await self._store.patiently(
                    lambda: redis.xreadgroup("workers", self._name, {stream: ">"}, count=8, block=5000)
                )
            except ResponseError as error:
                if "NOGROUP" not in str(error):
                    raise
                await asyncio.sleep(TICK_SECONDS)  # Redis came back empty; the next tick makes the group again
                continue
            for ticket, fields in reply[0][1] if reply else ():
                await self._start(ticket, fields[b"job"].decode(), after_crash=False)

    async def _tick(self) -> None:
        held = [part for lease, _ in self._held.values() for part in (lease.job, lease.token)]
        lost, taken = await self._store.script("tick", self._name, time.time(), LEASE_MS, *held)
        for token in lost:
            if (holder := self._held.get(token.decode())) and not holder[0].released:
                holder[1].cancel()
        for ticket, job in taken:
            log.info("Taking over %s", job.decode())
            await self._start(ticket, job.decode(), after_crash=True)

    async def _start(self, ticket: bytes, job: str, after_crash: bool) -> None:
        token = f"{self._name}-{next(self._tokens)}"
        if await self._store.script("claim", self._name, ticket, job, token):
            lease = Lease(self._store, job, token, after_crash)
            task = asyncio.create_task(self._handle(lease))
            self._held[token] = lease, task
            task.add_done_callback(lambda _: self._held.pop(token))

    async def _handle(self, lease: Lease) -> None:
        try:
            await self._handlers[lease.job.partition(":")[0]](lease)
            if not lease.released:
                await lease.write(Batch(), release=True)
        except Exception:  # its lease lapses, and the job is taken up as after a crash
            log.exception("%s failed", lease.job)

    async def _hand_back(self) -> None:
        """Lets another process, or the next start, carry on at once."""
        if self._held:
            await asyncio.wait([task for _, task in self._held.values()], timeout=FINISH_SECONDS)
        unfinished = list(self._held.values())
        for _, task in unfinished:
            task.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await asyncio.gather(*(task for _, task in unfinished), return_exceptions=True)
                for lease, _ in unfinished:
                    batch = Batch()
                    batch.drains = True
                    batch.wake(lease.job)
                    with contextlib.suppress(LeaseLost):
                        await lease.write(batch, release=True)


async def backlog(store: Store) -> int:
    return int(await store.get("HLEN", "tickets"))


async def exclusively(store: Store, role: str, duty: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Runs the duty whenever this process holds the role, which one process does at a time."""
    holder = secrets.token_hex(6)
    running: asyncio.Task[None] | None = None
    try:
        while not (running and running.done()):
            if await store.script("hold", role, holder, ROLE_MS):
                running = running or asyncio.create_task(duty())
                await asyncio.wait([running], timeout=1)
                continue
            if running:
                running.cancel()
                running = None
            await asyncio.sleep(TICK_SECONDS)
        await running
    finally:
        if running:
            running.cancel()
            batch = Batch()
            batch.expect(holder, "GET", role)
            batch.add("DEL", role)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await store.commit(batch)
