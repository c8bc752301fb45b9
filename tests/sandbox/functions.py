"""What the launcher's tests call in a child."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time

from bot.sandbox import note


def echo(value):
    return value


def fail(message):
    raise ValueError(message)


def allocate(mb):
    return len(bytearray(mb << 20))


def text(mb):
    return "x" * (mb << 20)


def hang():
    helper = os.fork()
    if helper:
        note([os.getpid(), helper])
    signal.pause()


def surroundings():
    return {"environment": dict(os.environ), "modules": list(sys.modules), "launcher": os.getppid(), "uid": os.getuid()}


def attempt(what, target):
    """Whether the kernel let it happen."""
    try:
        ATTEMPTS[what](target)
    except OSError:
        return False
    return True


def _read(path):
    with open(path, "rb") as file:
        file.read(1)


def _connect(family, kind, address):
    with socket.socket(family, kind) as client:
        client.connect(address)


def _size_the_kernels_log(_):
    if ctypes.CDLL(None).klogctl(10, None, 0) < 0:
        raise PermissionError


ATTEMPTS = {
    "read": _read,
    "list": os.listdir,
    "write": lambda path: os.write(os.open(path, os.O_WRONLY | os.O_CREAT), b"x"),
    "truncate": lambda path: os.truncate(path, 0),
    "remove": os.remove,
    "chmod": lambda path: os.chmod(path, 0o777),
    "touch": os.utime,
    "execute": lambda path: subprocess.run([path], check=True),
    "signal": lambda pid: os.kill(pid, 0),
    "leave its group": lambda _: os.setpgid(0, 0),
    "kernel log": _size_the_kernels_log,
    "tcp": lambda port: _connect(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", port)),
    "udp": lambda port: _connect(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", port)),
    "unix": lambda path: _connect(socket.AF_UNIX, socket.SOCK_STREAM, path),
}


def privileges():
    with open("/proc/self/status") as file:
        status = dict(line.split(":", 1) for line in file)
    dumpable = ctypes.CDLL(None).prctl(3, 0, 0, 0, 0)
    return [int(status["CapEff"], 16), int(status["NoNewPrivs"]), dumpable]


def time_after_note():
    note(os.getpid())
    return time.time()
