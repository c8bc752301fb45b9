"""The launcher process: forks a child for each order. It has one thread, and never reads what a child is told.

An order is a little JSON and some descriptors: a lifeline, the child's channel, and perhaps its three streams.
How the child ended goes back on the lifeline. When the bot's end of the lifeline closes, the child is killed.
"""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import time
from typing import NoReturn

from bot.sandbox import CHANNEL, child, confine, kernel, priority, send

ORDER_BYTES = 1024
MAX_DESCRIPTORS = 5
OVER_THE_SHARED_LIMIT = b"memory"  # on a lifeline, in place of an exit status
MEMORY_CHECK_MS = 25


class ForkServer:
    def __init__(self, shared_mb: int) -> None:
        self._shared_mb = shared_mb
        self._control = socket.socket(fileno=os.dup(0))  # takes the number CHANNEL, which a child then reuses
        os.dup2(1, 0)  # /dev/null
        self._pid = os.getpid()
        self._rules = child.StandingRules()
        self._lifelines: dict[int, int] = {}  # by process id
        self._sharing: set[int] = set()  # the children that share one limit on memory
        self._next_memory_check = 0.0

        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._poll = select.poll()
        self._poll.register(self._woken, select.POLLIN)
        self._poll.register(self._control, select.POLLIN)

    def serve(self) -> None:
        """Until the bot goes."""
        while True:
            timeout = MEMORY_CHECK_MS if self._sharing else None
            ready = {fd for fd, _ in self._poll.poll(timeout)}
            for pid, lifeline in list(self._lifelines.items()):
                if lifeline in ready:
                    self._end(pid)
            if self._woken in ready:
                self._reap()
            self._keep_memory_limit()
            if self._control.fileno() in ready and not self._accept():
                break
        for pid in list(self._lifelines):
            self._end(pid)

    def _reap(self) -> None:
        os.read(self._woken, 4096)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    return
                self._end(pid, b"%d" % os.waitstatus_to_exitcode(status))

    def _keep_memory_limit(self) -> None:
        """By looking, since an ordinary account cannot make a control group."""
        now = time.monotonic()
        if now < self._next_memory_check:
            return
        self._next_memory_check = now + MEMORY_CHECK_MS / 1000
        for pid in priority.over_the_limit(self._sharing, self._shared_mb):
            self._end(pid, OVER_THE_SHARED_LIMIT)

    def _end(self, pid: int, report: bytes = b"") -> None:
        """Leaves nothing of a child's process group."""
        lifeline = self._lifelines.pop(pid, None)
        if lifeline is None:
            return
        self._sharing.discard(pid)
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        if report:
            with contextlib.suppress(OSError):
                os.write(lifeline, report)
        self._poll.unregister(lifeline)
        os.close(lifeline)

    def _accept(self) -> bool:
        """False when the bot has closed its end."""
        message, fds, _, _ = socket.recv_fds(self._control, ORDER_BYTES, MAX_DESCRIPTORS)
        if not message:
            return False
        order = json.loads(message)
        _preload(order["preload"])
        lifeline, channel, *streams = fds
        pid = os.fork()
        if pid == 0:
            self._become_child(lifeline, channel, streams)
        with contextlib.suppress(OSError):  # both sides set the group, so that it exists whichever runs first
            os.setpgid(pid, pid)
        self._lifelines[pid] = lifeline
        if order["gives_way"]:
            self._sharing.add(pid)
        self._poll.register(lifeline, select.POLLIN)
        for fd in (channel, *streams):
            os.close(fd)
        return True

    def _become_child(self, lifeline: int, channel: int, streams: list[int]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.set_wakeup_fd(-1)
            for fd in (lifeline, self._woken, self._wake, self._control.fileno(), *self._lifelines.values()):
                os.close(fd)
            for number, fd in enumerate(streams):
                os.dup2(fd, number)
                os.close(fd)
            os.dup2(channel, CHANNEL, inheritable=False)
            os.close(channel)
            child.answer(self._rules, self._pid)
        except BaseException as error:
            send("error", str(error) or type(error).__name__)
        finally:
            os._exit(0)


def _preload(modules: list[str]) -> None:
    for module in modules:
        if module not in sys.modules:
            with contextlib.suppress(ImportError):  # the child will meet it again, and report it
                importlib.import_module(module)
            gc.freeze()


def main(shared_mb: int) -> None:
    priority.be_killed_first()  # before its memory is hidden, which closes its /proc files to an ordinary user
    kernel.hide_memory()
    confine.prepare()
    server = ForkServer(shared_mb)
    gc.freeze()
    server.serve()
    os._exit(0)
