"""What the kernel enforces on a child: resource limits and, on Linux, capabilities, Landlock and seccomp."""

import ctypes
import os
import resource
import stat
import struct
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from bot.sandbox import seccomp

LINUX = sys.platform == "linux"
MAX_FILE_BYTES = 4 << 30

# From linux/prctl.h, seccomp.h and capability.h
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
SECCOMP_MODE_FILTER = 2
CAPABILITY_VERSION_3, CAP_DAC_READ_SEARCH, CAP_SYSLOG = 0x20080522, 2, 34
KEPT_CAPABILITIES = 1 << CAP_DAC_READ_SEARCH | 1 << CAP_SYSLOG  # root still reads others' logs and /dev/kmsg

# From linux/landlock.h. The three system calls have the same numbers on every architecture.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, RULE_PATH_BENEATH = 1, 1
EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = 0x1, 0x2, 0x4, 0x8, 0x10, 0x20
MAKE_DIR, MAKE_REG, MAKE_SYM, REFER, TRUNCATE, IOCTL_DEV = 0x80, 0x100, 0x1000, 0x2000, 0x4000, 0x8000
BIND_TCP, CONNECT_TCP, SCOPE_SIGNAL = 0x1, 0x2, 0x2
LAST_RIGHT_OF_ABI = {1: MAKE_SYM, 2: REFER, 3: TRUNCATE, 4: TRUNCATE}  # later ones have IOCTL_DEV
TCP_ABI, SCOPE_ABI = 4, 6

READ = READ_FILE | READ_DIR
WRITE = READ | WRITE_FILE | TRUNCATE | REMOVE_DIR | REMOVE_FILE | MAKE_DIR | MAKE_REG | REFER


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(_libc(), name)(*[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments])
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name} {arguments[0]!r}: {os.strerror(ctypes.get_errno())}")
    return result


def prctl(option: int, value: int) -> None:
    if LINUX:
        _call("prctl", option, value, 0, 0, 0)


@cache
def landlock_abi() -> int:
    try:
        return _call("syscall", CREATE_RULESET, 0, 0, ASK_VERSION) if LINUX else 0
    except OSError:
        return 0


def confine(sandbox: dict[str, Any], grants: Iterable[tuple[int, int]], seconds: float) -> None:
    """Cannot be undone, and raises if any step fails. `grants` are open paths, each with its rights."""
    try:
        _confine(sandbox, grants, seconds)
    except OSError as error:
        raise RuntimeError(f"the child process could not be confined, so nothing ran ({error})") from None


def _confine(sandbox: dict[str, Any], grants: Iterable[tuple[int, int]], seconds: float) -> None:
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_CPU, int(seconds + 2) * (os.cpu_count() or 1))
    _limit(resource.RLIMIT_FSIZE, MAX_FILE_BYTES if sandbox["write"] else 0)
    if not LINUX:
        return
    _limit(resource.RLIMIT_DATA, sandbox["memory_mb"] << 20)  # unlike RLIMIT_AS, ignores space that is only reserved
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    if abi := landlock_abi():
        _landlock(abi, sandbox, grants)
    _drop_capabilities()
    writes = bool(sandbox["write"])
    if code := seccomp.program(network=sandbox["network"], unix_sockets=sandbox["unix_sockets"], writes=writes):
        buffer = ctypes.create_string_buffer(code)
        program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))  # struct sock_fprog
        _call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0)


def opened(paths: Iterable[str], rights: int) -> Iterable[tuple[int, int]]:
    """Grants for those of the paths that exist."""
    for path in paths if LINUX else ():
        try:
            fd = os.open(path, os.O_PATH)
        except OSError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(fd).st_mode)
        yield fd, rights if is_folder else rights & (EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE)


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    value = value if hard == resource.RLIM_INFINITY else min(value, hard)
    resource.setrlimit(kind, (value, value))


def _landlock(abi: int, sandbox: dict[str, Any], grants: Iterable[tuple[int, int]]) -> None:
    """Every right that the kernel knows is denied, but where a rule allows it."""
    known = (LAST_RIGHT_OF_ABI.get(abi, IOCTL_DEV) << 1) - 1  # that bit and all below it
    tcp = BIND_TCP | CONNECT_TCP if abi >= TCP_ABI and not sandbox["network"] else 0
    attributes = struct.pack("QQQ", known, tcp, SCOPE_SIGNAL if abi >= SCOPE_ABI else 0)
    ruleset = _call("syscall", CREATE_RULESET, attributes, len(attributes), 0)

    def allow(fd: int, rights: int) -> None:
        if rights & known:
            _call("syscall", ADD_RULE, ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", rights & known, fd), 0)

    for fd, rights in grants:
        allow(fd, rights)
    for kind, rights in (("read", READ), ("write", WRITE), ("listable", READ_DIR), ("execute", EXECUTE | READ_FILE)):
        for fd, granted in opened(sandbox[kind], rights):
            allow(fd, granted)
            os.close(fd)
    for path, device, inode in sandbox["checked"]:
        for fd, granted in opened([path], READ_FILE):
            if (found := os.fstat(fd)).st_ino == inode and found.st_dev == device:
                allow(fd, granted)
            os.close(fd)
    _call("syscall", RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _drop_capabilities() -> None:
    """The kernel takes the effective, permitted and inheritable sets twice: their low 32 bits, then their high."""
    header, sets = struct.pack("Ii", CAPABILITY_VERSION_3, 0), ctypes.create_string_buffer(24)
    _call("capget", header, sets)
    _, permitted_low, _, _, permitted_high, _ = struct.unpack("6I", sets.raw)
    low, high = permitted_low & KEPT_CAPABILITIES, permitted_high & (KEPT_CAPABILITIES >> 32)
    _call("capset", header, struct.pack("6I", low, low, low, high, high, high))
