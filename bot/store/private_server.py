"""A Redis of the bot's own, for when REDIS_URL is not set.

Two file locks keep it right through crashes. The server holds `server.lock` for as long as it lives, so there is never
a second one. Each bot holds a share of `users.lock`, and the last to leave stops the server, whoever started it.

On a full disk Redis would refuse every write. The bot is needed most just then, so the server goes on in memory.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import json
import logging
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO
from urllib.parse import quote

from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.settings import SetupError

log = logging.getLogger(__name__)

MAX_SOCKET_PATH = 100
KEEP_SECONDS = 0.5
SPARE_BYTES = 8 << 20


@contextlib.asynccontextmanager
async def private_redis(home: Path) -> AsyncIterator[str]:
    """Yields the server's URL."""
    try:
        folder = _private_folder(home / "redis")
        server = _Server(folder)
    except OSError as error:
        raise SetupError(f"Cannot set up Redis in {home}: {error.strerror}. Make room, or set REDIS_URL.") from None
    with open(folder / "users.lock", "w") as users:
        await asyncio.to_thread(fcntl.flock, users, fcntl.LOCK_SH)
        await server.start()
        keeper = asyncio.create_task(server.keep_running())
        try:
            yield server.url
        finally:
            keeper.cancel()
            if _try_lock(users):
                await server.stop()


def is_in_use(home: Path) -> bool:
    """Whether a bot with this data folder is running on its private server."""
    try:
        with open(home / "redis/users.lock") as users:
            return not _try_lock(users)
    except OSError:
        return False


class _Server:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._program = shutil.which("redis-server") or shutil.which("valkey-server") or ""
        if not self._program:
            raise SetupError("Neither redis-server nor valkey-server is on PATH. Install one, or set REDIS_URL.")
        self._socket = folder / "socket"
        if len(os.fsencode(self._socket)) > MAX_SOCKET_PATH:
            digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
            self._socket = _private_folder(Path(tempfile.gettempdir(), f"pocketops-{digest}")) / "socket"
        with open(folder / "password", "a+", opener=_owner_only) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            if not (password := file.read()):
                password = secrets.token_hex(24)
                file.write(password)
        self._password = password
        self.url = f"unix://:{password}@{quote(str(self._socket))}"

    async def start(self) -> None:
        self._spawn_unless_running()
        async with Redis.from_url(self.url) as client:
            while True:
                with contextlib.suppress(RedisError):
                    await client.ping()
                    return
                if self._process and self._process.poll() is not None:
                    last_words = "\n".join((self._folder / "log").read_text(errors="replace").splitlines()[-5:])
                    raise SetupError(f"The private Redis in {self._folder} did not start:\n{last_words}")
                await asyncio.sleep(0.01)
                if not self._process:  # the one that was running may have been on its way out
                    self._spawn_unless_running()

    async def keep_running(self) -> None:
        async with Redis.from_url(self.url) as client:
            while True:
                await asyncio.sleep(KEEP_SECONDS)
                with contextlib.suppress(RedisError, OSError):
                    self._spawn_unless_running()
                    await self._save_if_there_is_room(client)

    async def _save_if_there_is_room(self, client: Redis) -> None:
        state = await client.info("persistence")
        rewrite_failed = state["aof_last_bgrewrite_status"] != "ok" and state["aof_rewrite_scheduled"]
        if state["aof_enabled"] and (state["aof_last_write_status"] != "ok" or rewrite_failed):
            log.warning("The disk under %s is full, so nothing is being saved", self._folder)
            await client.config_set("appendonly", "no")
        elif not state["aof_enabled"]:
            needed = 2 * (await client.info("memory"))["used_memory"] + SPARE_BYTES
            if shutil.disk_usage(self._folder).free > needed:
                await client.config_set("appendonly", "yes")  # which writes all that is in memory

    async def stop(self) -> None:
        with contextlib.suppress(RedisError, TimeoutError):
            async with asyncio.timeout(2), Redis.from_url(self.url) as client:
                await client.shutdown()
                if self._process:
                    await asyncio.to_thread(self._process.wait)

    def _spawn_unless_running(self) -> None:
        with open(self._folder / "server.lock", "w") as lock:
            if not _try_lock(lock):
                return
            options = {
                "port": "0",
                "unixsocket": str(self._socket),
                "unixsocketperm": "700",
                "requirepass": self._password,
                "dir": str(self._folder),
                "appendonly": "yes",
                "save": "",
                "maxmemory-policy": "noeviction",
            }
            config = "".join(f"{name} {json.dumps(value, ensure_ascii=False)}\n" for name, value in options.items())
            with open(self._folder / "log", "w") as output:
                self._process = subprocess.Popen(
                    [self._program, "-"],  # arguments would show in `ps`, and a file needs room on the disk
                    env={},
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # Ctrl-C must reach the bot first
                )
            assert self._process.stdin
            with contextlib.suppress(BrokenPipeError), self._process.stdin as pipe:
                pipe.write(config.encode())


def _private_folder(folder: Path) -> Path:
    folder.mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise SetupError(f"{folder} belongs to another user. Remove it, or set POCKETOPS_HOME to another folder.")
    folder.chmod(0o700)
    return folder


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
