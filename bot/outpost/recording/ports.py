"""The TCP ports that are listened on."""

import contextlib

from bot.outpost.recording.access import read_text
from bot.outpost.recording.processes import account_name

MAX_PORTS = 100
LISTENING = "0A"


def listening() -> dict[int, str] | None:
    """The account that listens, by port. Those that the kernel hands out at random come and go, and are left out."""
    passing = [int(port) for port in read_text("/proc/sys/net/ipv4/ip_local_port_range").split()]
    if not passing:
        return None
    lowest_passing = max(passing[0], 32768)  # a tuned range may take in the well-known ports too
    ports = {}
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as file:
            next(file, "")
            for row in file:
                _, local, _, state, _, _, _, uid, *_ = row.split()
                if state != LISTENING:  # these come first, before what may be a million connections
                    break
                port = int(local.rpartition(":")[2], 16)
                if not lowest_passing <= port <= passing[1]:
                    ports[port] = account_name(int(uid))
    return dict(sorted(ports.items())[:MAX_PORTS])
