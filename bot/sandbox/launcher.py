"""The bot's side of the launcher: call a function, or run a program, in a confined child."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.sandbox import kernel, landlock, priority
from bot.sandbox.deadline import within
from bot.sandbox.server import ORDER_BYTES, OVER_THE_SHARED_LIMIT
from bot.sandbox.slots import Slots

MAX_JOBS = 32
MAX_RESULT_MB = 16

# The package is registered without running its __init__, which would bring the whole bot into the launcher.
_BOOTSTRAP = """import sys
shared_mb, package, *paths = sys.argv[1:]
sys.path[:] = paths
sys.modules["bot"] = type(sys)("bot")
sys.modules["bot"].__path__ = [package]
from bot.sandbox.server import main
main(int(shared_mb))"""


@dataclass(frozen=True)
class Sandbox:
    """What a child may touch besides its libraries. Paths are absolute, and name files or folders that exist."""

    read: Sequence[str] = ()
    write: Sequence[str] = ()
    network: bool = False
    unix_sockets: bool = False
    memory_mb: int = 512
    listable: Sequence[str] = ()  # names, but no content
    execute: Sequence[str] = ()
    checked: Sequence[tuple[str, int, int]] = ()  # path, device, inode: readable only if it is still that file
    gives_way: bool = False  # it has a low priority, and shares one limit on memory with the others that do


class ChildError(Exception):
    """The child failed. The message is fit for the model."""


class ChildTimeout(ChildError):
    pass


class ChildCrowdedOut(ChildError):
    """It was the largest when the children that give way passed their shared limit on memory."""


class _NoResult(Exception):
    """The child closed its channel without a result: it died, or became a program."""


class _Child:
    """The bot's ends of one child's sockets. Closing them kills the child's process group."""

    def __init__(self, lifeline: socket.socket, channel: socket.socket, shared_mb: int) -> None:
        self._lifeline = lifeline
        self._channel = channel
        self._shared_mb = shared_mb
        lifeline.setblocking(False)
        channel.setblocking(False)

    async def tell(self, line: str) -> None:
        with contextlib.suppress(OSError):  # it has died, which listening will show
            await asyncio.get_running_loop().sock_sendall(self._channel, f"{line}\n".encode())

    async def result(self, on_note: Callable[[Any], None] | None = None) -> Any:
        pending = bytearray()
        while data := await _receive(self._channel):
            pending += data
            if len(pending) > MAX_RESULT_MB << 20:
                raise ChildError(f"the result is larger than {MAX_RESULT_MB} MB")
            if b"\n" not in data:
                continue
            *lines, pending = pending.split(b"\n")
            for kind, value in map(json.loads, lines):
                if kind == "result":
                    return value
                if kind == "error":
                    raise ChildError(value)
                if on_note:
                    on_note(value)
                await self.tell("")  # the note was heard
        raise _NoResult

    async def status(self) -> int:
        """The exit code, or minus the signal."""
        report = await _receive(self._lifeline)
        if report == OVER_THE_SHARED_LIMIT:
            raise ChildCrowdedOut(f"out of memory: the commands on this host share {self._shared_mb} MB")
        if not report:
            raise ChildError("the child process died")
        return int(report)


async def _receive(source: socket.socket) -> bytes:
    try:
        return await asyncio.get_running_loop().sock_recv(source, 1 << 16)
    except ConnectionError:
        return b""


class Launcher:
    def __init__(self, shared_mb: int | None = None) -> None:
        self.landlock = landlock.abi()
        self.slots = Slots(MAX_JOBS)  # held for one call, or for one line of programs
        self._shared_mb = shared_mb or priority.shared_limit_mb()

    async def __aenter__(self) -> "Launcher":
        kernel.hide_memory()
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._control.close()
        try:
            await asyncio.to_thread(self._process.wait, 2)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    async def call(
        self,
        function: str,
        arguments: Mapping[str, Any],
        *,
        sandbox: Sandbox,
        timeout: float,
        preload: Sequence[str] = (),
        on_note: Callable[[Any], None] | None = None,
        asker: str = "",
    ) -> Any:
        """Calls "package.module:function" with keyword arguments. A module in `preload` must start no thread."""
        async with self.slots.take(asker):
            work = self.invoke(function, arguments, sandbox=sandbox, timeout=timeout, preload=preload, on_note=on_note)
            try:
                return await within(timeout, work)
            except TimeoutError:
                raise ChildTimeout(f"stopped after {timeout:g} s") from None

    async def invoke(
        self,
        function: str,
        arguments: Mapping[str, Any],
        *,
        sandbox: Sandbox,
        timeout: float,
        preload: Sequence[str] = (),
        on_note: Callable[[Any], None] | None = None,
        streams: Sequence[int] = (),
    ) -> Any:
        """As `call`, but the caller holds a slot and keeps the deadline."""
        request = {"function": function, "arguments": dict(arguments), "sandbox": vars(sandbox), "timeout": timeout}
        with self._fork(sandbox, preload, streams) as child:
            await child.tell(json.dumps(request, default=os.fspath))
            with contextlib.suppress(_NoResult):
                return await child.result(on_note)
            status = await child.status()
        cause = signal.strsignal(-status) if status < 0 else f"exit code {status}"
        raise ChildError(f"the child process died ({cause}), perhaps out of memory (limit {sandbox.memory_mb} MB)")

    async def execute(
        self,
        program: str,
        argv: Sequence[str],
        *,
        streams: Sequence[int],
        folder: str,
        environment: Mapping[str, str],
        sandbox: Sandbox,
        timeout: float,
    ) -> int:
        """Gives the exit code, or minus the signal. The caller holds a slot and keeps the deadline."""
        request = {
            "program": program,
            "argv": argv,
            "folder": folder,
            "environment": environment,
            "sandbox": vars(sandbox),
            "timeout": timeout,
        }
        with self._fork(sandbox, (), streams) as child:
            await child.tell(json.dumps(request, default=os.fspath))
            with contextlib.suppress(_NoResult):
                await child.result()  # raises if the program could not be started
            return await child.status()

    @contextlib.contextmanager
    def _fork(self, sandbox: Sandbox, preload: Sequence[str], streams: Sequence[int]) -> Iterator[_Child]:
        order = json.dumps({"preload": list(preload), "gives_way": sandbox.gives_way}).encode()
        if len(order) > ORDER_BYTES:
            raise ValueError("too many modules to preload")
        lifeline, far_lifeline = socket.socketpair()
        channel, far_channel = socket.socketpair()
        with lifeline, channel:
            with far_lifeline, far_channel:
                self._send(order.ljust(ORDER_BYTES), [far_lifeline.fileno(), far_channel.fileno(), *streams])
            yield _Child(lifeline, channel, self._shared_mb)

    def _send(self, order: bytes, fds: Sequence[int]) -> None:
        try:
            socket.send_fds(self._control, [order], fds)
        except ConnectionError:  # the launcher has died, so another takes its place
            self._control.close()
            self._process.kill()
            self._process.wait()
            self._start()
            socket.send_fds(self._control, [order], fds)

    def _start(self) -> None:
        environment = {name: os.environ[name] for name in ("TZ", "LD_LIBRARY_PATH") if name in os.environ}
        environment |= {"LANG": "C.UTF-8", "HOME": "/nonexistent", "OPENBLAS_NUM_THREADS": "1"}
        package = str(Path(__file__).absolute().parents[1])
        paths = [path for path in sys.path if os.path.isabs(path)]
        self._control, far = socket.socketpair()
        with far:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP, str(self._shared_mb), package, *paths],
                stdin=far.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
