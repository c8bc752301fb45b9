"""The standard checks of a host itself. No I/O."""

import itertools
import math
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.display.blocks import clip
from bot.oncall.monitor.observations import Blind, EvidenceCommand, Lapse, Observation, Phrase, Seen
from bot.oncall.recorder.story import size
from bot.outpost.disk import is_below
from bot.store.monitoring import DOWN_ROUNDS
from bot.store.samples import BusyProcess, Change, Filesystem, FolderSize, HostState, Sample

RECENT_SAMPLES = 20  # before the present one
RATE_STEP = 5  # samples. A disk is filling only if it grew in each such step, so one large copy is no trend
SHORT_TREND_SECONDS = 900
SHORT_TREND_REACH = 72  # a shorter one, from quick samples, foretells only so many times its own length
QUEUE_PER_CORE = 4
NO_ROOM_PERCENT = 99.5
EVIDENCE_LINES = 4

Resource = Literal["cpu", "memory", "io"]


@dataclass(frozen=True)
class Contact:
    state: HostState
    remote: Mapping[str, HostState]  # of all hosts but the bot's own machine; given only if this one is unreachable


@dataclass(frozen=True)
class SampleView:
    sample: Sample
    earlier: Sequence[Sample] = ()  # in order of time
    changes: Sequence[Change] = ()  # since the sample before
    folders: Sequence[FolderSize] = ()


def down(contact: Contact) -> Seen:
    state = contact.state
    if state.outcome != "unreachable":
        return []
    text = [Phrase("saw_no_answer", count=state.streak, why=state.why)]
    if _all_went_at_once(contact):
        text.append(Phrase("saw_all_down"))
    evidence = []
    if last := state.sample:
        text.append(_last_seen(last, state.at))
        evidence = [_process_line(process) for process in last.top("cpu")[:2] if process.cpu >= 50]
    return [Observation(text, 1 if state.streak >= DOWN_ROUNDS else None, evidence=evidence)]


def _all_went_at_once(contact: Contact) -> bool:
    """A host that was down long before says nothing either way."""
    states = contact.remote.values()
    if any(state.outcome != "unreachable" for state in states):
        return False
    return sum(abs(state.streak - contact.state.streak) <= 2 for state in states) >= 2


def no_samples(contact: Contact) -> Seen:
    state = contact.state
    if state.outcome == "outdated":
        return [Observation([Phrase("saw_outdated")])]
    if state.outcome == "failed":
        return [Observation([Phrase("saw_no_sample", why=state.why)])]
    if state.outcome == "unreachable":
        return [Observation([], None)]
    return []


def space(view: SampleView) -> Seen:
    if not view.sample.filesystems:
        return Blind()
    found = []
    for filesystem in view.sample.filesystems:
        text = [Phrase("saw_space", percent=_percent(filesystem.percent), free=size(filesystem.free or 0))]
        folders = _folder_lines(view, filesystem.mount)
        if not folders:
            text.append(Phrase("saw_no_folders"))
        grade = 1 if folders else 0  # they may be measured only after the alert has begun
        if (filesystem.percent or 0) >= NO_ROOM_PERCENT:
            grade += 2
        found.append(Observation(text, filesystem.percent, filesystem.mount, folders, grade=grade))
    return found


def inodes(view: SampleView) -> Seen:
    found = []
    for filesystem in view.sample.filesystems:
        text = [Phrase("saw_inodes", percent=_percent(filesystem.inodes_percent), free=filesystem.inodes_free or 0)]
        mount = filesystem.mount
        found.append(Observation(text, filesystem.inodes_percent, mount, lookup=_fullest_folders(mount)))
    return found


def _fullest_folders(mount: str) -> EvidenceCommand:
    """By their number of files. The largest folders are seldom those."""
    command = f"du --inodes -S -x {shlex.quote(mount)} | sort -rn | head -n {EVIDENCE_LINES}"
    return EvidenceCommand(command, Phrase("saw_no_counts"))


def filling(view: SampleView) -> Seen:
    """In hours until space or inodes are gone."""
    found = []
    for filesystem in view.sample.filesystems:
        mount = filesystem.mount
        byte_rate = _steady_rate(view, mount, lambda each: each.used)
        inode_rate = _steady_rate(view, mount, lambda each: each.inodes_used)
        if byte_rate is None:
            found.append(Observation([], None, mount))
            continue
        by_bytes = _seconds_left(filesystem.free, byte_rate)
        by_inodes = _seconds_left(filesystem.inodes_free, inode_rate)
        seconds = min(by_bytes, by_inodes)
        watched = view.sample.at - view.earlier[-RECENT_SAMPLES].at
        if seconds == math.inf or (watched < SHORT_TREND_SECONDS and seconds > SHORT_TREND_REACH * watched):
            continue
        if by_bytes <= by_inodes:
            free = size(filesystem.free or 0)
            text = Phrase("saw_filling", time=Lapse(seconds), rate=size(byte_rate * 3600), free=free)
            folders = _folder_lines(view, mount)
            found.append(Observation([text], seconds / 3600, mount, folders, grade=1 if folders else 0))
        else:
            text = Phrase("saw_filling_inodes", time=Lapse(seconds), free=filesystem.inodes_free)
            found.append(Observation([text], seconds / 3600, mount, lookup=_fullest_folders(mount)))
    return found


