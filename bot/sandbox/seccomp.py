"""A seccomp filter for the system calls that Landlock does not cover, or not on every kernel."""

import ctypes
import os
import socket
import struct
import sys
from functools import cache
from typing import NamedTuple

from bot.sandbox import kernel

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # as in linux/audit.h

# name:x86_64:aarch64, from the kernel's unistd.h. A dash means that the architecture has no such call.
SOCKETS = "socket:41:198 socketpair:53:199"
SIGNALS = "kill:62:129 tgkill:234:131"  # allowed only to itself: that is how gawk ends on a closed pipe
KERNEL_LOG = "syslog:103:116"  # allowed only to read it, as BusyBox's dmesg does, and only with /dev/kmsg
TIMESTAMPS = "utime:132:- utimes:235:- futimesat:261:- utimensat:280:88"
FORBIDDEN = """
    chmod:90:- fchmod:91:52 fchmodat:268:53 fchmodat2:452:452 chown:92:- fchown:93:55 lchown:94:- fchownat:260:54
    setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7 setxattrat:463:463 file_setattr:469:469
    removexattr:197:14 lremovexattr:198:15 fremovexattr:199:16 removexattrat:466:466
    truncate:76:45 open_by_handle_at:304:265 io_uring_setup:425:425
    tkill:200:130 rt_sigqueueinfo:129:138 rt_tgsigqueueinfo:297:240 pidfd_send_signal:424:424
    ptrace:101:117 process_vm_readv:310:270 process_vm_writev:311:271
    add_key:248:217 request_key:249:218 keyctl:250:219
    shmget:29:194 shmat:30:196 shmctl:31:195 msgget:68:186 msgsnd:69:189 msgrcv:70:188 msgctl:71:187
    semget:64:190 semop:65:193 semctl:66:191 semtimedop:220:192
    setpgid:109:154 setsid:112:157
"""  # the last two keep a child in the group that is killed

SYSLOG_READ_ALL = 3
SYSLOG_SIZE_BUFFER = 10
SECCOMP_MODE_FILTER = 2
FIRST_X32_CALL = 0x40000000

# Operations of classic BPF
LOAD = 0x20
IF_EQUAL = 0x15
IF_AT_LEAST = 0x35
RETURN = 0x06


class Instruction(NamedTuple):
    operation: int
    operand: int
    skip_if_true: int = 0
    skip_if_false: int = 0


class _Filter(ctypes.Structure):
    """struct sock_fprog"""

    _fields_ = (("instructions", ctypes.c_ushort), ("code", ctypes.c_char_p))


# The operands are offsets in struct seccomp_data.
LOAD_CALL = Instruction(LOAD, 0)
LOAD_ARCHITECTURE = Instruction(LOAD, 4)
LOAD_FIRST_ARGUMENT = Instruction(LOAD, 16)
ALLOW = Instruction(RETURN, 0x7FFF0000)
DENY = Instruction(RETURN, 0x50001)  # SECCOMP_RET_ERRNO with EPERM


def available() -> bool:
    """False on a system whose numbers are not listed here."""
    return kernel.LINUX and os.uname().machine in ARCHITECTURES and sys.maxsize >= 1 << 32


def install(*, network: bool, unix_sockets: bool, writes: bool, kernel_log: bool) -> None:
    if not available():
        return
    code = for_any_process(network=network, unix_sockets=unix_sockets, writes=writes, kernel_log=kernel_log)
    code += _allowing_only(SIGNALS, [os.getpid()])
    code += _packed([ALLOW])
    program = _Filter(len(code) // 8, code)
    kernel.call("prctl", kernel.PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(program), 0, 0)


@cache
def for_any_process(*, network: bool, unix_sockets: bool, writes: bool, kernel_log: bool) -> bytes:
    """The start of a filter. It leaves the number of the call loaded."""
    families: list[int] = [socket.AF_NETLINK]  # which ss needs
    if network:
        families += [socket.AF_INET, socket.AF_INET6]
    if unix_sockets:
        families.append(socket.AF_UNIX)

    code = _forbidding(writes)
    code += _allowing_only(KERNEL_LOG, [SYSLOG_READ_ALL, SYSLOG_SIZE_BUFFER] if kernel_log else [])
    code += _allowing_only(SOCKETS, families)
    return code


@cache
def _forbidding(writes: bool) -> bytes:
    """Cached on its own, so that a child with other sockets or the kernel log finds it ready too."""
    architecture = ARCHITECTURES[os.uname().machine]
    # The calls of 32-bit programs have other numbers, so they are all denied.
    code = [LOAD_ARCHITECTURE, Instruction(IF_EQUAL, architecture, skip_if_true=1), DENY]
    code += [LOAD_CALL, Instruction(IF_AT_LEAST, FIRST_X32_CALL, skip_if_false=1), DENY]
    forbidden = _numbers(FORBIDDEN)
    if not writes:
        forbidden += _numbers(TIMESTAMPS)
    for number in forbidden:
        code += [Instruction(IF_EQUAL, number, skip_if_false=1), DENY]
    return _packed(code)


def _allowing_only(calls: str, first_arguments: list[int]) -> bytes:
    check = [LOAD_FIRST_ARGUMENT]
    for value in first_arguments:
        check += [Instruction(IF_EQUAL, value, skip_if_false=1), ALLOW]
    check.append(DENY)
    code = []
    for number in _numbers(calls):
        code += [Instruction(IF_EQUAL, number, skip_if_false=len(check)), *check]
    return _packed(code)


def _numbers(calls: str) -> list[int]:
    column = 1 + list(ARCHITECTURES).index(os.uname().machine)
    cells = [call.split(":")[column] for call in calls.split()]
    return [int(cell) for cell in cells if cell != "-"]


def _packed(code: list[Instruction]) -> bytes:
    return b"".join(
        struct.pack("HBBI", each.operation, each.skip_if_true, each.skip_if_false, each.operand) for each in code
    )
