"""Runs each call on a database in a confined child, and ends on the server what a child leaves running."""

import asyncio
import contextlib
from typing import Any

from bot.data.sql import urls
from bot.data.sql.driver import CONNECT_SECONDS, Target
from bot.data.sql.worker import AGAIN
from bot.sandbox.launcher import ChildError, Launcher, Sandbox

SQLITE_TRIES = 9
GRACE_SECONDS = 1  # for the engine to report its own timeout before its child is killed
COPYING_MEMORY_MB = 1536  # a SQLite file that keeps changing is copied into memory


class Children:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._endings: set[asyncio.Task[None]] = set()

    async def call(
        self, function: str, target: Target, arguments: dict[str, Any], folder: str = "", chat: str = ""
    ) -> Any:
        """`function` is one of the worker's, or `module:function`. It may write to `folder`."""
        tries_left = SQLITE_TRIES
        while True:
            tries_left -= 1
            notes: list[str | None] = [None]
            try:
                return await self._once(function, target, arguments, folder, chat, notes)
            except ChildError:
                if notes[-1] != AGAIN or not tries_left:
                    raise
                target = target | {"is_retry": True}
            finally:
                if notes[-1] and notes[-1] != AGAIN:
                    self._end_soon(target, session=notes[-1])

    async def close(self) -> None:
        await asyncio.gather(*self._endings)

    async def _once(
        self, function: str, target: Target, arguments: dict[str, Any], folder: str, chat: str, notes: list[str | None]
    ) -> Any:
        if ":" not in function:
            function = f"worker:{function}"
        return await self._launcher.call(
            f"bot.data.sql.{function}",
            {"target": target, **arguments},
            sandbox=_sandbox(target, [folder] if folder else []),
            timeout=target["seconds"] + GRACE_SECONDS,
            preload=["bot.data.sql.catalog.reader", f"bot.data.sql.{target['engine']}"],
            on_note=notes.append,
            asker=chat,
        )

    def _end_soon(self, target: Target, session: str) -> None:
        """In a task of its own, since the caller's may be being cancelled."""
        task = asyncio.create_task(self._end(target, session))
        self._endings.add(task)
        task.add_done_callback(self._endings.discard)

    async def _end(self, target: Target, session: str) -> None:
        with contextlib.suppress(ChildError):  # it has ended already, or the server's own deadline will end it
            await self.call("end", target | {"seconds": CONNECT_SECONDS}, {"session": session})


def sqlite_files(path: str) -> list[str]:
    return [path + suffix for suffix in ("", "-wal", "-shm", "-journal")]


def _sandbox(target: Target, write: list[str]) -> Sandbox:
    options = target["options"]
    if target["engine"] == "duck":
        return Sandbox(read=[options["path"], options["path"] + ".wal"], write=write, memory_mb=1024)
    if target["engine"] == "sqlite" and target["is_retry"]:
        return Sandbox(read=sqlite_files(options["path"]), write=write, memory_mb=COPYING_MEMORY_MB)
    if target["engine"] == "sqlite":
        return Sandbox(read=sqlite_files(options["path"]), write=write)
    files = [options[name] for name in urls.TLS_FILES if name in options]
    return Sandbox(read=files, write=write, network=True, unix_sockets="/" in options.get("host", "/"))
