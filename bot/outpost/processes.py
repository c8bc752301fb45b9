"""Facts that a confined program cannot learn, because it may not look at other processes' open files."""

import contextlib
import glob
import os
import re
import socket
import stat
from collections.abc import Iterable, Iterator

_ADDRESSES = re.compile(r"\s\[?(\S+?)\]?(?:%[^\s\]]+)?\]?:(\d+)\s+\S+:(\d+|\*)(?!\S)")


def in_container() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))


def socket_owners(lines: Iterable[str], notes: list[str]) -> Iterator[str]:
    """Fills in the process column of ss -p and netstat -p."""
    import psutil

    owners: dict[tuple[str, int, int], dict[str, str]] = {}
    with contextlib.suppress(psutil.Error):
        for each in psutil.net_connections():
            with contextlib.suppress(psutil.Error):
                if each.pid and each.laddr:
                    protocols = owners.setdefault((*each.laddr, each.raddr.port if each.raddr else 0), {})
                    owner = f'users:(("{psutil.Process(each.pid).name()}",pid={each.pid},fd={each.fd}))'
                    protocols["tcp" if each.type == socket.SOCK_STREAM else "udp"] = owner
    for line in lines:
        if (match := _ADDRESSES.search(line)) and "users:" not in line:
            found = owners.get(
                ("::" if match[1] == "*" else match[1], int(match[2]), int(match[3].strip("*") or 0)), {}
            )
            udp = line.startswith(("udp", "UNCONN")) or (line.startswith("ESTAB") and "tcp" not in found)
            if name := found.get("udp" if udp else "tcp"):
                line = f"{line.rstrip().removesuffix(' -')} {name}\n"
            elif "LISTEN" in line:
                notes.append("Some sockets belong to processes hidden from this user; ss -e shows their uid and unit.")
        yield line


def deleted_files(_: Iterable[str], notes: list[str]) -> Iterator[str]:
    """Stands in for lsof +L1: files that are deleted but still take up space."""
    yield "COMMAND PID FD SIZE NAME\n"
    for process in glob.glob("/proc/[0-9]*"):
        if not os.access(f"{process}/fd", os.R_OK) and os.path.exists(process):
            notes.append("lsof left out processes that are hidden from this user.")
        for link in glob.glob(f"{process}/fd/*"):
            with contextlib.suppress(OSError):
                name = os.readlink(link)
                deleted = name.endswith(" (deleted)") and not name.startswith("/memfd:")
                if deleted and stat.S_ISREG((found := os.stat(link)).st_mode):
                    with open(f"{process}/comm", errors="replace") as file:
                        command = file.read().strip()
                    yield f"{command} {os.path.basename(process)} {os.path.basename(link)} {found.st_size} {name}\n"
