"""A host's past in words, for the model, within a number of characters."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from bot.display.blocks import clip
from bot.hosts.several import some
from bot.oncall.recorder.changes import cause_of_gap
from bot.oncall.recorder.departures import Departure, departures, knows_the_usual
from bot.oncall.recorder.past import HostPast
from bot.oncall.recorder.thinning import gauge_of, named
from bot.store.samples import BusyProcess, Change, Measure, Unseen

MAX_DEPARTURES = 7
MAX_TROUBLES = 12
MAX_REPEATS = 3  # of changes to one thing; the last ones are shown
MAX_TOGETHER = 8  # packages or ports that are named in one line
TOGETHER_SECONDS = 300
MAX_OTHER_USERS = 10
HIGH = 80  # percent of the CPU or the memory, at which its users matter even if it is usual
WRONG_CLOCK = 2  # seconds
Resource = Literal["cpu", "memory", "io"]
_USERS: dict[Resource, int] = {"cpu": 4, "memory": 2, "io": 2}  # how many are described
_ALWAYS_TOLD = ("cpu", "load", "memory", "swap", "net_in", "net_out")
_GAPS = {
    "unreachable": "the host did not answer",
    "outdated": "the host awaited `pocketops hosts update`",
    "failed": "the host gave no sample",
    "away": "the bot was not recording",
    "full": "Redis was nearly full",
}
_UNSEEN: dict[Unseen, str] = {
    "system": "CPU and memory",
    "filesystems": "some filesystems",
    "other_processes": "other accounts' processes",
    "process_io": "the I/O of other accounts' processes",
    "descriptors": "the descriptors of other accounts' processes",
    "oom_kills": "OOM kills",
    "units": "systemd units",
    "files": "some files under the roots (closed, hung or too many)",
    "folders": "the sizes of some folders",
}
_BATCHED = ("package", "port")
# Where not all changes fit, the first kinds here are the last to go.
_WORTH = (
    *("reboot", "oom", "gap", "link", "file", "unit", "container"),
    *("folder", "package", "sudo", "port", "journal", "login"),
)


@dataclass(frozen=True)
class Story:
    text: str
    summary: str  # its main lines
    is_quiet: bool  # it was recorded throughout, and nothing departed or changed


@dataclass(frozen=True)
class Narrator:
    past: HostPast
    zone: ZoneInfo
    longest_pause: float
    brief: bool = False  # then it names the top users only of what departed or is high

    def story(self, room: int) -> Story:
        past = self.past
        found = departures(past.periods, past.earlier)
        departed = [self._departure(each) for each in found]
        troubles = self._troubles()
        gaps = self._open_gap()
        lines = [*self._coverage(), *gaps, *self._unseen()]
        lines += _section("Departures from the usual", departed, MAX_DEPARTURES, room // 4)
        lines += _section("In trouble", troubles, MAX_TROUBLES, room // 6)
        background = _section("Top users", self._users(self._resources(found)), 12, room // 3)
        if past.periods:
            background.append(clip(self._levels(), room // 8))
        if past.periods and not knows_the_usual(past.periods, past.earlier):
            lines.append("There are too few samples to tell what is usual.")
        elif past.periods and not departed:
            lines.append("No level departed from the usual.")
        changed = self._changes(room - sum(len(line) + 1 for line in lines + background) - 100)
        if changed:
            lines += ["Changes:", *changed]
        else:
            lines.append("No changes were seen.")
        lines += background
        latest = [self._change(change) for change in sorted(past.changes, key=_worth)[:1]]
        main = [*gaps, *troubles[:1], *departed[:1], *latest]
        is_quiet = not (main or past.unrecorded or past.unasked)
        return Story("\n".join(lines), "\n".join(clip(line, 200) for line in main[:3]), is_quiet)

    def when(self, at: float) -> str:
        moment = datetime.fromtimestamp(at, self.zone)
        span = self.past.span
        days = {datetime.fromtimestamp(each, self.zone).date() for each in (span.start, span.end, at)}
        if len(days) > 1:
            return f"{moment:%m-%d %H:%M}"
        return f"{moment:%H:%M:%S}"

    def _between(self, start: float, end: float) -> str:
        if self.when(start) == self.when(end):
            return self.when(end)
        return f"{self.when(start)} to {self.when(end)}"

    def _coverage(self) -> list[str]:
        past = self.past
        lines = []
        if past.unrecorded:
            when = "this span" if not past.periods else f"the time before {self.when(past.unrecorded.end)}"
            line = f"There is no recording of {when}, so its levels and processes are unknown."
            if not past.unasked:
                line += " Its changes come from file times, the package log and the journal."
            lines.append(line)
        if past.is_thinned:
            lines.append("Read as half-hours with their peaks. A shorter span in the last two days gives each sample.")
        if past.unasked:
            lines.append(f"The host could not be asked for what is not stored: {past.unasked}")
        if past.traces_unseen:
            lines.append(f"Could not read for that time: {', '.join(past.traces_unseen)}.")
        return lines

    def _open_gap(self) -> list[str]:
        state = self.past.state
        pause = self.past.span.end - state.kept_at
        if not state.kept_at or pause <= 0 or (pause <= self.longest_pause and state.outcome == "sampled"):
            return []
        return [f"No samples since {self.when(state.kept_at)}: {_GAPS[cause_of_gap(state)]}."]

    def _unseen(self) -> list[str]:
        samples = self.past.samples
        if not samples and self.past.periods and self.past.state.sample:
            samples = [self.past.state.sample]
        unseen = sorted({name for sample in samples for name in sample.unseen})
        if not unseen:
            return []
        return [f"Not seen by this account: {'; '.join(_UNSEEN.get(name, name) for name in unseen)}."]

    def _departure(self, departure: Departure) -> str:
        level = departure.level
        verb = "fell to" if departure.fell else "peaked at"
        line = f"{self._between(departure.start, departure.end)} {gauge_of(level).title} {verb} "
        line += f"{amount(level, departure.value)} at {self.when(departure.extreme.at)}"
        line += f", usually {amount(level, departure.usual)}"
        if departure.extreme.who and not departure.fell:
            line += f"; top user {departure.extreme.who}"
        if departure.lasts:
            line += "; still so at the end"
        if departure.times > 1:
            line += f"; the furthest of {departure.times} times"
        return line

    def _troubles(self) -> list[str]:
        times: dict[str, list[float]] = defaultdict(list)
        for period in self.past.periods:
            for trouble in period.troubles:
                times[trouble] += [period.start, period.end]
        lines = [f"{self._between(min(seen), max(seen))} {trouble}" for trouble, seen in times.items()]
        units = {unit.name: unit for sample in self.past.samples for unit in sample.units}
        for unit in units.values():
            if unit.restarts:
                lines.append(f"{unit.name} had {unit.restarts} automatic restarts in all")
            if unit.result:
                lines.append(f"{unit.name} last ended with {unit.result}")
        offset = max((sample.clock_offset for sample in self.past.samples), key=abs, default=0)
        if abs(offset) >= WRONG_CLOCK:
            lines.append(f"its clock was {abs(offset):.0f} s {'ahead of' if offset > 0 else 'behind'} the bot's")
        return lines

    def _levels(self) -> str:
        periods = self.past.periods
        parts = []
        for level in periods[-1].levels:
            measures = [period.levels[level] for period in periods if level in period.levels]
            peak = max(measure.peak for measure in measures)
            is_high = gauge_of(level).unit == "%" and peak > 50
            if is_high or level in _ALWAYS_TOLD or (level.startswith("space ") and peak >= 1):
                median = statistics.median(measure.mean for measure in measures)
                parts.append(f"{gauge_of(level).title} {amount(level, median)}/{amount(level, peak)}")
        return f"Levels (median/peak): {', '.join(parts)}."

    def _resources(self, found: list[Departure]) -> list[Resource]:
        """Those whose users are worth naming."""
        if not self.brief:
            return list(_USERS)
        levels = [departure.level for departure in found]
        levels += [level for level in ("cpu", "memory", "disk_busy") if self._peak(level).peak >= HIGH]
        return [by for by in _USERS if any(gauge_of(level).user == by for level in levels)]

    def _peak(self, level: str) -> Measure:
        measures = [period.levels[level] for period in self.past.periods if level in period.levels]
        return max(measures, key=lambda measure: measure.peak, default=Measure(mean=0, peak=0, at=0))

    def _users(self, resources: list[Resource]) -> list[str]:
        if self.past.samples:
            return [line for by in resources for line in self._users_of(by, _USERS[by])]
        lines = []
        for level in ("cpu", "memory", "disk_write"):
            highest = self._peak(level)
            if highest.who and gauge_of(level).user in resources:
                lines.append(f"{gauge_of(level).title}: {highest.who}, at the peak of {self.when(highest.at)}")
        return lines

    def _users_of(self, by: Resource, most: int) -> list[str]:
        """Half are those that used most in all, and half those that used most at once."""
        seen: dict[str, list[tuple[float, BusyProcess]]] = defaultdict(list)
        for sample in self.past.samples:
            for process in sample.top(by):
                seen[named(process)].append((sample.at, process))
        uses = {name: [getattr(process, by) for _, process in sightings] for name, sightings in seen.items()}
        in_all = sorted(uses, key=lambda name: -sum(uses[name]))
        at_once = sorted(uses, key=lambda name: -max(uses[name]))
        lines = []
        ranked = list(dict.fromkeys([*in_all[: most // 2], *at_once]))
        for name in ranked[:most]:
            at, process = max(seen[name], key=lambda sighting: getattr(sighting[1], by))
            if by == "cpu":
                peak = f"CPU: {name} {process.cpu:.0f}% of a core"
            elif by == "memory":
                peak = f"memory: {name} {size(process.memory)}"
            else:
                peak = f"I/O: {name} {size(process.io or 0)}/s"
            during = self._between(seen[name][0][0], seen[name][-1][0])
            lines.append(f"{peak} at {self.when(at)}, seen {during}, pid {process.pid}: {clip(process.line, 90)}")
        if by == "cpu" and ranked[most:]:  # on a busy host, the one that is sought may not be among the first
            others = [f"{seen[name][0][1].name} {max(uses[name]):.0f}%" for name in in_all if name in ranked[most:]]
            lines.append(f"CPU, others at their peaks: {some(others, MAX_OTHER_USERS)}")
        return lines

    def _changes(self, room: int) -> list[str]:
        """In order of time. What does not fit is counted."""
        shown = []
        left_out: dict[str, int] = defaultdict(int)
        repeats: dict[tuple[str, str], int] = defaultdict(int)
        for change, *others in _batches(sorted(self.past.changes, key=_worth)):
            line = self._batch([change, *others]) if others else self._change(change)
            thing = (change.kind, "" if change.kind in _BATCHED else change.subject)
            repeats[thing] += 1
            if len(line) > room and change.lines:
                line = self._change(change.model_copy(update={"lines": ["… its lines do not fit"]}))
            if len(line) > room or repeats[thing] > MAX_REPEATS:
                left_out[change.kind] += 1 + len(others)
                continue
            room -= len(line) + 3
            shown.append((change.at, f"- {line}"))
        lines = [line for _, line in sorted(shown)]
        if left_out:
            counts = ", ".join(f"{count} {kind}" for kind, count in left_out.items())
            lines.append(f"- Left out, as earlier or repeated: {counts}. Ask for a shorter span.")
        return lines

    def _change(self, change: Change) -> str:
        when = self._between(change.since or change.at, change.at)
        return "\n    ".join([f"{when} {what_changed(change)}", *change.lines])

    def _batch(self, changes: list[Change]) -> str:
        when = self._between(min(change.since or change.at for change in changes), changes[0].at)
        named = [f"{change.subject} {_how(change)}" for change in changes]
        return f"{when} {len(changes)} {changes[0].kind}s: {some(named, MAX_TOGETHER)}"


def _batches(changes: list[Change]) -> list[list[Change]]:
    """The packages of one upgrade are told in one line, and so are ports. Each kind comes with its latest first."""
    batches: list[list[Change]] = []
    for change in changes:
        lead = batches[-1][0] if batches else None
        is_alike = lead and lead.kind == change.kind and change.kind in _BATCHED and lead.subject and change.subject
        if lead and is_alike and lead.at - change.at <= TOGETHER_SECONDS:
            batches[-1].append(change)
        else:
            batches.append([change])
    return batches


def what_changed(change: Change) -> str:
    kind = change.kind
    subject = change.subject
    if kind == "gap":
        return f"no samples: {_GAPS.get(subject, subject)}"
    if kind == "reboot":
        return "the host booted"
    if kind == "oom":
        return f"OOM kills: {change.amount}" + (f", probably of {subject}" if subject else "")
    if kind == "folder":
        return f"{subject} grew by {size(change.amount)}"
    if kind == "login":
        return f"{subject} logged in from {change.after}"
    if kind == "sudo":
        return f"{subject} ran sudo {change.after}"
    if kind == "journal":
        return f"journal: {subject}"
    if change.amount:
        return f"{change.amount} more {kind} changes"
    return f"{kind} {subject} {_how(change)}"


def _how(change: Change) -> str:
    """A value of ? was not known."""
    shows_values = change.kind != "file" and change.after != "?"
    if not change.after:
        return "stopped" if change.kind in ("unit", "container") else "is gone"
    if not change.before:
        return f"is new: {change.after}" if shows_values else "is new"
    if not shows_values:
        return "changed"
    if change.before == "?" or change.after == "restarted":
        return f"-> {change.after}"
    return f"{change.before} -> {change.after}"


def _worth(change: Change) -> tuple[int, float]:
    return _WORTH.index(change.kind), -change.at


def _section(title: str, lines: list[str], most: int, room: int) -> list[str]:
    shown: list[str] = []
    for line in lines[:most]:
        room -= len(line) + 3
        if room < 0 and shown:
            break
        shown.append(f"- {line}")
    if len(shown) < len(lines):
        shown.append(f"- and {len(lines) - len(shown)} more")
    return [f"{title}:", *shown] if shown else []


def amount(level: str, value: float) -> str:
    unit = gauge_of(level).unit
    if unit == "B/s":
        return f"{size(value)}/s"
    if unit == "%":
        return f"{value:.0f}%"
    return f"{value:.1f}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
