"""How the recorder reaches what is not in /proc: by the rules of commands."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from bot.outpost import disk
from bot.outpost.files import Files
from bot.outpost.parser import parse
from bot.outpost.plan import Planner
from bot.outpost.protocol import Refused
from bot.outpost.runner import Runner
from bot.sandbox.launcher import Launcher

Json = dict[str, Any]

PART_SECONDS = 6
MAX_PRINTED_BYTES = 4 << 20
LINE_CHARS = 400  # more than is stored, so that the bot can mask a secret that its own cut would halve


@dataclass(frozen=True)
class Printed:
    text: str
    whole: bool  # the command ran to its end with no failure, and could see what it was asked to


class HostAccess:
    def __init__(self, planner: Callable[[], Planner], launcher: Launcher, timeout: float) -> None:
        self._planner = planner
        self._launcher = launcher
        self.policy = planner().policy
        self.seconds = min(PART_SECONDS, timeout / 2)  # for each part of a sample; they are taken side by side

    def files(self) -> Files:
        return self._planner().around.files

    async def run(self, line: str, seconds: float) -> Printed:
        """Checked and confined as if it had been typed. What it printed before a deadline is kept."""
        printed = bytearray()

        def keep(data: bytes) -> None:
            if len(printed) <= MAX_PRINTED_BYTES:
                printed.extend(data)

        began = time.monotonic()
        try:
            pipelines = parse(line)
            plans = await disk.in_thread(partial(self._planner().plan, pipelines), seconds)
            runner = Runner(self._launcher, max(0.1, seconds - (time.monotonic() - began)))
            runner.output.stdout.readers.append(keep)
            response = await runner.run(pipelines, plans)
        except Refused:
            return Printed("", whole=False)
        has_failed = response.status != "done" or bool(response.exit_code or response.blind)
        return Printed(printed.decode(errors="replace"), not has_failed and len(printed) <= MAX_PRINTED_BYTES)


def read_text(path: str) -> str:
    """For the kernel's own files. Empty if there is none, or if it is closed."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
