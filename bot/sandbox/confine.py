"""What the kernel enforces on a child: resource limits and, on Linux, capabilities, Landlock and seccomp."""

import ctypes
import os
import resource
import struct
from collections.abc import Iterable
from typing import Any

from bot.sandbox import kernel, landlock, priority, seccomp

MAX_FILE_BYTES = 4 << 30
PROCESSORS = os.cpu_count() or 1

# From linux/capability.h
CAPABILITY_VERSION_3 = 0x20080522
CAP_DAC_READ_SEARCH = 2
CAP_SYSLOG = 34
KEPT_CAPABILITIES = 1 << CAP_DAC_READ_SEARCH | 1 << CAP_SYSLOG  # root still reads others' logs and /dev/kmsg

_CapabilitySets = ctypes.c_char * 24  # six 32-bit words. Made here, since making a type is slow in a child


def prepare() -> None:
    """Fills the caches once, before any fork. Work is dearer in a child, which copies each page that it touches."""
    landlock.abi()
    if seccomp.available():
        seccomp.for_any_process(network=False, unix_sockets=False, writes=False, kernel_log=False)


def confine(sandbox: dict[str, Any], standing_rules: Iterable[landlock.PathRule], seconds: float) -> None:
    """Cannot be undone, and raises if any step fails."""
    try:
        if sandbox["gives_way"]:
            priority.give_way()
        _limit_resources(sandbox, seconds)
        if kernel.LINUX:
            kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
            if landlock.abi():
                landlock.restrict(sandbox, standing_rules)
            _drop_capabilities()
            seccomp.install(
                network=sandbox["network"],
                unix_sockets=sandbox["unix_sockets"],
                writes=bool(sandbox["write"]),
                kernel_log="/dev/kmsg" in sandbox["read"],
            )
    except OSError as error:
        raise RuntimeError(f"the child process could not be confined, so nothing ran ({error})") from None


def _limit_resources(sandbox: dict[str, Any], seconds: float) -> None:
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_CPU, int(seconds + 2) * PROCESSORS)
    _limit(resource.RLIMIT_FSIZE, MAX_FILE_BYTES if sandbox["write"] else 0)
    if kernel.LINUX:
        # Unlike RLIMIT_AS, this ignores space that is only reserved.
        _limit(resource.RLIMIT_DATA, sandbox["memory_mb"] << 20)


def _limit(kind: int, value: int) -> None:
    _, hard = resource.getrlimit(kind)
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(kind, (value, value))


def _drop_capabilities() -> None:
    """The kernel takes the effective, permitted and inheritable sets twice: their low 32 bits, then their high."""
    header = struct.pack("Ii", CAPABILITY_VERSION_3, 0)
    sets = _CapabilitySets()
    kernel.call("capget", header, sets)
    _, permitted_low, _, _, permitted_high, _ = struct.unpack("6I", sets.raw)
    low = permitted_low & KEPT_CAPABILITIES
    high = permitted_high & (KEPT_CAPABILITIES >> 32)
    kernel.call("capset", header, struct.pack("6I", low, low, low, high, high, high))
