"""The bot's side of the launcher: call a function, or run a program, in a confined child."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from bot.sandbox import confine
from bot.sandbox.server import REQUEST_BYTES
from bot.sandbox.slots import Slots

Value = TypeVar("Value")

MAX_JOBS = 32
MAX_RESULT_MB = 16

# The package is registered without running its __init__, which would bring the whole bot into the launcher.
_BOOTSTRAP = """import sys
sys.modules["bot"] = bot = type(sys)("bot")
bot.__path__, sys.path[:] = sys.argv[1:2], sys.argv[2:]
from bot.sandbox.server import main
main()"""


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


class ChildError(Exception):
    """The child failed. The message is fit for the model."""


class ChildTimeout(ChildError):
    pass


class Child:
    """Closing it kills the child's process group."""

    def __init__(self, lifeline: socket.socket, channel: socket.socket) -> None:
        self._lifeline, self._channel = lifeline, channel
        lifeline.setblocking(False)
        channel.setblocking(False)

    def close(self) -> None:
        self._lifeline.close()
        self._channel.close()

    async def tell(self, line: str) -> None:
        with contextlib.suppress(OSError):  # it has died, which listening will show
            await asyncio.get_running_loop().sock_sendall(self._channel, f"{line}\n".encode())

    async def listen(self, on_note: Callable[[Any], None] | None = None) -> tuple[bool, Any]:
        """Whether a result came, and the result."""
        pending = bytearray()
        while data := await _receive(self._channel):
            pending += data
            if len(pending) > MAX_RESULT_MB << 20:
                raise ChildError(f"the result is larger than {MAX_RESULT_MB} MB")
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                for kind, value in map(json.loads, lines):
                    if kind == "result":
                        return True, value
                    if kind == "error":
                        raise ChildError(value)
                    if on_note:
                        on_note(value)
                    await self.tell("")  # heard
        return False, None

    async def wait(self) -> int:
        """The exit code, or minus the signal. Raises if a program could not be started."""
        await self.listen()
        if status := await _receive(self._lifeline):
            return int(status)
        raise ChildError("the child process died")


async def _receive(source: socket.socket) -> bytes:
    try:
        return await asyncio.get_running_loop().sock_recv(source, 1 << 16)
    except ConnectionError:
        return b""


async def within(seconds: float, work: Awaitable[Value]) -> Value:
    """As asyncio.timeout, which Python 3.10 lacks. Its wait_for raises another error, and can lose a cancellation."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        if not task.done():
            raise TimeoutError
        return task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])


class Launcher:
    def __init__(self) -> None:
        self.landlock = confine.landlock_abi()
        self.slots = Slots(MAX_JOBS)  # held for one call, or for one line of programs

    async def __aenter__(self) -> "Launcher":
        confine.prctl(
            confine.PR_SET_DUMPABLE, 0
        )  # hides the bot's memory and environment from its user's other processes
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
        request = {"function": function, "arguments": dict(arguments), "sandbox": vars(sandbox), "timeout": timeout}

        async def converse() -> Any:
            async with self._child(request, preload, ()) as child:
                answered, result = await child.listen(on_note)
                if answered:
                    return result
                status = await child.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit code {status}"
            raise ChildError(f"the child process died ({cause}), perhaps out of memory (limit {sandbox.memory_mb} MB)")

        try:
            async with self.slots.take(asker):
                return await within(timeout, converse())
        except TimeoutError:
            raise ChildTimeout(f"stopped after {timeout:g} s") from None

    def execute(
        self,
        program: str,
        argv: Sequence[str],
        *,
        streams: Sequence[int],
        folder: str,
        environment: Mapping[str, str],
        sandbox: Sandbox,
        timeout: float,
    ) -> contextlib.AbstractAsyncContextManager[Child]:
        """Runs a program on three streams until the block ends. The caller holds a slot and keeps the deadline."""
        request = {"program": program, "argv": argv, "folder": folder, "environment": environment}
        return self._child(request | {"sandbox": vars(sandbox), "timeout": timeout}, (), streams)

    @contextlib.asynccontextmanager
    async def _child(
        self, request: Mapping[str, Any], preload: Sequence[str], streams: Sequence[int]
    ) -> AsyncIterator[Child]:
        (lifeline, far_lifeline), (channel, far_channel) = socket.socketpair(), socket.socketpair()
        with contextlib.closing(Child(lifeline, channel)) as child:
            with far_lifeline, far_channel:
                self._send(" ".join(preload), [far_lifeline.fileno(), far_channel.fileno(), *streams])
            await child.tell(json.dumps(request, default=os.fspath))
            yield child

    def _send(self, modules: str, fds: Sequence[int]) -> None:
        if len(modules) > REQUEST_BYTES:
            raise ValueError("too many modules to preload")
        message = [modules.encode().ljust(REQUEST_BYTES)]
        try:
            socket.send_fds(self._control, message, fds)
        except ConnectionError:
            self._control.close()
            self._process.kill()
            self._process.wait()
            self._start()
            socket.send_fds(self._control, message, fds)

    def _start(self) -> None:
        environment = {name: os.environ[name] for name in ("TZ", "LD_LIBRARY_PATH") if name in os.environ}
        environment |= {"LANG": "C.UTF-8", "HOME": "/nonexistent", "OPENBLAS_NUM_THREADS": "1"}
        paths = [str(Path(__file__).absolute().parents[1]), *filter(os.path.isabs, sys.path)]
        self._control, far = socket.socketpair()
        with far:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP, *paths],
                stdin=far.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
