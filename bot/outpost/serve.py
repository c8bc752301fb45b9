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


async def serve(file: Path) -> None:
    settings = file.read_bytes()
    lines = asyncio.StreamReader(LINE_BYTES)
    asyncio.get_running_loop().add_reader(0, _feed, lines)
    running: dict[int, asyncio.Task[Response]] = {}

    def reply(number: int, task: "asyncio.Task[Response]") -> None:
        running.pop(number, None)
        failure = "cancelled" if task.cancelled() else task.exception()
        response = Response("unknown", f"the outpost failed: {failure!r}") if failure else task.result()
        _write(json.dumps({"id": number, "response": asdict(response)}))

    async with Launcher() as launcher:
        outpost = Outpost(read(Config, json.loads(settings)), launcher)
        _write(f"\n{MARK} {VERSION} {json.dumps(asdict(Greeting(outpost.confinement, outpost.notices())))}")
        while line := await lines.readline():
            signal.alarm(SILENCE_SECONDS)
            if not file.exists() or file.read_bytes() != settings:
                sys.exit("The outpost was updated or removed.")  # an open session must not keep the old rights
            message = json.loads(line)
            if "request" in message:
                request = replace(read(Request, message["request"]), uploads="")  # which would be one more root
                running[message["id"]] = task = asyncio.create_task(outpost.handle(request))
                task.add_done_callback(partial(reply, message["id"]))
            elif "id" in message:
                _write(json.dumps({"id": message["id"]}))
            elif message["cancel"] in running:
                running[message["cancel"]].cancel()
        os._exit(0)  # without waiting for a thread that a dead disk holds; the launcher then kills every child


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
