"""Work on the disk, off the event loop. A thread that a hung mount holds cannot be ended, so no more are sent there."""

import asyncio
import contextlib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bot.outpost.protocol import Refused
from bot.sandbox.deadline import within

Value = TypeVar("Value")

MAX_ABANDONED = 256  # threads; one hung mount takes only those that reached it before the first deadline
STUCK_SECONDS = 0.5  # an abandoned thread that is merely slow has ended by then
MAX_LINKS = 40  # as in the kernel


class Hung(Refused):
    """A mount does not answer."""


class Overdue(Hung):
    """The work passed its deadline."""


@dataclass(eq=False)
class _Worker:
    path: str = ""  # the last that it went to
    abandoned_at: float | None = None  # when its caller stopped waiting


_here = threading.local()
_workers: set[_Worker] = set()


class Remembered(Generic[Value]):
    """A cached_property with no lock. Until Python 3.12 all instances share one, which a stuck thread would keep."""

    def __init__(self, method: Callable[[Any], Value]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> Value:
        value = self._method(instance)
        vars(instance)[self._method.__name__] = value
        return value


async def in_thread(work: Callable[[], Value], seconds: float) -> Value:
    """Each call has a thread of its own, so none waits for another's, and none delays the process's exit."""
    if len(_abandoned()) >= MAX_ABANDONED:
        raise Hung(f"{MAX_ABANDONED} earlier reads still wait for a disk. Tell the owner that a mount is hung.")
    worker = _Worker()
    future: Future[Value] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=_run, args=(worker, work, future), name="outpost", daemon=True).start()
    try:
        return await within(seconds, asyncio.wrap_future(future))
    except TimeoutError:
        where = worker.path or "the disk"
        raise Overdue(f"gave up at {where} after {seconds:g} s: its mount is hung, or there is too much.") from None
    finally:
        worker.abandoned_at = time.monotonic()


def _run(worker: _Worker, work: Callable[[], Value], future: "Future[Value]") -> None:
    _here.worker = worker
    _workers.add(worker)
    try:
        value = work()
    except Exception as error:
        _workers.discard(worker)
        future.set_exception(error)
    else:
        _workers.discard(worker)
        future.set_result(value)


def approach(path: str) -> None:
    """Call it before touching an absolute path. Raises Hung if the path leads into a mount that holds a thread.

    It goes one step at a time, through links too, so that a thread that sticks is known to be stuck on that mount.
    """
    hung = _hung_mounts()
    reached = "/"
    pending = deque(path.split("/"))
    links = 0
    while pending and links < MAX_LINKS:
        step = os.path.normpath(os.path.join(reached, pending.popleft()))
        for mount in hung:
            if is_below(step, mount):
                raise Hung(f"{path} is on the mount {mount}, which has not answered an earlier read. It is hung.")
        _record(step)
        try:
            target = os.readlink(step)
        except OSError:
            reached = step
            continue
        links += 1
        if os.path.isabs(target):
            reached = "/"
        pending.extendleft(reversed(target.split("/")))


def stop_if_abandoned() -> None:
    """Long work calls this now and then, so that it ends when nobody waits for it."""
    worker = getattr(_here, "worker", None)
    if worker and worker.abandoned_at is not None:
        raise Overdue("nobody waits for this any more.")


def is_below(path: str, folder: str) -> bool:
    """Or is the folder itself. It goes by the names alone."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def _record(path: str) -> None:
    stop_if_abandoned()
    worker = getattr(_here, "worker", None)
    if worker:
        worker.path = path


def _abandoned(for_seconds: float = 0) -> list[_Worker]:
    before = time.monotonic() - for_seconds
    return [worker for worker in _workers.copy() if worker.abandoned_at is not None and worker.abandoned_at <= before]


def _hung_mounts() -> set[str]:
    stop_if_abandoned()
    verdict_due = time.monotonic() + STUCK_SECONDS
    while len(_abandoned()) > len(_abandoned(STUCK_SECONDS)) and time.monotonic() < verdict_due:
        time.sleep(0.01)  # a thread was abandoned just now, and may still end
    stuck = [worker.path for worker in _abandoned(STUCK_SECONDS) if worker.path]
    if not stuck:
        return set()
    mounts = mount_points()
    return {max((mount for mount in mounts if is_below(path, mount)), key=len, default=path) for path in stuck}


def mount_points() -> list[str]:
    """All but the root: a thread that waits there tells of its own path only."""
    points = []
    with contextlib.suppress(OSError), open("/proc/self/mounts", errors="surrogateescape") as table:
        for row in table:
            escaped = row.split(" ")[1]
            points.append(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped))
    return [point for point in points if point != "/"]
