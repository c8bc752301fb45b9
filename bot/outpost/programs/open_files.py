"""Other processes' open files and sockets. A confined program may not look at them, so the outpost does."""

import contextlib
import os
import re
import socket
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

STATES = {"01": "ESTABLISHED", "02": "SYN_SENT", "03": "SYN_RECV", "07": "UNCONN", "08": "CLOSE_WAIT", "0A": "LISTEN"}
HIDDEN = "Processes that are hidden from this user were left out."


class SocketEnd(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"


class OpenSocket(NamedTuple):
    protocol: str
    local: SocketEnd
    remote: SocketEnd
    state: str


class OpenFile(NamedTuple):
    command: str
    pid: str
    fd: str  # a number, cwd or exe
    target: str


def open_files(notes: list[str], pids: Sequence[str] = ()) -> Iterator[OpenFile]:
    """Of these processes, or of all. Only links are read, so a hung mount does not hold it up."""
    for pid in pids or sorted(filter(str.isdigit, os.listdir("/proc")), key=int):
        try:
            yield from _files_of(pid)
        except PermissionError:
            notes.append(HIDDEN)
        except OSError:
            if pids:
                notes.append(f"There is no process {pid}.")


def _files_of(pid: str) -> Iterator[OpenFile]:
    command = command_of(pid)
    links = {"cwd": "cwd", "exe": "exe"}
    for fd in sorted(os.listdir(f"/proc/{pid}/fd"), key=int):
        links[fd] = f"fd/{fd}"
    for fd, link in links.items():
        with contextlib.suppress(FileNotFoundError):
            yield OpenFile(command, pid, fd, os.readlink(f"/proc/{pid}/{link}"))


def command_of(pid: str) -> str:
    """As one word. Raises OSError if the process has ended."""
    with open(f"/proc/{pid}/comm", errors="replace") as file:
        return "_".join(file.read().split()) or "?"


def open_sockets() -> dict[str, OpenSocket]:
    """By what a descriptor of each links to."""
    sockets = {}
    for table in ("tcp", "tcp6", "udp", "udp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as file:
            next(file, "")  # the headings
            for row in file:
                _, local, remote, state, _, _, _, _, _, inode, *_ = row.split()
                found = OpenSocket(table[:3], _end(local), _end(remote), STATES.get(state, "CLOSING"))
                sockets[f"socket:[{inode}]"] = found
    return sockets


def _end(text: str) -> SocketEnd:
    """The kernel prints an address as 32-bit words, in the machine's own byte order."""
    words, port = text.split(":")
    packed = b"".join(struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", words))
    family = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
    return SocketEnd(socket.inet_ntop(family, packed), int(port, 16))
