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

LINUX = sys.platform == "linux"
MACHINES = ("x86_64", "aarch64")
PDEATHSIG, DUMPABLE, SECCOMP, NO_NEW_PRIVS = 1, 4, 22, 38
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446

EXECUTE, WRITE_FILE, READ_FILE, LIST, TRUNCATE = 1, 2, 4, 8, 1 << 14
READ = READ_FILE | LIST
WRITE = READ | WRITE_FILE | TRUNCATE | sum(1 << bit for bit in (4, 5, 7, 8, 13))  # remove, make and move files
KEPT_CAPABILITIES = 1 << 2 | 1 << 34  # DAC_READ_SEARCH and SYSLOG: root still reads others' logs and /dev/kmsg

# System calls that Landlock does not cover, or not on every kernel. One tuple for each of MACHINES.
SOCKETS = (41, 53), (198, 199)
TIMESTAMPS = (132, 235, 261, 280), (88,)
FORBIDDEN = {
    "chmod": ((90, 91, 268, 452), (52, 53, 452)),
    "chown": ((92, 93, 94, 260), (54, 55)),
    "attributes": ((188, 189, 190, 197, 198, 199, 463, 466, 469), (5, 6, 7, 14, 15, 16, 463, 466, 469)),
    "truncate, open_by_handle_at": ((76, 304), (45, 265)),
    "signals": ((62, 129, 200, 297, 424), (129, 130, 138, 240, 424)),
    "ptrace, process_vm": ((101, 310, 311), (117, 270, 271)),
    "setpgid, setsid": ((109, 112), (154, 157)),  # a child stays in the group that is killed
    "syslog, keyrings": ((103, 248, 249, 250), (116, 217, 218, 219)),
    "System V IPC": ((29, 30, 31, 64, 65, 66, 68, 69, 70, 71, 220), tuple(range(186, 197))),
    "io_uring": ((425,), (425,)),
}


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
        return _call("syscall", CREATE_RULESET, 0, 0, 1) if LINUX else 0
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
    _limit(resource.RLIMIT_FSIZE, 4 << 30 if sandbox["write"] else 0)
    if not LINUX:
        return
    _limit(resource.RLIMIT_DATA, sandbox["memory_mb"] << 20)  # unlike RLIMIT_AS, ignores space that is only reserved
    prctl(NO_NEW_PRIVS, 1)
    if abi := landlock_abi():
        _landlock(abi, sandbox, grants)
    _drop_capabilities()
    if program := seccomp_program(sandbox["network"], sandbox["unix_sockets"], bool(sandbox["write"])):
        buffer = ctypes.create_string_buffer(program)
        _call("prctl", SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(buffer)), 0, 0)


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
    known = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    tcp = 3 if abi >= 4 and not sandbox["network"] else 0
    signals = 2 if abi >= 6 else 0
    ruleset = _call("syscall", CREATE_RULESET, struct.pack("QQQ", known, tcp, signals), 24, 0)

    def allow(fd: int, rights: int) -> None:
        if rights & known:
            _call("syscall", ADD_RULE, ruleset, 1, struct.pack("=Qi", rights & known, fd), 0)

    for fd, rights in grants:
        allow(fd, rights)
    for kind, rights in (("read", READ), ("write", WRITE), ("listable", LIST), ("execute", EXECUTE | READ_FILE)):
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
    header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    _call("capget", header, sets)
    _, low, _, _, high, _ = struct.unpack("6I", sets.raw)
    low, high = low & KEPT_CAPABILITIES, high & KEPT_CAPABILITIES >> 32
    _call("capset", header, struct.pack("6I", low, low, low, high, high, high))


@cache
def seccomp_program(network: bool, unix_sockets: bool, writes: bool) -> bytes:
    if not LINUX or os.uname().machine not in MACHINES or sys.maxsize < 1 << 32:
        return b""
    machine = MACHINES.index(os.uname().machine)
    load, equal, at_least, allow, deny = 0x20, 0x15, 0x35, (6, 0, 0, 0x7FFF0000), (6, 0, 0, 0x50001)  # deny: EPERM
    calls = [call for group in FORBIDDEN.values() for call in group[machine]]
    calls += () if writes else TIMESTAMPS[machine]
    families = [16] + [2, 10] * network + [1] * unix_sockets  # netlink, which ss needs; IPv4, IPv6; unix
    code = [(load, 0, 0, 4), (equal, 1, 0, (0xC000003E, 0xC00000B7)[machine]), deny]  # no 32-bit calls
    code += [(load, 0, 0, 0), (at_least, 0, 1, 1 << 30), deny]  # nor x32 ones
    code += [step for call in calls for step in ((equal, 0, 1, call), deny)]
    code += [(equal, 2, 0, SOCKETS[machine][0]), (equal, 1, 0, SOCKETS[machine][1]), allow, (load, 0, 0, 16)]
    code += [step for family in families for step in ((equal, 0, 1, family), allow)]
    return b"".join(struct.pack("HBBI", *step) for step in [*code, deny])
