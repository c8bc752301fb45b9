"""A Redis of the bot's own, for when REDIS_URL is not set.

Two file locks keep it right through crashes. The server holds `server.lock` for as long as it lives, so there is never
a second one. Each bot holds a share of `users.lock`, and the last to leave stops the server, whoever started it.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import json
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

MAX_SOCKET_PATH = 100


@contextlib.asynccontextmanager
async def private_redis(home: Path) -> AsyncIterator[str]:
    """Yields the server's URL."""
    folder = _private_folder(home / "redis")
    with open(folder / "users.lock", "w") as users:
        await asyncio.to_thread(fcntl.flock, users, fcntl.LOCK_SH)
        server = _Server(folder)
        await server.start()
        keeper = asyncio.create_task(server.keep_running())
        try:
            yield server.url
        finally:
            keeper.cancel()
            if _try_lock(users):
                await server.stop()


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
                file.write(password := secrets.token_hex(24))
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
        while True:
            await asyncio.sleep(1)
            self._spawn_unless_running()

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
            config = self._folder / "redis.conf"  # a file, since arguments show in `ps`
            with open(config, "w", opener=_owner_only, encoding="utf-8") as file:
                file.writelines(f"{name} {json.dumps(value, ensure_ascii=False)}\n" for name, value in options.items())
            with open(self._folder / "log", "w") as log:
                self._process = subprocess.Popen(
                    [self._program, config],
                    env={},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock.fileno()],
                    start_new_session=True,  # Ctrl-C must reach the bot first
                )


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
