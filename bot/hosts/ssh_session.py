"""One `ssh` process and the outpost at its far end. All that arrives is untrusted."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bot.hosts.ssh_words import environment, explain
from bot.outpost.protocol import VERSION, Request, Response, read
from bot.outpost.serve import LINE_BYTES, MARK, SILENCE_SECONDS, Greeting

COMMAND = ("ssh", "-F", "config", "-T", "outpost")  # run in the host's folder
OPEN_SECONDS = 20
START_UP_LINES = 200


class Lost(Exception):
    """The session has ended, or never began. The message says why."""


class OtherVersion(Lost):
    """The host is up, but its outpost is older or newer than the bot."""


class Session:
    def __init__(self, name: str, folder: Path, delay: float) -> None:
        self._name = name
        self._folder = folder
        self._delay = delay
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Response | None]] = {}
        self.greeting: Greeting | None = None
        self.ended = ""  # why
        self._fault = Lost
        self._complaints = b""  # what ssh said
        self._last_sent = time.monotonic() + delay
        self._settled = asyncio.Event()  # greeted or ended
        self.task = asyncio.create_task(self._run())

    @property
    def is_open(self) -> bool:
        return self.greeting is not None and not self.ended

    @property
    def neglected(self) -> bool:
        """Heartbeats were missed, as while the terminal waits for a line, so the host may have left."""
        return not self.ended and time.monotonic() - self._last_sent > SILENCE_SECONDS * 0.9

    async def opened(self) -> Greeting:
        await self._settled.wait()
        if self.ended or not self.greeting:
            raise self._fault(self.ended)
        return self.greeting

    async def ask(self, request: Request) -> Response:
        if self.ended:
            raise Lost(self.ended)
        number = self._send(request=asdict(request))
        try:
            if response := await self._waiting[number]:
                return response
        except asyncio.CancelledError:
            self._write({"cancel": number})
            raise
        raise Lost(self.ended or "it sent an empty reply.")

    def _send(self, **message: Any) -> int:
        number = next(self._numbers)
        self._last_sent = time.monotonic()
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self._write({"id": number, **message})
        return number

    def _write(self, message: dict[str, Any]) -> None:
        if not self.ended:
            self._writer.write(json.dumps(message).encode() + b"\n")

    async def _run(self) -> None:
        try:
            await asyncio.sleep(self._delay)
            async with contextlib.AsyncExitStack() as stack:
                lines = await self._start(stack)
                async with asyncio.timeout(OPEN_SECONDS):
                    self.greeting = await self._greeting(lines)
                self._settled.set()
                stack.callback(asyncio.create_task(self._beat()).cancel)
                while True:
                    async with asyncio.timeout(SILENCE_SECONDS):
                        self._take(await lines.readuntil())
        except Lost as error:
            self.ended = str(error)
            self._fault = type(error)
        except TimeoutError:
            self.ended = "it does not answer."
        except (EOFError, ConnectionError):
            self.ended = explain(self._complaints, self._name)
        except OSError as error:
            self.ended = f"ssh could not start: {error}. The bot's machine needs the OpenSSH client."
        except (ValueError, LookupError, TypeError, RecursionError, asyncio.LimitOverrunError):
            self.ended = f"it sent what no outpost would. Run `pocketops hosts update {self._name}`."
        finally:
            self.ended = self.ended or "the bot closed the session."
            self._settled.set()
            for future in self._waiting.values():
                if not future.done():
                    future.set_result(None)

    async def _start(self, stack: contextlib.AsyncExitStack) -> asyncio.StreamReader:
        """Not an asyncio subprocess, which would cost a thread for each host and read standard error without end."""
        near, far = map(stack.enter_context, socket.socketpair())
        errors, far_errors = map(stack.enter_context, socket.socketpair())
        with far, far_errors:
            streams: dict[str, Any] = {"stdin": far, "stdout": far, "stderr": far_errors}
            process = subprocess.Popen(COMMAND, cwd=self._folder, env=environment(), start_new_session=True, **streams)

        async def linger() -> None:
            for _ in range(25):  # its last words may follow the end of its output
                if lines.at_eof() and process.poll() is None:
                    await asyncio.sleep(0.02)

        def kill() -> None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            with contextlib.suppress(OSError):
                self._complaints = errors.recv(1 << 16, socket.MSG_DONTWAIT)

        stack.callback(kill)
        lines, self._writer = await asyncio.open_connection(sock=near, limit=LINE_BYTES)
        stack.push_async_callback(linger)
        stack.callback(self._writer.transport.abort)
        return lines

    async def _greeting(self, lines: asyncio.StreamReader) -> Greeting:
        for _ in range(START_UP_LINES):
            line = await lines.readuntil()
            if line.startswith(MARK.encode()):
                _, version, greeting = line.split(maxsplit=2)
                if int(version) != VERSION:
                    advice = f"Run `pocketops hosts update {self._name}`."
                    raise OtherVersion(f"the host is up, but its outpost is of another version. {advice}")
                return read(Greeting, json.loads(greeting))
        raise Lost(f"its account's start-up files print more than {START_UP_LINES} lines.")

    def _take(self, line: bytes) -> None:
        """A reply that nobody asked for ends the session, so that a host cannot keep the bot busy."""
        message = json.loads(line)
        response = read(Response, message["response"]) if "response" in message else None
        future = self._waiting.pop(message["id"])
        if not future.done():
            future.set_result(response)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(SILENCE_SECONDS / 3)
            self._send()
