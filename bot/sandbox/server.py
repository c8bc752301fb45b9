"""The launcher process: forks a child for each request. It has one thread, and never reads what a child is told.

A request is a list of modules to preload and some descriptors: a lifeline, the child's channel and, for a program,
its three streams. The exit status goes back on the lifeline, and when the bot's end of it closes, the child is killed.
"""

import contextlib
import gc
import glob
import importlib
import json
import os
import select
import signal
import socket
import sys
from typing import Any, NoReturn

from bot.sandbox import CHANNEL, confine, seccomp, send
from bot.sandbox.confine import EXECUTE, READ, READ_FILE, WRITE_FILE, opened

REQUEST_BYTES = 512
SYSTEM = "/usr/lib /usr/lib64 /lib /lib64 /etc/ld.so.cache /etc/localtime /usr/share/zoneinfo /dev/urandom"
MACHINE = "/proc/self /proc/cpuinfo /proc/meminfo /proc/stat /sys/devices/system/cpu /sys/fs/cgroup"
NETWORK = (
    "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf /etc/services /etc/passwd "
    "/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/tls/openssl.cnf "
    "/etc/pki/ca-trust /etc/crypto-policies /usr/share/crypto-policies /usr/share/ca-certificates "
    "/usr/local/share/ca-certificates"
)


class Server:
    def __init__(self) -> None:
        self.control = socket.socket(fileno=os.dup(0))
        os.dup2(1, 0)  # /dev/null
        self.lifelines: dict[int, int] = {}  # by process id
        self.poll = select.poll()
        self.pid = os.getpid()
        python = [os.path.dirname(os.__file__), f"{sys.base_prefix}/lib", *sys.modules["bot"].__path__]
        python += [path for path in sys.path if path.endswith(("-packages", "lib-dynload"))]
        system = [*opened({os.path.realpath(path) for path in SYSTEM.split()}, READ)]
        system += opened(["/dev/null"], READ_FILE | WRITE_FILE)
        self.for_functions = [*system, *opened(python, READ)]
        self.for_programs = [*system, *opened({os.path.realpath(p) for p in glob.glob("/lib*/ld-*.so*")}, EXECUTE)]

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self.own = [woken, wake, self.control.fileno()]
        self.poll.register(woken, select.POLLIN)
        self.poll.register(self.control, select.POLLIN)
        while True:
            ready = {fd for fd, _ in self.poll.poll()}
            for pid in [pid for pid, lifeline in self.lifelines.items() if lifeline in ready]:
                self.end(pid)
            if woken in ready:
                os.read(woken, 4096)
                with contextlib.suppress(ChildProcessError):
                    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                        self.end(*ended)
            if self.control.fileno() in ready and not self.accept():
                break
        for pid in list(self.lifelines):
            self.end(pid)

    def end(self, pid: int, status: int | None = None) -> None:
        """Kills a child, or reports the status of one that has ended; either way, nothing of its group is left."""
        if (lifeline := self.lifelines.pop(pid, None)) is None:
            return
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        if status is not None:
            with contextlib.suppress(OSError):
                os.write(lifeline, b"%d" % os.waitstatus_to_exitcode(status))
        self.poll.unregister(lifeline)
        os.close(lifeline)

    def accept(self) -> bool:
        request, fds, _, _ = socket.recv_fds(self.control, REQUEST_BYTES, 5)
        if not request:
            return False
        for module in request.decode().split():
            if module not in sys.modules:
                with contextlib.suppress(ImportError):  # the child will meet it again, and report it
                    importlib.import_module(module)
                gc.freeze()
        lifeline, *passed = fds
        pid = os.fork()
        if pid == 0:
            self.child(lifeline, *passed)
        with contextlib.suppress(OSError):  # both sides set the group, so that it exists whichever runs first
            os.setpgid(pid, pid)
        self.lifelines[pid] = lifeline
        self.poll.register(lifeline, select.POLLIN)
        for fd in passed:
            os.close(fd)
        return True

    def child(self, lifeline: int, channel: int, *streams: int) -> NoReturn:
        request: dict[str, Any] = {}
        try:
            os.setpgid(0, 0)
            confine.prctl(confine.PR_SET_PDEATHSIG, signal.SIGKILL)
            signal.set_wakeup_fd(-1)
            for fd in (lifeline, *self.own, *self.lifelines.values()):
                os.close(fd)
            for target, fd in [*enumerate(streams), (CHANNEL, channel)]:  # CHANNEL was the control socket
                os.dup2(fd, target, inheritable=target != CHANNEL)
                os.close(fd)
            with open(CHANNEL, "rb", closefd=False) as lines:
                request = json.loads(lines.readline())
            if os.getppid() == self.pid:
                send("result", self.execute(request) if streams else self.call(request))
        except MemoryError:
            send("error", f"out of memory (limit {request['sandbox']['memory_mb']} MB)")
        except BaseException as error:
            send("error", str(error) or type(error).__name__)
        finally:
            os._exit(0)

    def execute(self, request: dict[str, Any]) -> NoReturn:
        os.chdir(request["folder"])
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program would inherit that
        confine.confine(request["sandbox"], self.for_programs, request["timeout"])
        os.execve(request["program"], request["argv"], request["environment"])

    def call(self, request: dict[str, Any]) -> Any:
        paths = MACHINE.split() + (NETWORK.split() if request["sandbox"]["network"] else [])
        confine.confine(request["sandbox"], [*self.for_functions, *opened(paths, READ)], request["timeout"])
        module, _, name = request["function"].partition(":")
        return getattr(importlib.import_module(module), name)(**request["arguments"])


def main() -> None:
    confine.prctl(confine.PR_SET_DUMPABLE, 0)
    confine.landlock_abi()  # what these look up is cached here, for every child to come
    seccomp.program()
    server = Server()
    gc.freeze()
    server.serve()
    os._exit(0)
