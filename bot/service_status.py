"""The line that `systemctl status` shows. `pocketops service install` waits for it."""

import contextlib
import os
import socket


def tell_systemd(status: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # an abstract socket
        address = "\0" + address[1:]
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(f"STATUS={status}".encode(), socket.MSG_DONTWAIT, address)
