"""The connection to Redis. Reads and writes wait out an outage, and a repeated write has no second effect."""

import asyncio
import contextlib
import logging
import os
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import parse_url
from redis.commands.core import AsyncScript

from bot.settings import SetupError

log = logging.getLogger(__name__)

DAY = 86400
OLDEST_REDIS = 6
BULKY_BYTES = 1 << 20
BULKY_SECONDS = 3  # a bulky write waits only this long for room
Value = str | bytes | int | float
Command = tuple[Value, ...]  # name, key without the prefix, arguments
T = TypeVar("T")
# Redis 6 puts words of its own before an error from a script.
_REFUSAL = re.compile(r"(^| -)(OOM|READONLY|MISCONF|NOREPLICAS|BUSY|MASTERDOWN|UNBLOCKED) ")


class NoRoom(Exception):
    """A bulky write does not fit under `maxmemory`."""


class Batch:
    """Writes that happen together, or not at all if an expectation fails."""

    def __init__(self) -> None:
        self.expectations: list[Command] = []
        self.commands: list[Command] = []
        self.lighter: dict[int, Command] = {}  # what to write in place of a command that there is no room for
        self.drains = False  # it leaves Redis no fuller, so it may pass `maxmemory`

    def expect(self, value: Value | None, *command: Value) -> None:
        self.expectations.append(("expect", "" if value is None else value, *command))

    def add(self, *command: Value) -> None:
        self.commands.append(command)

    def put_first(self, commands: Sequence[Command]) -> None:
        self.commands[:0] = commands
        self.lighter = {place + len(commands): command for place, command in self.lighter.items()}

    def rename(self, old: str, new: str) -> None:
        """Does nothing unless the old key exists and the new one does not."""
        self.add("rename", old, new)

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
        usual = {"max_connections": 32, "timeout": None, "socket_timeout": 30}
        fixed = {"protocol": 2, "decode_responses": False}  # the shape of replies is not the URL's to change
        options: dict[str, Any] = {**usual, **parse_url(url), **fixed}
        # The client's own timeout costs a task for each request, and on Python 3.11 can swallow a cancellation.
        self._seconds: float = options.pop("socket_timeout")
        self.redis = Redis.from_pool(BlockingConnectionPool(**options, socket_timeout=None))
        self.down = False
        self._scripts: dict[str, AsyncScript] = {}

    async def open(self) -> None:
        try:
            await self.patiently(self.redis.ping, starting=True)
        except exceptions.RedisError as error:
            raise SetupError(f"Redis refused the connection: {error} Check REDIS_URL.") from None
        with contextlib.suppress(exceptions.RedisError):  # an account may be denied INFO
            version = str((await _within(self._seconds, self.redis.info("server")))["redis_version"])
            if int(version.partition(".")[0]) < OLDEST_REDIS:
                raise SetupError(f"Redis {version} is too old. Install {OLDEST_REDIS}.0 or later.")

    async def aclose(self) -> None:
        await self.redis.aclose()

    async def read(self, *commands: Command) -> list[Any]:
        """The commands' raw replies, as of one moment."""
        return list(await self.script("run", *flattened(commands)))

    async def get(self, *command: Value) -> Any:
        """Reads one thing."""
        return (await self.read(command))[0]

    async def keys(self, pattern: str) -> list[str]:
        """Without the prefix. It walks the whole server, so it is for migrations."""
        found: set[str] = set()
        cursor = 0
        while True:
            cursor, page = await self.patiently(partial(self.redis.scan, cursor, self.prefix + pattern, 1000))
            found.update(os.fsdecode(key).removeprefix(self.prefix) for key in page)
            if not cursor:
                return sorted(found)

    async def write(self, *commands: Command) -> None:
        """For small writes that do no harm when an outage repeats them. They pass `maxmemory`."""
        await self.script("run", *flattened([("DEL", "nothing"), *commands]))  # see pass_maxmemory in common.lua

    async def commit(self, batch: Batch, once: str = "", mark: str = "1", keep: int = 2 * DAY) -> bool:
        """False if an expectation failed. Does nothing, successfully, if `once` already bears this mark.

        May raise NoRoom."""
        head = f"once:{once or secrets.token_hex(8)}", mark, keep, int(batch.drains)

        async def attempt(commands: list[Command], may_give_up: bool) -> bool:
            flat = flattened(batch.expectations + commands)
            bulky = may_give_up or sum(len(part) for part in flat if isinstance(part, str | bytes)) > BULKY_BYTES
            return bool(await self.script("commit", *head, *flat, bulky=bulky))

        if batch.lighter:
            with contextlib.suppress(NoRoom):
                return await attempt(batch.commands, may_give_up=True)
        return await attempt([batch.lighter.get(n, command) for n, command in enumerate(batch.commands)], False)

    async def script(self, name: str, *arguments: Value, bulky: bool = False) -> Any:
        if name not in self._scripts:
            source = (Path(__file__).with_name("lua") / f"{part}.lua" for part in ("common", name))
            self._scripts[name] = self.redis.register_script("\n".join(file.read_text() for file in source))
        return await self.patiently(lambda: self._scripts[name](args=[self.prefix, *arguments]), bulky=bulky)

    async def patiently(self, request: Callable[[], Awaitable[T]], starting: bool = False, bulky: bool = False) -> T:
        began = time.monotonic()
        while True:
            try:
                reply = await _within(self._seconds, request())
            except exceptions.RedisError as error:
                if not _passing(error) or (starting and isinstance(error, exceptions.AuthenticationError)):
                    raise
                if bulky and "maxmemory" in str(error) and time.monotonic() - began > BULKY_SECONDS:
                    raise NoRoom from None
                if not self.down:
                    log.warning("Waiting for Redis: %s", error)
                self.down = True
                await asyncio.sleep(0.25)
                continue
            if self.down:
                log.info("Redis is back")
            self.down = False
            return reply

    async def trouble(self) -> tuple[str, str]:
        """Tries a write, without waiting. Returns "refusing", "unreachable" or nothing, and the cause."""
        try:
            await _within(2, self.redis.set(f"{self.prefix}absent", 1, xx=True))  # checked, but never stored
        except (exceptions.ConnectionError, exceptions.TimeoutError) as error:
            return "unreachable", str(error)
        except exceptions.RedisError as error:
            return "refusing", str(error)
        return "", ""

    async def describe(self) -> dict[str, str]:
        """The server's own account of itself. It does not wait."""
        try:
            return {name: str(value) for name, value in (await _within(5, self.redis.info())).items()}
        except exceptions.RedisError as error:
            raise SetupError(f"{error} Start it, or check REDIS_URL.") from None


def pairs(flat: Sequence[bytes]) -> dict[str, bytes]:
    return {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}


async def _within(seconds: float, request: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await request
    except TimeoutError:
        raise exceptions.TimeoutError(f"No answer in {seconds:g} s.") from None


def flattened(commands: Sequence[Command]) -> list[Value]:
    """As the scripts read them: each after its length."""
    return [part for command in commands for part in (len(command), *command)]


def _passing(error: exceptions.RedisError) -> bool:
    kinds = exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError, exceptions.OutOfMemoryError
    return isinstance(error, kinds) or bool(_REFUSAL.search(str(error)))
