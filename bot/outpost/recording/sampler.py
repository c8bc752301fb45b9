"""Answers the recorder's three requests: a sample, the changes alone, and the traces of a span.

Unlike other tasks these run in the outpost itself: a rate needs the counters of the sample before, an edit needs the
file as it was, and a confined child may not look at other processes. Files and programs are checked as for a command.
"""

import asyncio
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bot.outpost import disk
from bot.outpost.protocol import read
from bot.outpost.recording import mounts, ports, services, system
from bot.outpost.recording.access import HostAccess, Json
from bot.outpost.recording.folders import FolderSizes
from bot.outpost.recording.processes import ProcessTable
from bot.outpost.recording.services import Service, SystemdUnits
from bot.outpost.recording.survey import Surveyed, Surveyor
from bot.outpost.recording.system import KernelCounters
from bot.outpost.recording.traces import traces

FIRST_SECONDS = 0.5  # that rates cover when there is no sample before
MAX_TROUBLED_UNITS = 20


@dataclass(frozen=True)
class SampleOrder:
    every: float = 60  # seconds between samples
    survey: bool = False
    digests: dict[str, Any] = field(default_factory=dict)
    events_since: float = 0


@dataclass(frozen=True)
class TracesOrder:
    start: float
    end: float


class HostSampler:
    def __init__(self, access: HostAccess) -> None:
        self._access = access
        self._counters: KernelCounters | None = None
        self._processes = ProcessTable()
        self._reading_processes = threading.Lock()
        self._units = SystemdUnits(access)
        self._container_names: dict[str, str] = {}
        self._surveyor = Surveyor(access)
        self._folders = FolderSizes(access)
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, task: str, arguments: Json) -> Json:
        """Raises ValueError for wrong arguments."""
        if task == "traces":
            span = read(TracesOrder, arguments)
            return await traces(self._access, span.start, span.end)
        if task == "changes":
            async with self._one_at_a_time:
                return await self._changes(read(SampleOrder, arguments))
        received = time.time()
        async with self._one_at_a_time:
            reply = await self._sample(read(SampleOrder, arguments))
        return reply | {"received": received, "replied": time.time()}

    async def _sample(self, order: SampleOrder) -> Json:
        before = self._counters
        if not before or time.monotonic() - before.at > 3 * order.every + FIRST_SECONDS:
            self._processes = ProcessTable()
            await self._top_processes(thorough=True)
            before = system.counters()
            await asyncio.sleep(FIRST_SECONDS)
        self._counters = system.counters()
        sample = system.gauges() | system.rates(before, self._counters)
        processes, (filesystems, all_filesystems), listeners, units, containers, surveyed = await asyncio.gather(
            self._top_processes(order.survey),
            mounts.filesystems(self._access.seconds),
            self._listeners(),
            self._units.read(order.survey),
            services.containers(self._access),
            self._survey(order),
        )
        if containers is not None:
            self._container_names = {container.id: container.name for container in containers}
        seen = {
            "system": "cpu" in sample,
            "pressure": "io_pressure" in sample,
            "oom_kills": "oom_kills" in sample,
            "filesystems": all_filesystems,
            "processes": processes is not None,
            "units": units is not None,
            "containers": containers is not None,
            "ports": listeners is not None,
            "folders": not self._folders.unseen,
        }
        sample["unseen"] = [name for name in seen if not seen[name]] + sorted(self._processes.unseen)
        sample["filesystems"] = filesystems
        sample["processes"] = processes or []
        sample["units"] = _troubled([*(units or ()), *(containers or ())])
        sample["ports"] = list(listeners or ())
        reply = {"sample": sample, "folders": self._folders.take_news()}
        if surveyed:
            reply["survey"] = surveyed.report(units, containers, listeners, order.digests)
            self._folders.start_if_due(filesystems)
        return reply

    async def _changes(self, order: SampleOrder) -> Json:
        """Between two samples, whose rates it leaves alone."""
        listeners, units, containers, surveyed = await asyncio.gather(
            self._listeners(),
            self._units.read(afresh=False),
            services.containers(self._access),
            self._surveyor.survey(order.events_since),
        )
        return {"survey": surveyed.report(units, containers, listeners, order.digests)}

    async def _survey(self, order: SampleOrder) -> Surveyed | None:
        if not order.survey:
            return None
        return await self._surveyor.survey(order.events_since)

    async def _top_processes(self, thorough: bool) -> list[Json] | None:
        try:
            return await disk.in_thread(partial(self._look_at_processes, thorough), self._access.seconds)
        except (disk.Hung, OSError):
            return None

    def _look_at_processes(self, thorough: bool) -> list[Json] | None:
        """A stuck process can hold up whoever reads about it. No second thread is sent after the first."""
        if not self._reading_processes.acquire(blocking=False):
            return None
        try:
            self._processes.look(thorough)
            return self._processes.notable(self._container_names)
        finally:
            self._reading_processes.release()

    async def _listeners(self) -> dict[int, str] | None:
        try:
            return await disk.in_thread(ports.listening, self._access.seconds)
        except disk.Hung:
            return None


def _troubled(known: list[Service]) -> list[Json]:
    """Those that restart come first, since a host may have many that failed long ago."""
    troubles = [trouble for service in known if (trouble := service.trouble)]
    troubles.sort(key=lambda trouble: (trouble["state"] != "restarting", trouble["name"]))
    return troubles[:MAX_TROUBLED_UNITS]
