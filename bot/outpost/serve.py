"""What the bot's key runs on a host: lines of JSON in, lines of JSON out, until the session ends.

After the greeting, `{"id": n, "request": …}` is answered once, by `{"id": n, "response": …}`. With no request it is a
heartbeat, and `{"cancel": n}` ends that request early.
"""

import asyncio
import json
import os
import signal
import sys
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bot.outpost.config import Config
from bot.outpost.outpost import Outpost
from bot.outpost.protocol import VERSION, Request, Response, read
from bot.sandbox.launcher import Launcher

MARK = "pocketops-outpost"  # starts the greeting, since the account's start-up files may print first
LINE_BYTES = 1 << 19
SILENCE_SECONDS = 45  # after which either side gives the other up


@dataclass(frozen=True)
class Greeting:
    confinement: str
    notices: list[str]


class _Requests:
    """Those that are running, by their ids."""

    def __init__(self, outpost: Outpost) -> None:
        self._outpost = outpost
        self._running: dict[int, asyncio.Task[Response]] = {}

    def take(self, message: dict[str, Any]) -> None:
        if "request" in message:
            self._start(message["id"], read(Request, message["request"]))
        elif "id" in message:
            _write(json.dumps({"id": message["id"]}))
        elif message["cancel"] in self._running:
            self._running[message["cancel"]].cancel()

    def _start(self, number: int, request: Request) -> None:
        request = replace(request, uploads="")  # which would be one more root
        task = asyncio.create_task(self._outpost.handle(request))
        task.add_done_callback(partial(self._reply, number))
        self._running[number] = task

    def _reply(self, number: int, task: "asyncio.Task[Response]") -> None:
        self._running.pop(number, None)
        if task.cancelled():
            response = Response("unknown", "the request was cancelled.")
        elif task.exception():
            response = Response("unknown", f"the outpost failed: {task.exception()!r}")
        else:
            response = task.result()
        line = json.dumps({"id": number, "response": asdict(response)})
        if len(line) >= LINE_BYTES:  # the bot would end the session
            refusal = Response("refused", f"the result is larger than {LINE_BYTES >> 10} kB. Ask for less.")
            line = json.dumps({"id": number, "response": asdict(refusal)})
        _write(line)


async def serve(file: Path) -> None:
    settings = file.read_bytes()
    lines = asyncio.StreamReader(LINE_BYTES)
    asyncio.get_running_loop().add_reader(0, _feed, lines)
    async with Launcher() as launcher:
        outpost = Outpost(read(Config, json.loads(settings)), launcher)
        greeting = Greeting(outpost.confinement, await outpost.notices())
        _write(f"\n{MARK} {VERSION} {json.dumps(asdict(greeting))}")
        requests = _Requests(outpost)
        while line := await lines.readline():
            signal.alarm(SILENCE_SECONDS)
            if not file.exists() or file.read_bytes() != settings:
                sys.exit("The outpost was updated or removed.")  # an open session must not keep the old rights
            requests.take(json.loads(line))
        os._exit(0)  # the launcher then kills every child


def _feed(lines: asyncio.StreamReader) -> None:
    if data := os.read(0, 1 << 16):
        lines.feed_data(data)
    else:
        lines.feed_eof()


def _write(line: str) -> None:
    print(line, flush=True)


def main() -> None:
    signal.alarm(SILENCE_SECONDS)  # fatal, so it works even while a write is stuck
    asyncio.run(serve(Path(sys.argv[0]).with_name("config.json")))
