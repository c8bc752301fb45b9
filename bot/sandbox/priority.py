"""Looking at a host must not harm it: its own work comes first for the processor, the disk and memory."""

import contextlib
import os
from collections.abc import Iterable

from bot.sandbox import kernel

# Both are low but not the lowest, since a diagnosis is needed most when the host is busy.
NICENESS = 10
DISK_PRIORITY = 2 << 13 | 7  # the last level of the best-effort class, as in linux/ioprio.h

IOPRIO_SET = {"x86_64": 251, "aarch64": 30}
IOPRIO_WHO_PROCESS = 1
MAX_SHARED_MB = 512
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def give_way() -> None:
    os.nice(NICENESS)
    number = IOPRIO_SET.get(os.uname().machine)
    if kernel.LINUX and number:
        with contextlib.suppress(OSError):  # a container may forbid it, and the disk then goes by the niceness
            kernel.call("syscall", number, IOPRIO_WHO_PROCESS, 0, DISK_PRIORITY)


def be_killed_first() -> None:
    """When memory runs out, the kernel ends this process or its children before any other."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def shared_limit_mb() -> int:
    """How much memory all the children that give way may hold together."""
    machine_mb = os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES >> 20
    return min(MAX_SHARED_MB, machine_mb // 4)


def over_the_limit(pids: Iterable[int], limit_mb: int) -> list[int]:
    """The largest processes, as many as must end for the rest to fit."""
    sizes = {pid: _own_bytes(pid) for pid in pids}
    total = sum(sizes.values())
    excess = []
    for pid in sorted(sizes, key=lambda each: sizes[each], reverse=True):
        if total <= limit_mb << 20:
            break
        excess.append(pid)
        total -= sizes[pid]
    return excess


def _own_bytes(pid: int) -> int:
    """Without mapped files, such as the journal's, which the kernel can drop."""
    try:
        with open(f"/proc/{pid}/statm", "rb") as file:
            _, resident, mapped, *_ = file.read().split()
    except (OSError, ValueError):
        return 0
    return (int(resident) - int(mapped)) * PAGE_BYTES
