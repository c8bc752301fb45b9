"""Follows a container's log by the time that the engine gave each line.

podman gives only whole seconds, and a container's two streams can overtake each other. So a second's lines are taken
together, once that second is safely over.
"""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import BinaryIO

from bot.outpost.follow.logs import BACKLOG
from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.programs import containers
from bot.outpost.steps import RunFilter, Stage

TIMESTAMPS = ("-t", "--timestamps")
SETTLING_SECONDS = 1  # that the engine gets to write a line down
_STAMP = re.compile(rb"(?P<second>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?(?P<zone>Z|[+-]\d\d:\d\d) ")


@dataclass(frozen=True)
class ContainerPlace:
    second: int  # the first whose lines have not been read


class ContainerFollower:
    def __init__(self, call: Invocation, place: ContainerPlace | None, seconds: float) -> None:
        now = int(time.time())
        self._call = call
        self._start = place.second if place else now
        self._end = now - SETTLING_SECONDS
        self._reached = self._start
        self._until = time.monotonic() + seconds

    def stage(self) -> Stage:
        options = self._call.options.without(*TIMESTAMPS).plus("--timestamps").plus("--since", str(self._start - 1))
        return Stage([[containers.logs(replace(self._call, options=options)), RunFilter(self._new_lines)]])

    def place(self) -> ContainerPlace:
        return ContainerPlace(self._reached)

    def _new_lines(self, lines: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        keeps_stamps = self._call.options.has(*TIMESTAMPS)
        for line in lines:
            stamp = _STAMP.match(line)
            if not stamp:  # the engine's own complaint
                output.cannot_see(line.decode(errors="surrogateescape").strip()[:300])
                continue
            second = _second_of(stamp)
            if not self._start <= second < self._end:
                continue
            begins_a_second = second >= self._reached
            if begins_a_second and self._reached > self._start and time.monotonic() > self._until:
                output.notes.append(BACKLOG)
                return
            self._reached = max(self._reached, second + 1)
            yield line if keeps_stamps else line[stamp.end() :]


def _second_of(stamp: re.Match[bytes]) -> int:
    moment = stamp["second"] + stamp["zone"].replace(b"Z", b"+00:00")
    return int(datetime.fromisoformat(moment.decode()).timestamp())
