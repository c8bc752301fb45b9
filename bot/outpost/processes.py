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
STATES = {"01": "ESTABLISHED", "02": "SYN_SENT", "03": "SYN_RECV", "07": "UNCONN", "08": "CLOSE_WAIT", "0A": "LISTEN"}


class Socket(NamedTuple):
    protocol: str
    local: tuple[str, int]
    remote: tuple[str, int]
    state: str
    target: str  # what a descriptor of it links to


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
    sockets = {(s.protocol, *s.local, s.remote[1]): owners[s.target] for s in _sockets() if s.target in owners}
    for line in lines:
        if (match := _ADDRESSES.search(line)) and "users:" not in line:
            address = ("::" if match[1] == "*" else match[1], int(match[2]), int(match[3].strip("*") or 0))
            udp = line.startswith(("udp", "UNCONN")) or (line.startswith("ESTAB") and ("tcp", *address) not in sockets)
            if owner := sockets.get(("udp" if udp else "tcp", *address)):
                line = f'{line.rstrip().removesuffix(" -")} users:(("{owner.command}",pid={owner.pid},fd={owner.fd}))\n'
            elif "LISTEN" in line:
                notes.append("Some sockets belong to processes hidden from this user; ss -e shows their uid and unit.")
        yield line


def lsof(options: dict[str, str | None], _: Iterable[str], notes: list[str]) -> Iterator[str]:
    """Stands in for lsof -i, and for lsof +L1: files that are deleted but still take up space."""
    rows = _connections(options, notes) if "-i" in options else _deleted_files(notes)
    yield from dict.fromkeys(f"{row.split()[1]}\n" for row in list(rows)[1:]) if "-t" in options else rows


def _connections(options: dict[str, str | None], notes: list[str]) -> Iterator[str]:
    protocol, _, port = (options["-i"] or "").lower().partition(":")
    state, sockets = (options.get("-s") or "").upper().partition(":")[2], {each.target: each for each in _sockets()}
    yield "COMMAND PID FD PROTOCOL NAME\n"
    for each in _open_files(notes):
        found = sockets.get(each.target)
        if found and protocol in ("", found.protocol) and state in ("", found.state):
            ends = [end for end in (found.local, found.remote) if end[1]]
            if not port or int(port) in (number for _, number in ends):
                name = "->".join(f"[{host}]:{number}" if ":" in host else f"{host}:{number}" for host, number in ends)
                yield f"{each.command} {each.pid} {each.fd} {found.protocol.upper()} {name} ({found.state})\n"


def _deleted_files(notes: list[str]) -> Iterator[str]:
    """Largest first, since empty temporary files can outnumber what the output has room for."""
    rows = []
    for each in _open_files(notes):
        if each.target.endswith(" (deleted)") and not each.target.startswith("/memfd:"):
            with contextlib.suppress(OSError):
                if stat.S_ISREG((found := os.stat(f"/proc/{each.pid}/fd/{each.fd}")).st_mode):
                    rows.append((found.st_size, f"{each.command} {each.pid} {each.fd} {found.st_size} {each.target}\n"))
    yield "COMMAND PID FD SIZE NAME\n"
    yield from (row for _, row in sorted(rows, reverse=True))


def _open_files(notes: list[str]) -> Iterator[OpenFile]:
    for process in glob.glob("/proc/[0-9]*"):
        try:
            with open(f"{process}/comm", errors="replace") as file:
                command = "_".join(file.read().split()) or "?"
            for fd in os.listdir(f"{process}/fd"):
                with contextlib.suppress(FileNotFoundError):
                    yield OpenFile(command, os.path.basename(process), fd, os.readlink(f"{process}/fd/{fd}"))
        except PermissionError:
            notes.append("lsof left out processes that are hidden from this user.")
        except OSError:  # it has ended
            continue


def _sockets() -> Iterator[Socket]:
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as file:
            for row in map(str.split, file.readlines()[1:]):
                state = STATES.get(row[3], "CLOSING")
                yield Socket(table[:3], _address(row[1]), _address(row[2]), state, f"socket:[{row[9]}]")


def _address(text: str) -> tuple[str, int]:
    """The kernel prints an address as 32-bit words, in the machine's own byte order."""
    words, port = text.split(":")
    packed = b"".join(struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", words))
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed), int(port, 16)
