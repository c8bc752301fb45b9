"""Writes the logs of the hosts' `api` and `worker`: half a day of routine, and a case's own lines among it."""

import gzip
import math
import os
import random
import re
import time
import tomllib
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

PAST_MINUTES = 720
ROTATION_SECONDS = 4 * 3600
OLDER_SUFFIXES = ".1", ".2.gz"
_NUMBER = re.compile(r"<(\d+)-(\d+)>")


@dataclass(frozen=True)
class Lines:
    """Lines of one pattern. In them, <10-99> stands for a number drawn from that range."""

    to: str  # one of LOGS
    text: str = ""  # for `access`: method, path, status and seconds. For `app`: level and message
    on: str = "web"  # the start of the hosts' names, or several with spaces
    rate: float = 0  # in a minute; with none, there is one line
    start: float | None = None  # minutes from now; with none, at the case's change
    end: float = math.inf
    hides: str = ""  # meanwhile, there are no routine lines that match this pattern
    client: str = "10.4.<0-40>.<2-250>"
    agent: str = "ShopApp/4.<1-3>"

    def is_on(self, host):
        return host.startswith(tuple(self.on.split()))


def _access_line(lines, host):
    method, path, status, seconds = lines.text.split()
    request = f'"{method} {path} HTTP/1.1" {status} <120-4800>'
    return f'{lines.client} - - [@TIME] {request} "-" "{lines.agent}" rt={seconds}'


def _json_line(lines, host):
    level, _, message = lines.text.partition(" ")
    message = message.replace('"', r"\"")
    return f'{{"time":"@TIME","level":"{level}","msg":"{message}","request_id":"r<10000000-99999999>"}}'


def _syslog_line(lines, host):
    return f"@TIME {host} {lines.text}"


def _plain_line(lines, host):
    return f"@TIME {lines.text}"


@dataclass(frozen=True)
class Log:
    path: str
    clock: str
    layout: object


LOGS = {
    "access": Log("api/access.log", "%d/%b/%Y:%H:%M:%S %z", _access_line),
    "app": Log("api/app.log", "%Y-%m-%dT%H:%M:%S%z", _json_line),
    "worker": Log("api/worker.log", "%Y-%m-%d %H:%M:%S", _plain_line),
    "jobs": Log("api/jobs.log", "%Y-%m-%d %H:%M:%S", _plain_line),
    "deploy": Log("api/deploy.log", "%Y-%m-%d %H:%M:%S", _plain_line),
    "syslog": Log("system/syslog", "%b %e %H:%M:%S", _syslog_line),
}
ROUTINE = [
    Lines(to, text, rate=rate, start=-PAST_MINUTES)
    for to, rates in tomllib.loads(Path(__file__).with_name("routine.toml").read_text("utf-8")).items()
    for text, rate in rates.items()
]


@dataclass(frozen=True)
class Template:
    text: str  # for the % operator, with @TIME in it
    ranges: list[range]


@cache
def _template(lines, host):
    line = LOGS[lines.to].layout(lines, host)
    ranges = [range(int(low), int(high) + 1) for low, high in _NUMBER.findall(line)]
    return Template(_NUMBER.sub("%d", line.replace("%", "%%")) + "\n", ranges)


class HostLogs:
    """The same seed gives the same past. `size` is about how many routine lines it has."""

    def __init__(self, host, folder, own, size, seed, now):
        scale = size / PAST_MINUTES / sum(lines.rate for lines in ROUTINE)
        self._host = host
        self._folder = folder
        self._routine = [replace(lines, rate=lines.rate * scale) for lines in ROUTINE]
        self._own = [lines for lines in own if lines.is_on(host)]
        self._random = random.Random(f"{seed} {host}")
        self._began = now
        self._written = now - PAST_MINUTES * 60
        self._changed = math.inf

    def write_past(self):
        for age, suffix in reversed(list(enumerate(OLDER_SUFFIXES, 1))):
            self.write_until(self._began - age * ROTATION_SECONDS, suffix)
        self.write_until(self._began)

    def mark_change(self, now):
        self.write_until(now)
        self._changed = self._written

    def write_until(self, end, suffix=""):
        if end <= self._written:
            return
        by_log = defaultdict(list)
        for lines in self._routine:
            by_log[lines.to] += self._filled(lines, self._unhidden(lines, self._times(lines, end)))
        for lines in self._own:
            if lines.text:
                by_log[lines.to] += self._filled(lines, self._times(lines, end))
        for name, entries in by_log.items():
            if entries:
                self._append(LOGS[name], suffix, sorted(entries))
        self._written = end

    def _start(self, lines):
        return self._changed if lines.start is None else self._began + lines.start * 60

    def _end(self, lines):
        return self._began + lines.end * 60

    def _times(self, lines, end):
        start = self._start(lines)
        if not lines.rate:
            return [start] if self._written <= start < end else []
        first = max(start, self._written)
        seconds = min(end, self._end(lines)) - first
        if seconds <= 0:
            return []
        count = int(lines.rate * seconds / 60 + self._random.random())
        return [first + seconds * self._random.random() for _ in range(count)]

    def _unhidden(self, routine, times):
        for lines in self._own:
            if lines.hides and re.search(lines.hides, routine.text):
                hidden_from = self._start(lines)
                hidden_until = self._end(lines)
                times = [at for at in times if not hidden_from <= at < hidden_until]
        return times

    def _filled(self, lines, times):
        template = _template(lines, self._host)
        columns = [self._random.choices(numbers, k=len(times)) for numbers in template.ranges]
        return [(row[0], template.text % row[1:]) for row in zip(times, *columns, strict=True)]

    def _append(self, log, suffix, entries):
        @cache
        def stamp(second):
            return time.strftime(log.clock, time.localtime(second))

        content = "".join(text.replace("@TIME", stamp(int(at))) for at, text in entries).encode()
        if suffix.endswith(".gz"):
            content = gzip.compress(content, compresslevel=1)
        file = self._folder / f"{log.path}{suffix}"
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as output:
            output.write(content)
        last = entries[-1][0]
        os.utime(file, (last, last))
