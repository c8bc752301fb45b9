"""A seccomp filter for the system calls that Landlock does not cover, or not on every kernel."""

import os
import socket
import struct
import sys
from functools import cache

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # as in linux/audit.h

# name:x86_64:aarch64, from the kernel's unistd.h. A dash means that the architecture has no such call.
SOCKETS = "socket:41:198 socketpair:53:199"
SIGNALS = "kill:62:129 tgkill:234:131"  # allowed only to itself: that is how gawk ends on a closed pipe
TIMESTAMPS = "utime:132:- utimes:235:- futimesat:261:- utimensat:280:88"
FORBIDDEN = """
    chmod:90:- fchmod:91:52 fchmodat:268:53 fchmodat2:452:452 chown:92:- fchown:93:55 lchown:94:- fchownat:260:54
    setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7 setxattrat:463:463 file_setattr:469:469
    removexattr:197:14 lremovexattr:198:15 fremovexattr:199:16 removexattrat:466:466
    truncate:76:45 open_by_handle_at:304:265 io_uring_setup:425:425
    tkill:200:130 rt_sigqueueinfo:129:138 rt_tgsigqueueinfo:297:240 pidfd_send_signal:424:424
    ptrace:101:117 process_vm_readv:310:270 process_vm_writev:311:271
    syslog:103:116 add_key:248:217 request_key:249:218 keyctl:250:219
    shmget:29:194 shmat:30:196 shmctl:31:195 msgget:68:186 msgsnd:69:189 msgrcv:70:188 msgctl:71:187
    semget:64:190 semop:65:193 semctl:66:191 semtimedop:220:192
    setpgid:109:154 setsid:112:157
"""  # the last two keep a child in the group that is killed

# Classic BPF. An instruction is: operation, how many to skip if true, how many if false, operand.
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
CALL, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
ALLOW, DENY = (RETURN, 0, 0, 0x7FFF0000), (RETURN, 0, 0, 0x50001)  # SECCOMP_RET_ALLOW; SECCOMP_RET_ERRNO with EPERM
X32_CALLS = 0x40000000


@cache
def numbers(calls: str, machine: str) -> dict[str, int]:
    column = 1 + list(ARCHITECTURES).index(machine)
    rows = [call.split(":") for call in calls.split()]
    return {row[0]: int(row[column]) for row in rows if row[column] != "-"}


def program(*, network: bool = False, unix_sockets: bool = False, writes: bool = False) -> bytes:
    """For the calling process. Empty on a system whose numbers are not listed here."""
    machine = os.uname().machine
    if sys.platform != "linux" or machine not in ARCHITECTURES or sys.maxsize < 1 << 32:
        return b""
    forbidden = numbers(FORBIDDEN if writes else FORBIDDEN + TIMESTAMPS, machine)
    sockets = numbers(SOCKETS, machine)
    families = [socket.AF_NETLINK]  # which ss needs
    if network:
        families += [socket.AF_INET, socket.AF_INET6]
    if unix_sockets:
        families.append(socket.AF_UNIX)

    code = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, ARCHITECTURES[machine]), DENY]  # 32-bit calls differ
    code += [(LOAD, 0, 0, CALL), (IF_AT_LEAST, 0, 1, X32_CALLS), DENY]
    for call in forbidden.values():
        code += [(IF_EQUAL, 0, 1, call), DENY]
    for call in numbers(SIGNALS, machine).values():
        code += [(IF_EQUAL, 0, 4, call), (LOAD, 0, 0, FIRST_ARGUMENT), (IF_EQUAL, 0, 1, os.getpid()), ALLOW, DENY]
    code += [(IF_EQUAL, 2, 0, sockets["socket"]), (IF_EQUAL, 1, 0, sockets["socketpair"]), ALLOW]
    code.append((LOAD, 0, 0, FIRST_ARGUMENT))
    for family in families:
        code += [(IF_EQUAL, 0, 1, family), ALLOW]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*code, DENY])
