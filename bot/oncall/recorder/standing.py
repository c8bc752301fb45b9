"""How hosts stand, in the bot's own words and on one screen of a phone."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from bot.display.blocks import clip
from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.incidents.wording import duration
from bot.oncall.recorder.story import size
from bot.oncall.recorder.thinning import named
from bot.store.samples import HostState, Sample, Unseen

MAX_LINES = 18
HIGH = 90  # percent
NEARLY_GONE = 97
HIGH_PRESSURE = 40
WRONG_CLOCK = 30  # seconds
ICONS = ("🔴", "🟡", "⚪", "🟢")  # the gravest first
_UNSEEN: dict[Unseen, str] = {
    "system": "unseen_system",
    "filesystems": "unseen_filesystems",
    "processes": "unseen_processes",
    "other_processes": "unseen_other_processes",
    "process_io": "unseen_process_io",
    "descriptors": "unseen_descriptors",
    "pressure": "unseen_pressure",
    "oom_kills": "unseen_oom_kills",
    "units": "unseen_units",
    "containers": "unseen_containers",
    "ports": "unseen_ports",
    "packages": "unseen_packages",
    "files": "unseen_files",
    "logins": "unseen_logins",
    "sudo": "unseen_sudo",
    "folders": "unseen_folders",
}


@dataclass(frozen=True)
class Concern:
    icon: str
    text: str


@dataclass(frozen=True)
class StatusScreen:
    language: str
    longest_pause: float

    def of_all(self, states: Mapping[str, HostState]) -> str:
        concerns = {host: self._concerns(state) for host, state in states.items()}
        ranked = sorted(states, key=lambda host: (ICONS.index(_icon(concerns[host])), host))
        lines: list[str] = []
        rest = list(ranked)
        while rest and len(lines) < MAX_LINES - len(ICONS) - 1:
            host = rest.pop(0)
            lines += self._in_brief(host, states[host], concerns[host])
        for icon in ICONS:
            alike = [host for host in rest if _icon(concerns[host]) == icon]
            if alike:
                lines.append(f"{icon} {some(alike, 3)}")
        return "\n".join([*lines, "", say(self.language, "status_hint", host=ranked[0])])

    def of_one(self, host: str, state: HostState) -> str:
        concerns = self._concerns(state)
        lines = [f"{_icon(concerns)} {host}", *(concern.text for concern in concerns[:6])]
        if state.why:
            lines.append(state.why)
        sample = state.sample
        if not sample:
            return "\n".join(lines)
        lines += ["", say(self.language, "status_as_of", ago=self._ago(sample.at)), self._figures(sample)]
        if sample.uptime is not None and sample.load is not None:
            up = duration(sample.uptime, self.language)
            lines.append(say(self.language, "status_load", load=sample.load, cores=sample.cores, up=up))
        sized = [each for each in sample.filesystems if each.percent is not None]
        for each in sorted(sized, key=lambda each: -(each.percent or 0))[:4]:
            free = size(each.free or 0)
            lines.append(say(self.language, "status_mount", mount=each.mount, used=_percent(each.percent), free=free))
        for process in sample.top("cpu")[:2]:
            lines.append(say(self.language, "status_top_cpu", who=named(process), used=_percent(process.cpu)))
        for process in sample.top("memory")[:2]:
            lines.append(say(self.language, "status_top_memory", who=named(process), used=size(process.memory)))
        if sample.unseen:
            unseen = ", ".join(say(self.language, _UNSEEN[name]) for name in sample.unseen)
            lines.append(say(self.language, "status_unseen", what=unseen))
        return "\n".join(lines)

    def _in_brief(self, host: str, state: HostState, concerns: list[Concern]) -> list[str]:
        heading = f"{_icon(concerns)} {host}"
        if not state.sample or self._absence(state):
            return [f"{heading} · {concerns[0].text}"]
        lines = [f"{heading} · {self._figures(state.sample)}"]
        if concerns:
            more = f" (+{len(concerns) - 1})" if len(concerns) > 1 else ""
            lines.append(f"      {clip(concerns[0].text, 60)}{more}")
        return lines

    def _figures(self, sample: Sample) -> str:
        fullest = max((each.percent for each in sample.filesystems if each.percent is not None), default=None)
        cpu = _percent(sample.cpu)
        return say(self.language, "status_figures", cpu=cpu, memory=_percent(sample.memory), disk=_percent(fullest))

    def _concerns(self, state: HostState) -> list[Concern]:
        absence = self._absence(state)
        if absence:
            return [absence]
        found = self._concerns_in(state.sample) if state.sample else []
        return sorted(found, key=lambda concern: ICONS.index(concern.icon))

    def _absence(self, state: HostState) -> Concern | None:
        if not state.at:
            return Concern("⚪", say(self.language, "status_not_yet"))
        if state.outcome == "unreachable":
            return Concern("🔴", say(self.language, "status_unreachable", ago=self._ago(state.since)))
        if state.outcome == "outdated":
            return Concern("⚪", say(self.language, "status_outdated"))
        if state.outcome == "failed" or time.time() - state.at > self.longest_pause:
            last = state.sample.at if state.sample else state.since
            return Concern("⚪", say(self.language, "status_stale", ago=self._ago(last)))
        return None

    def _concerns_in(self, sample: Sample) -> list[Concern]:
        found = []

        def add(icon: str, key: str, **values: object) -> None:
            found.append(Concern(icon, say(self.language, key, **values)))

        for each in sample.filesystems:
            if each.hung:
                add("🔴", "status_hung", mount=each.mount)
            for key, used in (("status_space", each.percent), ("status_inodes", each.inodes_percent)):
                if used and used >= HIGH:
                    add("🔴" if used >= NEARLY_GONE else "🟡", key, mount=each.mount, used=_percent(used))
        for unit in sample.units:
            if unit.state == "failed":
                add("🟡", "status_failed", name=unit.name)
            else:
                add("🔴", "status_restarting", name=unit.name, count=unit.restarts)
        for process in sample.processes:
            if process.descriptor_limit:
                add(
                    "🟡",
                    "status_descriptors",
                    name=process.name,
                    open=process.descriptors,
                    most=process.descriptor_limit,
                )
            if process.state == "stuck":
                add("🟡", "status_stuck", name=process.name)
        highs = {"status_cpu": sample.cpu, "status_memory": sample.memory, "status_conntrack": sample.conntrack}
        for key, used in highs.items():
            if used and used >= HIGH:
                add("🟡", key, used=_percent(used))
        pressures = {"status_memory_pressure": sample.memory_pressure, "status_io_pressure": sample.io_pressure}
        for key, used in pressures.items():
            if used and used >= HIGH_PRESSURE:
                add("🟡", key, used=_percent(used))
        if abs(sample.clock_offset) >= WRONG_CLOCK:
            add("🟡", "status_clock", offset=duration(abs(sample.clock_offset), self.language))
        return found

    def _ago(self, at: float) -> str:
        return duration(time.time() - at, self.language)


def _icon(concerns: list[Concern]) -> str:
    return concerns[0].icon if concerns else "🟢"


def _percent(value: float | None) -> str:
    return "?" if value is None else f"{value:.0f}%"
