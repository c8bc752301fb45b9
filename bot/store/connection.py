"""The connection to Redis. Reads and writes wait out an outage, and a repeated write has no second effect."""

import asyncio
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.commands.core import AsyncScript

from bot.settings import SetupError

log = logging.getLogger(__name__)

DAY = 86400
Value = str | bytes | int | float
Command = tuple[Value, ...]  # name, key without the prefix, arguments
T = TypeVar("T")
# Redis 6.2 puts words of its own before an error from a script.
_REFUSAL = re.compile(r"(^| -)(OOM|READONLY|MISCONF|NOREPLICAS|BUSY|MASTERDOWN|UNBLOCKED) ")


class Batch:
    """Writes that happen together, or not at all if an expectation fails."""

    def __init__(self) -> None:
        self.expectations: list[Command] = []
        self.commands: list[Command] = []

    def expect(self, value: Value | None, *command: Value) -> None:
        self.expectations.append(("expect", "" if value is None else value, *command))

    def add(self, *command: Value) -> None:
        self.commands.append(command)

    def wake(self, job: str) -> None:
        """Has a worker take up the job; once more, if one is at it now."""
        self.add("wake", job)

    def wake_at(self, job: str, when: float) -> None:
        self.add("ZADD", "alarms", when, job)

    def release(self, job: str) -> None:
        """Ends the job's lease: whoever held it can write no more."""
        self.add("release", job)

    def restart(self, job: str) -> None:
        """Takes the job from whoever has it, and has a worker begin it afresh."""
        self.release(job)
        self.wake(job)


class Store:
    def __init__(self, url: str, namespace: str) -> None:
        self.prefix = f"pocketops:{namespace}:"
        pool = BlockingConnectionPool.from_url(url, max_connections=32, timeout=None, socket_timeout=15)
        self.redis = Redis.from_pool(pool)
        self.down = False
        self._scripts: dict[str, AsyncScript] = {}

    async def open(self) -> None:
        try:
            await self.patiently(self.redis.ping, starting=True)
        except exceptions.RedisError as error:
            raise SetupError(f"Redis refused the connection: {error} Check REDIS_URL.") from None

    async def aclose(self) -> None:
        await self.redis.aclose()

    async def read(self, *commands: Command) -> list[Any]:
        """The commands' raw replies, as of one moment."""
        return list(await self.script("run", *flattened(commands)))

    async def get(self, *command: Value) -> Any:
        """Reads one thing."""
        return (await self.read(command))[0]

    async def write(self, *commands: Command) -> None:
        """For writes that do no harm when an outage repeats them. All others go in a batch."""
        await self.script("run", *flattened(commands))

    async def commit(self, batch: Batch, once: str = "", mark: str = "1", keep: int = 2 * DAY) -> bool:
        """False if an expectation failed. Does nothing, successfully, if `once` already bears this mark."""
        once = once or secrets.token_hex(8)
        return bool(
            await self.script("commit", f"once:{once}", mark, keep, *flattened(batch.expectations + batch.commands))
        )

    async def script(self, name: str, *arguments: Value) -> Any:
        if name not in self._scripts:
            source = (Path(__file__).with_name("lua") / f"{part}.lua" for part in ("common", name))
            self._scripts[name] = self.redis.register_script("\n".join(file.read_text() for file in source))
        return await self.patiently(lambda: self._scripts[name](args=[self.prefix, *arguments]))

    async def patiently(self, request: Callable[[], Awaitable[T]], starting: bool = False) -> T:
        while True:
            try:
                reply = await _cancellable(request())
            except exceptions.RedisError as error:
                if not _passing(error) or (starting and isinstance(error, exceptions.AuthenticationError)):
                    raise
                if not self.down:
                    log.warning("Waiting for Redis: %s", error)
                self.down = True
                await asyncio.sleep(0.25)
                continue
            if self.down:
                log.info("Redis is back")
            self.down = False
            return reply

    async def describe(self) -> dict[str, str]:
        """The server's own account of itself. Unlike everything else here, it does not wait."""
        try:
            return {name: str(value) for name, value in (await self.redis.info()).items()}
        except exceptions.RedisError as error:
            raise SetupError(f"{error} Start it, or check REDIS_URL.") from None


def pairs(flat: Sequence[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


async def _cancellable(request: Awaitable[T]) -> T:
    """The client uses `wait_for`, which on Python 3.11 can swallow a cancellation."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        return await request
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


def flattened(commands: Sequence[Command]) -> list[Value]:
    """As the scripts read them: each after its length."""
    return [part for command in commands for part in (len(command), *command)]


def _passing(error: exceptions.RedisError) -> bool:
    kinds = exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError, exceptions.OutOfMemoryError
    return isinstance(error, kinds) or bool(_REFUSAL.search(str(error)))