def _steady_rate(view: SampleView, mount: str, used: Callable[[Filesystem], int | None]) -> float | None:
    """The slowest growth a second among the recent steps. None until there are enough of them."""
    if len(view.earlier) < RECENT_SAMPLES:
        return None
    points = []
    for sample in [*view.earlier[-RECENT_SAMPLES:], view.sample][::RATE_STEP]:
        amount = next((used(each) for each in sample.filesystems if each.mount == mount), None)
        if amount is None:
            return None
        points.append((sample.at, amount))
    return min((more - less) / max(end - start, 0.001) for (start, less), (end, more) in itertools.pairwise(points))


def _seconds_left(free: int | None, rate: float | None) -> float:
    if free is None or rate is None or rate <= 0:
        return math.inf
    return free / rate


def _folder_lines(view: SampleView, mount: str) -> list[str]:
    lines = []
    for folder in view.folders:
        holders = [each.mount for each in view.sample.filesystems if is_below(folder.path, each.mount)]
        if max(holders, key=len, default="") == mount:
            grown = f" (+{size(folder.grew)})" if folder.grew else ""
            lines.append(f"{size(folder.size)}{grown} {folder.path}")
    return lines[:EVIDENCE_LINES]


def hung_mounts(view: SampleView) -> Seen:
    stuck = [_process_line(process) for process in view.sample.processes if process.state == "stuck"]
    hung = [each.mount for each in view.sample.filesystems if each.hung]
    return [Observation([Phrase("saw_hung")], 1, mount, stuck[:EVIDENCE_LINES]) for mount in hung]


def oom_kills(view: SampleView) -> Seen:
    if view.sample.oom_kills is None:
        return Blind()
    found = []
    for change in view.changes:
        if change.kind == "oom":
            text = [Phrase("saw_oom", count=change.amount)]
            if change.subject:
                text.append(Phrase("saw_victims", names=change.subject))
            before = view.earlier[-1] if view.earlier else view.sample  # the victim is still in that one
            found.append(Observation(text, evidence=_top_lines(before, "memory")))
    return found


def memory(view: SampleView) -> Seen:
    sample = view.sample
    if sample.memory is None:
        return Blind()
    text = Phrase("saw_memory", percent=_percent(sample.memory), total=size(sample.memory_total or 0))
    return [Observation([text], sample.memory, evidence=_top_lines(sample, "memory"))]


def cpu_wait(view: SampleView) -> Seen:
    """On a host that is merely fully used, some task waits all the time too. Only a long queue is trouble."""
    sample = view.sample
    if sample.cpu_pressure is not None and (sample.load or 0) < QUEUE_PER_CORE * (sample.cores or 1):
        return []
    return _pressure(sample, sample.cpu_pressure, "cpu")


def memory_wait(view: SampleView) -> Seen:
    return _pressure(view.sample, view.sample.memory_pressure, "memory")


def io_wait(view: SampleView) -> Seen:
    return _pressure(view.sample, view.sample.io_pressure, "io")


def _pressure(sample: Sample, percent: float | None, resource: Resource) -> Seen:
    if percent is None:
        return Blind()
    text = Phrase("saw_pressure", percent=_percent(percent))
    return [Observation([text], percent, evidence=_top_lines(sample, resource))]


def reboot(view: SampleView) -> Seen:
    if not any(change.kind == "reboot" for change in view.changes):
        return []
    text = [Phrase("saw_reboot", time=Lapse(view.sample.uptime or 0))]
    if view.earlier:
        text.append(_last_seen(view.earlier[-1], view.sample.at))
    return [Observation(text)]


def clock(view: SampleView) -> Seen:
    offset = view.sample.clock_offset
    if offset > 0:
        return [Observation([Phrase("saw_clock_ahead", time=Lapse(offset))], offset)]
    if offset < 0:
        return [Observation([Phrase("saw_clock_behind", time=Lapse(-offset))], -offset)]
    return []


def descriptors(view: SampleView) -> Seen:
    """By name, so that the workers of one program are one alert."""
    if "processes" in view.sample.unseen:
        return Blind()
    worst: dict[str, Observation] = {}
    for process in view.sample.processes:
        if not process.descriptors or not process.descriptor_limit:
            continue
        percent = 100 * process.descriptors / process.descriptor_limit
        if process.name not in worst or percent > (worst[process.name].value or 0):
            text = Phrase("saw_descriptors", count=process.descriptors, limit=process.descriptor_limit)
            evidence = [f"{_named(process)}: {clip(process.line, 100)}"]
            worst[process.name] = Observation([text], percent, process.name, evidence)
    return list(worst.values())


def _last_seen(last: Sample, now: float) -> Phrase:
    return Phrase("saw_last_sample", time=Lapse(now - last.at), cpu=_percent(last.cpu), memory=_percent(last.memory))


def _top_lines(sample: Sample, resource: Resource) -> list[str]:
    return [_process_line(process) for process in sample.top(resource)[:EVIDENCE_LINES]]


def _process_line(process: BusyProcess) -> str:
    figures = [f"CPU {process.cpu:.0f}%", size(process.memory)]
    if process.io:
        figures.append(f"I/O {size(process.io)}/s")
    return f"{_named(process)}: {', '.join(figures)}"


def _named(process: BusyProcess) -> str:
    return f"{process.name}[{process.pid}] {process.unit or process.user}".rstrip()


def _percent(value: float | None) -> str:
    return "?" if value is None else f"{value:.0f}%"
