"""KNOWLEDGE_DIR as it was last read. A part that does not answer is gone around, and holds up no question for long."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future
from pathlib import Path

from bot.display.decoding import decode, plain_lines
from bot.knowledge.runbooks.passages import Passage, passages
from bot.knowledge.runbooks.walk import FolderWalk, Runbook, Touch

log = logging.getLogger(__name__)

HUNG_SECONDS = 2.0  # one call to the file system that takes longer is given up
WAIT_SECONDS = 6.0  # then a question goes on with what was read before
MAX_HUNG = 4  # each holds a thread until its mount answers


class KnowledgeFolder:
    def __init__(self, root: Path, databases: Collection[str], mask: Callable[[str], str]) -> None:
        self.root = root
        self._databases = databases
        self._mask = mask
        self._runbooks: dict[Path, Runbook] = {}
        self._hung: dict[Path, Future[None]] = {}  # each with the walk that still waits there
        self._reading: asyncio.Task[None] | None = None
        self.passages: list[Passage] = []  # the same list for as long as nothing changes
        self.left_out: dict[Path, str] = {}

    async def refresh(self, seconds: float = WAIT_SECONDS) -> list[Path]:
        """Returns the parts whose present content is not known. A reading that is late goes on by itself."""
        if not self._reading or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        finished, _ = await asyncio.wait([self._reading], timeout=seconds)
        if not finished:
            return list(self._hung) or [Path()]
        finished.pop().result()
        return list(self._hung)

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self) -> None:
        self._hung = {name: walking for name, walking in self._hung.items() if not walking.done()}
        while len(self._hung) < MAX_HUNG:
            walk = FolderWalk(self.root, self._runbooks, set(self._hung), self._cut)
            walking = _in_a_thread_of_its_own(walk.run)
            stuck = await _until_done_or_stuck(walk, walking)
            if not stuck:
                self._keep(walk)
                return
            log.warning("KNOWLEDGE_DIR: %s does not answer", self.root / stuck.name)
            self._hung[stuck.name] = walking

    def _keep(self, walk: FolderWalk) -> None:
        if walk.runbooks != self._runbooks:
            self._runbooks = walk.runbooks
            self.passages = [passage for runbook in walk.runbooks.values() for passage in runbook.passages]
        for name, cause in walk.left_out.items():
            if name not in self.left_out:
                log.warning("KNOWLEDGE_DIR: %s is left out: %s.", self.root / name, cause)
        self.left_out = walk.left_out

    def _cut(self, name: Path, data: bytes) -> list[Passage]:
        text = self._mask(plain_lines(decode(data).text))
        return passages(name, text, self._databases)


def databases_ever_named(home: Path, present: Collection[str]) -> set[str]:
    """hr.md is for those who may read the database hr. It must not go to everyone once hr leaves the settings."""
    folder = home / "database-names"
    names = set(present)
    with contextlib.suppress(OSError):  # a full disk must not stop the bot
        names.update(mark.name for mark in folder.glob("*"))
        folder.mkdir(exist_ok=True)
        for name in present:
            (folder / name).touch()
    return names


def _in_a_thread_of_its_own(work: Callable[[], None]) -> Future[None]:
    """A pool's thread that never returns would starve other work, and keep the process from ending."""
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    return future


async def _until_done_or_stuck(walk: FolderWalk, walking: Future[None]) -> Touch | None:
    waiter = asyncio.wrap_future(walking)
    try:
        while not waiter.done():
            touch = walk.touching
            if touch and time.monotonic() - touch.since > HUNG_SECONDS:
                return touch
            await asyncio.wait([waiter], timeout=HUNG_SECONDS / 8)
        waiter.result()
        return None
    finally:
        walk.abandoned = True
        waiter.cancel()
