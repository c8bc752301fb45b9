"""Gathers what is known of one host over a span: from Redis, and from the host for what Redis does not hold."""

import asyncio
import time
from dataclasses import dataclass, field

from bot.agent.spans import Span
from bot.hosts.host import Host
from bot.masking import Secrets
from bot.oncall.recorder import changes
from bot.oncall.recorder.changes import SurveyWindow
from bot.oncall.recorder.replies import ChangesReply, TracesReply
from bot.oncall.recorder.scribe import NoReply, ask, longest_pause, survey_order
from bot.oncall.recorder.thinning import PERIOD_SECONDS, period_of
from bot.store.connection import DAY
from bot.store.recordings import Recordings
from bot.store.samples import Change, HostState, Period, Sample

MAX_SAMPLES = 1500  # for all the hosts of a call; a span with more is read thinned
USUAL_SAMPLES = 30
ASK_SECONDS = 8


@dataclass
class HostPast:
    host: str
    span: Span
    state: HostState
    samples: list[Sample] = field(default_factory=list)
    periods: list[Period] = field(default_factory=list)  # the whole span: a sample each, or thinned
    earlier: list[Period] = field(default_factory=list)  # before the span, to tell what is usual
    changes: list[Change] = field(default_factory=list)
    unrecorded: Span | None = None  # the start of the span, or all of it
    traces_unseen: list[str] = field(default_factory=list)
    unasked: str = ""  # why the host could not add to what was stored

    @property
    def is_thinned(self) -> bool:
        return len(self.periods) > len(self.samples)


@dataclass(frozen=True)
class Archive:
    recordings: Recordings
    secrets: Secrets
    every: float

    async def stored(self, host: str, span: Span, among: int = 1) -> HostPast:
        """`among` is how many hosts are read in this call."""
        read = self.recordings
        past = HostPast(host, span, await read.state(host))
        if await read.count_samples(host, span.start, span.end) <= max(MAX_SAMPLES // among, 60):
            past.samples = await read.samples(host, span.start, span.end)
        just_before = await read.latest_samples(host, max(USUAL_SAMPLES // among, 3), before=span.start)
        thinned = await read.periods(host, span.start - max(2 * DAY / among, DAY / 4), span.end)
        if past.state.period and past.state.period.start <= span.end:
            thinned.append(past.state.period)
        inside = [period for period in thinned if period.end >= span.start]
        if past.samples and just_before:
            inside = []
        elif past.samples:  # the samples may not reach back to the start
            inside = [period for period in inside if period.start < past.samples[0].at]
        elif just_before and not await read.count_samples(host, span.start, span.end):
            inside = []  # it lies in a gap, though a half-hour may reach into it
        past.periods = inside + await asyncio.to_thread(lambda: list(map(period_of, past.samples)))
        past.earlier = [period for period in thinned if period.end < span.start]
        if len(past.earlier) < 4:
            past.earlier += map(period_of, just_before)
        past.changes = [each for each in await read.changes(host, span.start) if (each.since or each.at) <= span.end]
        if not past.periods:
            past.unrecorded = span
        elif not past.earlier and past.periods[0].start > span.start:
            past.unrecorded = Span(span.start, past.periods[0].start)
        return past

    async def whole(self, host: Host, span: Span, among: int, seconds: float = ASK_SECONDS) -> HostPast:
        past = await self.stored(host.name, span, among)
        state = past.state
        if state.outcome != "sampled" and time.time() - state.at < longest_pause(self.every) + ASK_SECONDS:
            past.unasked = state.why
            return past
        try:
            async with asyncio.timeout(seconds):
                await self._add_the_latest(host, past)
                await self._add_traces(host, past)
        except NoReply as error:
            past.unasked = str(error)
        except TimeoutError:
            past.unasked = f"it did not answer within {seconds:g} s."
        past.changes.sort(key=lambda change: change.at)
        return past

    async def _add_the_latest(self, host: Host, past: HostPast) -> None:
        """The deploy behind an alert is often newer than the last survey."""
        state = past.state
        if not past.periods or not state.sample or not 0 < state.surveyed_at < past.span.end:
            return
        reply = await ask(host, "changes", survey_order(state), ChangesReply, self.secrets)
        window = SurveyWindow(state.surveyed_at, time.time(), state.sample.clock_offset)
        found = (await changes.compare(self.recordings, host.name, reply.survey, window)).changes
        if (await self.recordings.state(host.name)).surveyed_at != state.surveyed_at:  # a round stored them meanwhile
            found += await self.recordings.changes(host.name, state.surveyed_at - 1)
        known = {(each.kind, each.subject, each.after, round(each.at)) for each in past.changes}
        for change in found:
            key = (change.kind, change.subject, change.after, round(change.at))
            if key not in known and change.at >= past.span.start and (change.since or change.at) <= past.span.end:
                known.add(key)
                past.changes.append(change)

    async def _add_traces(self, host: Host, past: HostPast) -> None:
        if not past.unrecorded:
            return
        offset = past.state.sample.clock_offset if past.state.sample else 0
        order = {"start": past.unrecorded.start + offset, "end": past.unrecorded.end + offset}
        reply = await ask(host, "traces", order, TracesReply, self.secrets)
        known = {(change.kind, change.subject, round(change.at)) for change in past.changes}
        found = [event.change(offset) for event in reply.events]
        past.changes += [change for change in found if (change.kind, change.subject, round(change.at)) not in known]
        past.traces_unseen = reply.unseen

    def resolution(self, past: HostPast) -> float:
        """Seconds in which there should be a value."""
        return PERIOD_SECONDS if past.is_thinned else 2 * self.every
