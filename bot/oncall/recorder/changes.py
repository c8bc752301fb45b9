"""What changed on a host: its survey beside the stock that was stored, and its sample beside the one before."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.oncall.recorder.replies import FileEdit, PartName, SurveyedPart, SurveyReply
from bot.outpost.disk import is_below
from bot.store.recordings import Recordings
from bot.store.samples import Change, ChangeKind, FolderSize, HostState, Sample

MAX_IN_A_PART = 40  # changes at one survey; the rest are counted
LARGE_SHARE = 0.1  # of the memory; a process of that size that is gone after an OOM kill is its likely victim
_KINDS: dict[PartName, ChangeKind] = {
    "packages": "package",
    "files": "file",
    "links": "link",
    "units": "unit",
    "unit_runs": "unit",
    "containers": "container",
    "container_runs": "container",
    "ports": "port",
}
_RUNS = ("unit_runs", "container_runs")


@dataclass(frozen=True)
class SurveyWindow:
    """Between two surveys, by the bot's clock."""

    since: float
    until: float
    clock_offset: float


@dataclass(frozen=True)
class Compared:
    changes: list[Change]
    stock: dict[PartName, dict[str, str]]  # the parts to store


async def compare(recordings: Recordings, host: str, survey: SurveyReply, window: SurveyWindow) -> Compared:
    changes = [event.change(window.clock_offset) for event in survey.events]
    for change in changes:
        change.at = min(change.at, window.until)  # or it would never grow old
    stock = {}
    for name, part in survey.parts.items():
        stored = await recordings.stock(host, name)
        stock[name] = _with_the_skipped(part, stored or {})
        if stored is not None:
            changes += of_part(name, stored, stock[name], part, survey.edits, window)
    return Compared(sorted(changes, key=lambda change: change.at), stock)


def _with_the_skipped(part: SurveyedPart, stored: Mapping[str, str]) -> dict[str, str]:
    """What could not be looked at has not gone."""
    return {path: value for path, value in stored.items() if _was_skipped(path, part)} | part.items


def _was_skipped(path: str, part: SurveyedPart) -> bool:
    return any(is_below(path, folder) for folder in part.skipped)


def of_part(
    name: PartName,
    before: Mapping[str, str],
    after: Mapping[str, str],
    part: SurveyedPart,
    edits: Mapping[str, FileEdit],
    window: SurveyWindow,
) -> list[Change]:
    kind = _KINDS[name]
    differing = [subject for subject in sorted({*before, *after}) if before.get(subject) != after.get(subject)]
    changes = []
    for subject in differing:
        change = Change(at=window.until, kind=kind, subject=subject)
        change.before = before.get(subject, "")
        change.after = after.get(subject, "")
        at = part.times.get(subject, part.times.get("", 0)) - window.clock_offset
        if window.since - 1 <= at <= window.until + 1:
            change.at = min(at, window.until)
        elif not change.before and _was_skipped(subject, part):
            continue  # it is old, and only now did the walk reach it
        else:
            change.since = window.since
        if name in _RUNS:
            if not (change.before and change.after):
                continue  # the part with the states tells of that
            change.before = "running"
            change.after = "restarted"
        if kind == "file" and change.before and subject in edits:
            change.lines = _lines(edits[subject], change.before)
        changes.append(change)
    if len(changes) > MAX_IN_A_PART:
        changes.sort(key=lambda change: not change.lines)
        rest = Change(at=window.until, since=window.since, kind=kind, amount=len(changes) - MAX_IN_A_PART)
        return [*changes[:MAX_IN_A_PART], rest]
    return changes


def _lines(edit: FileEdit, stored_hash: str) -> list[str]:
    if edit.before == stored_hash:
        return edit.lines
    return [*edit.lines, "… after an earlier edit, whose lines were not seen"]


def of_samples(before: Sample | None, now: Sample) -> list[Change]:
    if not before:
        return []
    changes = []
    kills_before = before.oom_kills
    if before.boot_id and now.boot_id and before.boot_id != now.boot_id:
        booted = now.at - (now.uptime or 0)
        changes.append(Change(at=max(booted, before.at), kind="reboot"))
        kills_before = 0
    if kills_before is not None and (now.oom_kills or 0) > kills_before:
        kills = (now.oom_kills or 0) - kills_before
        changes.append(Change(at=now.at, since=before.at, kind="oom", subject=_victims(before, now), amount=kills))
    return changes


def _victims(before: Sample, now: Sample) -> str:
    names = [unit.name for unit in now.units if unit.result == "oom-kill"]
    alive = {process.pid for process in now.processes}
    large = LARGE_SHARE * (before.memory_total or 0)
    if "processes" not in now.unseen:
        names += [each.name for each in before.top("memory") if each.pid not in alive and each.memory >= large]
    return ", ".join(list(dict.fromkeys(names))[:3])


def of_folders(folders: list[FolderSize], at: float) -> list[Change]:
    grown = [folder for folder in folders if folder.grew]
    return [
        Change(at=at, since=max(0, at - folder.seconds), kind="folder", subject=folder.path, amount=folder.grew)
        for folder in grown
    ]


def gap_before(at: float, state: HostState, longest_pause: float) -> list[Change]:
    """For a sample that is about to be kept, the time before it in which none was."""
    if not state.kept_at or (at - state.kept_at <= longest_pause and state.kept_at == state.at):
        return []
    return [Change(at=at, since=state.kept_at, kind="gap", subject=cause_of_gap(state), after=state.why)]


def cause_of_gap(state: HostState) -> str:
    if state.outcome != "sampled":
        return state.outcome
    return "away" if state.kept_at == state.at else "full"
