"""Facts that a confined program cannot learn, because it may not look at other processes' open files."""

import contextlib
import glob
import os
import re
import socket
import stat
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_ADDRESSES = re.compile(r"\s\[?(\S+?)\]?(?:%[^\s\]]+)?\]?:(\d+)\s+\S+:(\d+|\*)(?!\S)")


class OpenFile(NamedTuple):
    command: str
    pid: str
    fd: str
    target: str


def in_container() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))


def socket_owners(lines: Iterable[str], notes: list[str]) -> Iterator[str]:
    """Fills in the process column of ss -p and netstat -p."""
    owners = {each.target: each for each in _open_files([])}
    sockets = {key: owners[target] for key, target in _sockets() if target in owners}
    for line in lines:
        if (match := _ADDRESSES.search(line)) and "users:" not in line:
            address = ("::" if match[1] == "*" else match[1], int(match[2]), int(match[3].strip("*") or 0))
            udp = line.startswith(("udp", "UNCONN")) or (line.startswith("ESTAB") and ("tcp", *address) not in sockets)
            if owner := sockets.get(("udp" if udp else "tcp", *address)):
                line = f'{line.rstrip().removesuffix(" -")} users:(("{owner.command}",pid={owner.pid},fd={owner.fd}))\n'
            elif "LISTEN" in line:
                notes.append("Some sockets belong to processes hidden from this user; ss -e shows their uid and unit.")
        yield line


def deleted_files(_: Iterable[str], notes: list[str]) -> Iterator[str]:
    """Stands in for lsof +L1: files that are deleted but still take up space."""
    yield "COMMAND PID FD SIZE NAME\n"
    for each in _open_files(notes):
        if each.target.endswith(" (deleted)") and not each.target.startswith("/memfd:"):
            with contextlib.suppress(OSError):
                if stat.S_ISREG((found := os.stat(f"/proc/{each.pid}/fd/{each.fd}")).st_mode):
                    yield f"{each.command} {each.pid} {each.fd} {found.st_size} {each.target}\n"


def _open_files(notes: list[str]) -> Iterator[OpenFile]:
    for process in glob.glob("/proc/[0-9]*"):
        try:
            with open(f"{process}/comm", errors="replace") as file:
                command = file.read().strip()
            for fd in os.listdir(f"{process}/fd"):
                with contextlib.suppress(FileNotFoundError):
                    yield OpenFile(command, os.path.basename(process), fd, os.readlink(f"{process}/fd/{fd}"))
        except PermissionError:
            notes.append("lsof left out processes that are hidden from this user.")
        except OSError:  # it has ended
            continue


def _sockets() -> Iterator[tuple[tuple[str, str, int, int], str]]:
    """The protocol, local address, local port and remote port of each, and what a descriptor of it links to."""
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as file:
            for row in map(str.split, file.readlines()[1:]):
                yield (table[:3], *_address(row[1]), _address(row[2])[1]), f"socket:[{row[9]}]"


def _address(text: str) -> tuple[str, int]:
    """The kernel prints an address as 32-bit words, in the machine's own byte order."""
    words, port = text.split(":")
    packed = b"".join(struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", words))
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed), int(port, 16)
