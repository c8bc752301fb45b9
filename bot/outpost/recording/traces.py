"""For a span that was not recorded: what file times, the package log and the journal still show."""

import asyncio
import contextlib
import os
import re
import time
from functools import partial

from bot.outpost import disk
from bot.outpost.files import Files
from bot.outpost.recording import journal, tree
from bot.outpost.recording.access import HostAccess, Json
from bot.outpost.recording.survey import MAX_ROOTS
from bot.outpost.sources import Unreadable, open_checked

MAX_EVENTS = 60  # from each source
LOG_BYTES = 1 << 20
DPKG_LOGS = ("/var/log/dpkg.log.1", "/var/log/dpkg.log")
DPKG_LISTS = "/var/lib/dpkg/info"
_DPKG_LINE = re.compile(r"(?m)^([\d-]{10} [\d:]{8}) (?:install|upgrade|remove) (\S+) (\S+) (\S+)$")


async def traces(access: HostAccess, start: float, end: float) -> Json:
    roots = access.files().roots[:MAX_ROOTS]
    sources = [
        *(("files", _of_root(access, root)) for root in roots),
        ("packages", _of_packages(access)),
        ("logins", journal.logins(access, start, end)),
        ("journal", journal.remarks(access, journal.UNIT_NEWS, start, end)),
        ("journal", journal.remarks(access, journal.ERRORS, start, end)),
    ]
    events = []
    unseen = set()
    for (name, _), found in zip(sources, await asyncio.gather(*(work for _, work in sources)), strict=True):
        if found is None:
            unseen.add(name)
            continue
        within = sorted((event for event in found if start <= event["at"] <= end), key=lambda event: event["at"])
        events += within[-MAX_EVENTS:]
    return {"events": events, "unseen": sorted(unseen)}


async def _of_root(access: HostAccess, root: str) -> list[Json] | None:
    try:
        return await disk.in_thread(partial(_file_times, root, access.files(), access.seconds / 2), access.seconds)
    except disk.Hung:
        return None


def _file_times(root: str, files: Files, seconds: float) -> list[Json]:
    walk = tree.walk(root, files, seconds)
    events = []
    for path in dict.fromkeys([*walk.links, *walk.configuration]):
        with contextlib.suppress(OSError):
            event = {"at": max(0, os.lstat(path).st_mtime), "subject": path}
            if path in walk.links:
                events.append(event | {"kind": "link", "before": "?", "after": walk.links[path]})
            else:
                events.append(event | {"kind": "file", "before": "?", "after": "?"})
    return events


async def _of_packages(access: HostAccess) -> list[Json] | None:
    if os.path.isdir(DPKG_LISTS):
        try:
            return await disk.in_thread(lambda: _dpkg_log(access.files()) or _dpkg_times(), access.seconds)
        except (disk.Hung, OSError):
            return None
    printed = await access.run("rpm -qa --last", access.seconds)
    if not printed.whole:
        return None
    return [_package(int(at), name, "?", "?") for at, name in re.findall(r"(?m)^(\d+) (\S+)", printed.text)]


def _dpkg_log(files: Files) -> list[Json]:
    """Nothing if the log is outside the roots."""
    events = []
    for path in DPKG_LOGS:
        with contextlib.suppress(Unreadable, OSError), open_checked(files.check(path, "")) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - LOG_BYTES))
            for when, name, before, after in _DPKG_LINE.findall(file.read(LOG_BYTES).decode(errors="replace")):
                with contextlib.suppress(ValueError):
                    at = time.mktime(time.strptime(when, "%Y-%m-%d %H:%M:%S"))
                    events.append(_package(at, name, before.replace("<none>", ""), after.replace("<none>", "")))
    return events


def _dpkg_times() -> list[Json]:
    lists = [entry for entry in os.scandir(DPKG_LISTS) if entry.name.endswith(".list")]
    return [_package(entry.stat().st_mtime, entry.name.removesuffix(".list"), "?", "?") for entry in lists]


def _package(at: float, name: str, before: str, after: str) -> Json:
    return {"at": at, "kind": "package", "subject": name, "before": before, "after": after}
