"""What the host has now: packages, files, links, units and ports. The bot compares that with what it stored."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from bot.outpost import disk
from bot.outpost.recording import edits, journal, outline, tree
from bot.outpost.recording.access import HostAccess, Json
from bot.outpost.recording.edits import KnownFile
from bot.outpost.recording.packages import InstalledPackages
from bot.outpost.recording.services import Service
from bot.outpost.recording.tree import RootWalk

MAX_ROOTS = 8
MAX_ITEMS = 1000  # files, links or units
MAX_PART_BYTES = 170_000
MAX_EDITS_BYTES = 60_000
MAX_SKIPPED = 50
JOURNAL_LAG = 2  # seconds in which journald may not yet have written an entry
_PASSING_UNIT = re.compile(r"user[-@]|run-|.*getty|sshd?@|systemd-(timedated|hostnamed|localed|fsckd)|packagekit|fwupd")


@dataclass(frozen=True)
class StockPart:
    items: dict[str, str]
    times: dict[str, float] = field(default_factory=dict)  # when each came to be as it is, where that is known
    skipped: list[str] = field(default_factory=list)  # folders below which an absence means nothing


@dataclass(frozen=True)
class _RootFindings:
    walk: RootWalk
    files: dict[str, KnownFile]
    link_times: dict[str, float]


class Surveyor:
    def __init__(self, access: HostAccess) -> None:
        self._access = access
        self._packages = InstalledPackages(access)
        self._files: dict[str, dict[str, KnownFile]] = {}  # by root

    async def survey(self, since: float) -> "Surveyed":
        """`since` is where the last one left off in the journal, or 0."""
        until = time.time() - JOURNAL_LAG
        roots = self._access.files().roots
        found, packages, events, cron = await asyncio.gather(
            asyncio.gather(*map(self._root, roots[:MAX_ROOTS])),
            self._packages.read(),
            journal.logins(self._access, min(since or until, until), until),
            self._cron_jobs(),
        )
        found += [_RootFindings(RootWalk(skipped=[root]), {}, {}) for root in roots[MAX_ROOTS:]]
        package_part = None
        if packages is not None:
            package_part = StockPart(packages, {"": self._packages.changed_at})
        return Surveyed(found, package_part, events, until, cron)

    async def _root(self, root: str) -> _RootFindings:
        try:
            found = await disk.in_thread(partial(self._look_in, root), self._access.seconds)
        except disk.Hung:
            return _RootFindings(RootWalk(skipped=[root]), {}, {})
        self._files[root] = found.files
        return found

    def _look_in(self, root: str) -> _RootFindings:
        files = self._access.files()
        walk = tree.walk(root, files, self._access.seconds / 3)
        known, skipped = edits.look_at(walk.configuration, self._files.get(root, {}), files)
        walk.skipped += skipped
        link_times = {}
        for path in walk.links:
            with contextlib.suppress(OSError):
                link_times[path] = os.lstat(path).st_ctime
        return _RootFindings(walk, known, link_times)

    async def _cron_jobs(self) -> list[str]:
        try:
            return await disk.in_thread(outline.cron_jobs, self._access.seconds)
        except disk.Hung:
            return []


@dataclass(frozen=True)
class Surveyed:
    roots: Sequence[_RootFindings]
    packages: StockPart | None
    events: list[Json] | None
    until: float
    cron: list[str]

    def report(
        self,
        units: list[Service] | None,
        containers: list[Service] | None,
        ports: dict[int, str] | None,
        digests: Mapping[str, str],
    ) -> Json:
        """A part whose digest the bot already has is left out, and so is one that could not be seen."""
        parts = self._parts_of_roots()
        if self.packages:
            parts["packages"] = self.packages
        if units is not None:
            lasting = [unit for unit in units if not _PASSING_UNIT.match(unit.name)]
            parts["units"], parts["unit_runs"] = _parts_of(lasting)
        if containers is not None:
            parts["containers"], parts["container_runs"] = _parts_of(containers)
        if ports is not None:
            parts["ports"] = StockPart({str(port): user for port, user in ports.items()})
        unseen = []
        if self.events is None:
            unseen += ["logins", "sudo"]
        if not self.packages:
            unseen.append("packages")
        if parts["files"].skipped:
            unseen.append("files")
        news = _news(parts, digests)
        walks = [root.walk for root in self.roots]
        return {
            "parts": news,
            "edits": self._edits() if "files" in news else {},
            "events": self.events or [],
            "events_until": None if self.events is None else self.until,
            "unseen": unseen,
            "map": outline.outline([*(units or ()), *(containers or ())], ports or {}, walks, self.cron),
        }

    def _parts_of_roots(self) -> dict[str, StockPart]:
        files = StockPart({})
        links = StockPart({}, skipped=files.skipped)
        for root in self.roots:
            for path, file in root.files.items():
                files.items[path] = file.digest
                files.times[path] = round(file.changed_at, 2)
            links.items.update(root.walk.links)
            links.times.update(root.link_times)
            files.skipped.extend(root.walk.skipped)
        for part in (files, links):
            for path in list(part.items)[MAX_ITEMS:]:
                del part.items[path]
                part.times.pop(path, None)
                files.skipped.append(path)
        if len(files.skipped) > MAX_SKIPPED:
            files.skipped[:] = ["/"]
        return {"files": files, "links": links}

    def _edits(self) -> dict[str, Json]:
        """The latest that fit. Each is sent again until it is crowded out, in case a reply was lost."""
        edited = [(path, file) for root in self.roots for path, file in root.files.items() if file.edit]
        found = {}
        room = MAX_EDITS_BYTES
        for path, file in sorted(edited, key=lambda item: -item[1].changed_at):
            room -= len(json.dumps([path, file.edit]))
            if room >= 0 and file.edit:
                found[path] = file.edit
        return found


def _parts_of(services: list[Service]) -> tuple[StockPart, StockPart]:
    """Their states, and what tells that one was started again."""
    states = StockPart({})
    runs = StockPart({})
    for service in [service for service in services if service.state != "idle"][:MAX_ITEMS]:
        state = "failed" if service.state == "failed" else "running"
        states.items[service.name] = f"{state} {service.image}".strip()
        if state == "running" and service.started:
            states.times[service.name] = service.started
            runs.items[service.name] = service.run
            runs.times[service.name] = service.started
    return states, runs


def _news(parts: Mapping[str, StockPart], digests: Mapping[str, str]) -> dict[str, Json]:
    """What does not fit in this reply goes with the next."""
    news = {}
    room = 2 * MAX_PART_BYTES
    for name, part in parts.items():
        digest = hashlib.sha256(json.dumps(part.items, sort_keys=True).encode()).hexdigest()[:12]
        if digests.get(name) == digest:
            continue
        sent = {"digest": digest, "items": part.items, "times": part.times, "skipped": part.skipped}
        size = len(json.dumps(sent))
        if size <= room:
            news[name] = sent
            room -= size
    return news
