"""Each morning, one silent message on the night. No model takes part."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.display.texts import say
from bot.hosts.several import some
from bot.oncall.incidents.wording import clock, duration, incident_title
from bot.oncall.monitor import coverage
from bot.oncall.monitor.examiner import Examiner
from bot.oncall.monitor.places import Places
from bot.oncall.watches.schedules import next_run
from bot.store import absences, heartbeats, incidents, monitoring, outbox
from bot.store.connection import Batch, Store
from bot.store.monitoring import Subscription
from bot.store.outbox import Post
from bot.store.recordings import Recordings
from bot.store.samples import Change, HostState, Period
from bot.store.work import Lease

MORNING = "0 8 * * *"
NIGHT_SECONDS = 12 * 3600
MAX_INCIDENTS = 6
MAX_NAMES = 4
_PEAKS = {"cpu": "night_cpu", "memory": "night_memory"}
_CHANGES = {"reboot": "night_reboots", "package": "night_packages", "file": "night_files", "link": "night_links"}


@dataclass(frozen=True)
class HostNight:
    state: HostState
    periods: Sequence[Period]
    changes: Sequence[Change]


def next_morning(after: float, zone: ZoneInfo) -> float:
    return next_run(MORNING, after, zone)


@dataclass
class MorningSummary(Feature):
    store: Store
    places: Places
    examiner: Examiner
    zone: ZoneInfo

    def __post_init__(self) -> None:
        self.jobs = {"monitor_summary": self._send}

    async def _send(self, lease: Lease) -> None:
        if not await monitoring.subscriptions(self.store):
            return
        now = time.time()
        due = await monitoring.summary_due(self.store)
        batch = Batch()
        if due <= now:
            start = due - NIGHT_SECONDS
            nights = await self._nights(start, now)
            for listener in await self.examiner.listeners():
                blocks = [Text("\n".join(lines)) for lines in await self._sections(listener, nights, start) if lines]
                outbox.send(batch, listener.chat, Post(blocks=blocks, silent=True, language=listener.language))
            due = next_morning(now, self.zone)
        monitoring.plan_summary(batch, due)
        await lease.write(batch, release=True)

    async def _nights(self, start: float, end: float) -> dict[str, HostNight]:
        recordings = Recordings(self.store)
        nights = {}
        for place in self.places.of_kind("host"):
            state = await recordings.state(place.name)
            periods = await recordings.periods(place.name, start, end)
            if state.period and state.period.end >= start:
                periods.append(state.period)
            nights[place.name] = HostNight(state, periods, await recordings.changes(place.name, start, end))
        return nights

    async def _sections(self, listener: Subscription, nights: Mapping[str, HostNight], start: float) -> list[list[str]]:
        language = listener.language
        heading = [say(language, "night_heading", start=clock(start, self.zone).words)]
        away = sum(each.end - max(each.start, start) for each in await absences.recent(self.store) if each.end > start)
        if away >= 60:
            heading.append(say(language, "night_away", time=duration(away, language)))
        return [
            heading + await self._incident_lines(listener, start),
            host_lines(nights, language) + await self._job_lines(listener),
            await coverage.blind_spots(self.store, self.places, language),
        ]

    async def _incident_lines(self, listener: Subscription, start: float) -> list[str]:
        ids = await incidents.lasting_past(self.store, listener.chat, start)
        if not ids:
            return [say(listener.language, "night_quiet")]
        latest = await incidents.load(self.store, ids[::-1][:MAX_INCIDENTS])  # so the open ones come first
        lines = [incident_title(incident, listener.language) for incident in latest]
        if len(ids) > len(latest):
            lines.append(say(listener.language, "alerts_more", count=len(ids) - len(latest)))
        return lines

    async def _job_lines(self, listener: Subscription) -> list[str]:
        jobs = await heartbeats.of_chat(self.store, listener.chat)
        if not jobs:
            return []
        sound = [job for job in jobs if job.succeeded and not job.missed and not job.failed]
        return [say(listener.language, "night_jobs", sound=len(sound), count=len(jobs))]


def host_lines(nights: Mapping[str, HostNight], language: str) -> list[str]:
    if not nights:
        return []
    lacking = [name for name, night in nights.items() if night.state.outcome != "sampled" or not night.periods]
    lines = [say(language, "night_hosts", sampled=len(nights) - len(lacking), count=len(nights))]
    if lacking:
        lines.append(say(language, "night_unsampled", names=some(lacking, MAX_NAMES)))
    for level, key in _PEAKS.items():
        peaks = []
        for name, night in nights.items():
            peaks += [(period.levels[level], name) for period in night.periods if level in period.levels]
        if peaks:
            measure, name = max(peaks, key=lambda peak: peak[0].peak)
            lines.append(say(language, key, percent=measure.peak, where=" · ".join(filter(None, [name, measure.who]))))
    disks = []
    for name, night in nights.items():
        if night.state.sample and name not in lacking:
            disks += [
                (each.percent, f"{name} · {each.mount}") for each in night.state.sample.filesystems if each.percent
            ]
    if disks:
        percent, where = max(disks)
        lines.append(say(language, "night_disk", percent=percent, where=where))
    for kind, key in _CHANGES.items():
        if names := [name for name, night in nights.items() if any(change.kind == kind for change in night.changes)]:
            lines.append(say(language, key, names=some(names, MAX_NAMES)))
    return lines
