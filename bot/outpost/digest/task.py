"""Turns an order for a digest into a job: the files that may be read, and the command for a journal or a container."""

import math
import os
import re
import time
from dataclasses import asdict
from typing import Any

from bot.outpost import disk, installed
from bot.outpost.actions import spell
from bot.outpost.digest.choosing import LogChooser
from bot.outpost.digest.records import DigestOrder
from bot.outpost.digest.slots import Timetable
from bot.outpost.plan import Planner
from bot.outpost.programs.journal import FOLDERS
from bot.outpost.protocol import Refused, read
from bot.outpost.tasks import HostJob

MAX_CHARS = 4000  # of `source`, and of `match`
MAX_REASONS = 20
CONTAINER_BEFORE_SECONDS = 2 * 3600  # an engine gives the oldest lines first, so a long past would use up the time

_PIPED = re.compile(r"journal(:.*)?|container:.*", re.DOTALL)
_NAME = re.compile(r"\w[\w.@:*-]*", re.ASCII)


def prepare(arguments: dict[str, Any], planner: Planner) -> HostJob:
    order = _order(arguments)
    deadline = time.monotonic() + order.seconds
    timetable = Timetable.of(order.start, order.end, order.until_now)
    chooser = LogChooser(planner.around, timetable.horizon)
    piped = set()
    for source in _sources(order.source, planner):
        if _PIPED.fullmatch(source):
            piped.add(source)
            continue
        try:
            chooser.add(source)
        except disk.Overdue:
            raise
        except disk.Hung as error:
            chooser.skipped.append(str(error).rstrip("."))
    if len(piped) > 1:
        raise Refused("one call reads one journal or one container. Make a call for each.")
    logs = chooser.logs()
    skipped = list(dict.fromkeys(chooser.skipped))
    if len(skipped) > MAX_REASONS:
        skipped[MAX_REASONS:] = [f"{len(skipped) - MAX_REASONS} more"]
    if skipped and not logs and not piped:
        raise Refused(f"nothing was read: {'. '.join(skipped[:5])}.")

    name = "".join(piped)
    parts = {
        log: [{"path": file.source.real, "form": file.source.form, "written": file.written} for file in files]
        for log, files in logs.items()
    }
    return HostJob(
        "bot.outpost.digest.work:digest",
        {"order": asdict(order), "logs": parts, "piped": name, "skipped": skipped, "deadline": deadline},
        sources=[file.source for files in logs.values() for file in files],
        command=_command(name, timetable, planner) if name else "",
    )


def _order(arguments: dict[str, Any]) -> DigestOrder:
    try:
        order = read(DigestOrder, arguments)
    except ValueError as error:
        raise Refused(str(error)) from None
    if not 0 <= order.start <= order.end < 1e11 or not math.isfinite(order.seconds):
        raise Refused("start must be before end.")
    if max(len(order.source), len(order.match)) > MAX_CHARS or re.search("[\0\ud800-\udfff]", order.source):
        raise Refused(f"source and match take plain text of up to {MAX_CHARS} characters.")
    try:
        re.compile(order.match)
    except (re.error, RecursionError, OverflowError) as error:
        raise Refused(f"match is not a regular expression: {error}. Put \\ before a sign that means itself.") from None
    return order


def _sources(text: str, planner: Planner) -> list[str]:
    files = planner.around.files
    if "," in text and os.path.lexists(files.reach(files.locate(text, ""), "")):
        return [text]
    sources = [source.strip() for source in text.split(",") if source.strip()]
    if not sources:
        raise Refused("source is empty. Give a path or a pattern, all, journal, journal:UNIT or container:NAME.")
    if "all" in sources:
        sources.remove("all")
        sources += files.roots
        if _has_a_journal() and not any(map(_PIPED.fullmatch, sources)):
            sources.append("journal")
    return sources


def _has_a_journal() -> bool:
    for folder in FOLDERS:
        disk.approach(folder)
        if os.path.isdir(folder) and (not os.access(folder, os.R_OK) or os.listdir(folder)):
            return bool(installed.path_of("journalctl"))
    return False


def _command(source: str, timetable: Timetable, planner: Planner) -> str:
    kind, colon, name = source.partition(":")
    name = name.strip()
    if colon and not _NAME.fullmatch(name):
        raise Refused(f"{name[:80]!r} is not the name of a unit or a container.")
    until = math.ceil(timetable.last) + 1
    if kind == "journal":
        since = max(0, int(timetable.horizon))
        words = ["journalctl", "-r", "-a", "-o", "short-iso", "--no-hostname", f"--since=@{since}", f"--until=@{until}"]
        return spell([*words, "-u", name] if name else words)
    allowed = [engine for engine in ("docker", "podman") if f"{engine} logs" in planner.policy.programs]
    engines = [engine for engine in allowed if installed.path_of(engine)] or allowed or ["docker"]
    since = max(0, int(timetable.start - max(CONTAINER_BEFORE_SECONDS, timetable.end - timetable.start)))
    words = [engines[0], "logs", "--timestamps", "--since", str(since)]
    if until < time.time():
        words += ["--until", str(until)]
    return spell([*words, name])
