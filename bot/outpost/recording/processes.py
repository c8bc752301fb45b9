"""The top processes, and those in trouble. One small file is read for each process, and more only for a few."""

import contextlib
import heapq
import os
import pwd
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from bot.outpost.recording.access import LINE_CHARS, Json, read_text

TOP = 4  # by each of CPU, memory and I/O
MAX_TROUBLED = 5  # of each kind
MAX_PROCESSES = 30_000
NEAR_LIMIT = 0.8
FEW_DESCRIPTORS = 12
LEAST_CPU = 1  # percent of a core
LEAST_IO = 10_000  # bytes a second
TICKS = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
KERNEL_THREAD = 0x00200000


@dataclass
class _Tracked:
    pid: str
    stat: bytes  # as it was read; while it is the same, the process has done nothing
    name: str
    state: bytes
    started: int
    ticks: int
    memory: int
    of_kernel: bool
    io_total: int | None = None
    descriptors: tuple[int, int] | None = None  # open and allowed, if it is near that
    cpu: float = 0
    io: float | None = None
    stuck: bool = False


class ProcessTable:
    """Each look compares with the one before."""

    def __init__(self) -> None:
        self._known: dict[str, _Tracked] = {}
        self._at = 0.0
        self.unseen: set[str] = set()

    def look(self, thorough: bool) -> None:
        """Descriptors are counted for processes that ran, and for all if it is `thorough`."""
        now = time.monotonic()
        seconds = now - self._at if self._at else 0
        if thorough:
            self.unseen = set()
        pids = [name for name in os.listdir("/proc") if name.isdigit()]
        if "1" not in pids or len(pids) > MAX_PROCESSES:
            self.unseen.add("other_processes")
        known = {}
        for pid in pids[:MAX_PROCESSES]:
            with contextlib.suppress(OSError, ValueError, IndexError):  # it has ended
                known[pid] = self._track(pid, seconds, thorough)
        self._known = known
        self._at = now

    def notable(self, containers: Mapping[str, str]) -> list[Json]:
        """`containers` are names by short id."""
        everyone = list(self._known.values())
        chosen = [
            *_top(everyone, lambda each: each.cpu, LEAST_CPU),
            *_top(everyone, lambda each: each.memory, 1),
            *_top(everyone, lambda each: each.io or 0, LEAST_IO),
            *[each for each in everyone if each.descriptors][:MAX_TROUBLED],
            *[each for each in everyone if each.stuck or each.state == b"T"][:MAX_TROUBLED],
        ]
        return [_describe(each, containers) for each in {each.pid: each for each in chosen}.values()]

    def _track(self, pid: str, seconds: float, thorough: bool) -> _Tracked:
        stat = _read(f"/proc/{pid}/stat")
        before = self._known.get(pid)
        if before and before.stat == stat:
            process = before
            process.cpu = 0
            process.io = None if process.io_total is None else 0
            waited = process.state == b"D"
            if waited:  # it may be writing steadily, at next to no cost in CPU
                self._count_io(process, before.io_total, seconds)
            process.stuck = waited and not process.io and not process.of_kernel  # some drivers always wait so
            has_run = False
        else:
            process = _parse(pid, stat)
            if before and before.started == process.started:
                self._count(process, before.ticks, before.io_total, seconds)
            else:
                self._count(process, 0, 0, seconds)
            has_run = True
        if (has_run or thorough) and not process.of_kernel and process.state != b"Z":
            process.descriptors = self._near_its_limit(pid)
        return process

    def _count(self, process: _Tracked, ticks_before: int, io_before: int | None, seconds: float) -> None:
        if seconds:
            process.cpu = 100 * max(0, process.ticks - ticks_before) / TICKS / seconds
        self._count_io(process, io_before, seconds)

    def _count_io(self, process: _Tracked, before: int | None, seconds: float) -> None:
        if process.of_kernel or process.state == b"Z":
            return
        try:
            fields = _read(f"/proc/{process.pid}/io").split()
        except PermissionError:
            self.unseen.add("process_io")
            return
        except FileNotFoundError:  # a kernel that does not count it
            return
        process.io_total = int(fields[9]) + int(fields[11])
        if seconds and before is not None:
            process.io = max(0, process.io_total - before) / seconds

    def _near_its_limit(self, pid: str) -> tuple[int, int] | None:
        folder = f"/proc/{pid}/fd"
        try:
            count = os.stat(folder).st_size or len(os.listdir(folder))  # from Linux 6.2, anyone is told the number
        except PermissionError:
            self.unseen.add("descriptors")
            return None
        if count < FEW_DESCRIPTORS:
            return None
        limit = re.search(r"Max open files +(\d+)", read_text(f"/proc/{pid}/limits"))
        if limit and count >= NEAR_LIMIT * int(limit[1]):
            return count, int(limit[1])
        return None


@lru_cache(256)
def account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def unit_of(cgroups: str, containers: Mapping[str, str]) -> str:
    """From /proc/PID/cgroup."""
    container = re.search(r"[-/]([0-9a-f]{12})[0-9a-f]{52}\b", cgroups)
    if container:
        return f"container {containers.get(container[1], container[1])}"
    units = re.findall(r"/([^/\n]+\.(?:service|scope))(?=/|\n|$)", cgroups)
    return units[-1] if units else ""


def _read(path: str) -> bytes:
    """Three system calls, where `open` makes seven."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 2048)
    finally:
        os.close(descriptor)


def _parse(pid: str, stat: bytes) -> _Tracked:
    head, _, tail = stat.rpartition(b") ")  # the name may hold brackets and spaces
    fields = tail.split()
    return _Tracked(
        pid,
        stat,
        name=head.partition(b"(")[2].decode(errors="replace"),
        state=fields[0],
        started=int(fields[19]),
        ticks=int(fields[11]) + int(fields[12]),
        memory=max(0, int(fields[21])) * PAGE_BYTES,
        of_kernel=bool(int(fields[6]) & KERNEL_THREAD),
    )


def _top(processes: list[_Tracked], use: Callable[[_Tracked], float], least: float) -> list[_Tracked]:
    return [each for each in heapq.nlargest(TOP, processes, key=use) if use(each) >= least]


def _describe(process: _Tracked, containers: Mapping[str, str]) -> Json:
    folder = f"/proc/{process.pid}"
    described: Json = {
        "pid": int(process.pid),
        "name": process.name,
        "unit": unit_of(read_text(f"{folder}/cgroup"), containers),
        "cpu": round(process.cpu, 1),
        "memory": process.memory,
    }
    owner = re.search(r"\nUid:\s+(\d+)", read_text(f"{folder}/status"))
    if owner:
        described["user"] = account_name(int(owner[1]))
    if process.state != b"D":  # reading the line of one that waits for a disk may wait with it
        with contextlib.suppress(OSError):
            line = _read(f"{folder}/cmdline").decode(errors="replace")
            described["line"] = line.replace("\0", " ").strip()[:LINE_CHARS]
    if process.io is not None:
        described["io"] = round(process.io)
    if process.stuck:
        described["state"] = "stuck"
    elif process.state == b"T":
        described["state"] = "stopped"
    if process.descriptors:
        described["descriptors"], described["descriptor_limit"] = process.descriptors
    return described
