"""One round of one host: it is asked for a sample, and all that follows from the answer is one write."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from secrets import token_hex
from typing import Any

from bot.agent.tools import Context, Person, ToolError
from bot.hosts.host import Host
from bot.masking import Secrets
from bot.oncall.recorder import changes, thinning
from bot.oncall.recorder.changes import SurveyWindow
from bot.oncall.recorder.replies import BadReply, SampleReply, Shape, SurveyReply, read_reply
from bot.oncall.recorder.rounds import Observer, Round
from bot.outpost.protocol import Request
from bot.store import recordings
from bot.store.connection import Batch, Store
from bot.store.recordings import Recordings
from bot.store.samples import Change, HostState, Outcome, Sample

log = logging.getLogger(__name__)

SURVEY_EVERY = 5  # samples
WHY_CHARS = 300
LEAST_OFFSET = 0.5  # seconds; a smaller one is noise
_NOBODY = Context(Person(0, "operator"))


class NoReply(Exception):
    def __init__(self, outcome: Outcome, why: str) -> None:
        super().__init__(why)
        self.outcome = outcome


async def ask(host: Host, task: str, arguments: dict[str, Any], shape: type[Shape], secrets: Secrets) -> Shape:
    """Raises NoReply. These requests are the bot's own and take no person's words, so they pass no toolbox."""

    def worded(why: str) -> str:
        return " ".join(secrets.mask_start(why.encode(errors="replace").decode(), WHY_CHARS).split())

    try:
        response = await host.ask(Request("task", task, arguments=arguments), _NOBODY)
    except ToolError as error:
        raise NoReply("unreachable", worded(str(error))) from None
    if response.status == "refused":  # only an outpost that does not know the task refuses it
        raise NoReply("outdated", worded(response.text))
    if response.status != "done":
        raise NoReply("failed", worded(response.text))
    try:
        return await asyncio.to_thread(read_reply, shape, response.data, secrets)
    except BadReply as error:
        raise NoReply("failed", str(error)) from None


def survey_order(state: HostState) -> dict[str, Any]:
    return {"survey": True, "digests": state.digests, "events_since": state.events_until}


def longest_pause(every: float) -> float:
    """Between two samples, before it is a gap."""
    return 2 * every + 5


@dataclass(frozen=True)
class Scribe:
    store: Store
    secrets: Secrets
    every: float
    observers: Sequence[Observer] = ()

    async def record(self, host: Host, has_room: bool = True) -> None:
        """With no room, only the host's state and what the observers add are written."""
        shelf = Recordings(self.store)
        before = await shelf.state(host.name)
        order: dict[str, Any] = {"every": self.every}
        if before.until_survey <= 0 or before.outcome != "sampled":
            order |= survey_order(before)
        batch = Batch()
        batch.drains = not has_room
        asked = time.time()
        try:
            reply = await ask(host, "sample", order, SampleReply, self.secrets)
        except NoReply as error:
            done = Round(host.name, _after(before, error.outcome, str(error)), before)
        else:
            state = _after(before, "sampled")
            reply.sample.at = state.at
            reply.sample.clock_offset = _clock_offset(asked, reply, state.at)
            done = await self._sampled(batch, Round(host.name, state, before), reply, has_room)
        recordings.put_state(batch, host.name, done.state, replacing=before)
        for observer in self.observers:
            await _tell(observer, batch, done)
        if await self.store.commit(batch, f"recording:{host.name}", token_hex(8), keep=600):
            await shelf.trim(host.name)

    async def _sampled(self, batch: Batch, begun: Round, reply: SampleReply, has_room: bool) -> Round:
        state = begun.state
        sample = reply.sample
        found = changes.of_samples(begun.before.sample, sample)
        state.until_survey -= 1
        if reply.survey and has_room:  # with no room, its changes are found by the first survey that has
            found += await self._surveyed(batch, begun, sample, reply.survey)
        if reply.survey:
            state.until_survey = SURVEY_EVERY - 1
        if reply.folders is not None:
            state.folders = reply.folders
            found += changes.of_folders(reply.folders, sample.at)
        sample.unseen = sorted({*sample.unseen, *state.survey_unseen})
        state.sample = sample
        if has_room:
            found += changes.gap_before(sample.at, begun.before, longest_pause(self.every))
            recordings.add_sample(batch, begun.host, sample)
            recordings.add_changes(batch, begun.host, found)
            state.kept_at = sample.at
            _thin(batch, begun.host, state, sample)
        return Round(begun.host, state, begun.before, found)

    async def _surveyed(self, batch: Batch, begun: Round, sample: Sample, survey: SurveyReply) -> list[Change]:
        state = begun.state
        window = SurveyWindow(state.surveyed_at, sample.at, sample.clock_offset)
        compared = await changes.compare(Recordings(self.store), begun.host, survey, window)
        state.survey_unseen = list(survey.unseen)
        for name, items in compared.stock.items():
            if recordings.put_stock(batch, begun.host, name, items):
                state.digests[name] = survey.parts[name].digest
            else:
                state.digests.pop(name, None)
                state.survey_unseen.append("packages" if name == "packages" else "files")
        state.surveyed_at = sample.at
        state.events_until = survey.events_until or state.events_until
        earlier = begun.before.sample
        if not earlier or not ({"units", "containers", "ports"} & set(sample.unseen)) - set(earlier.unseen):
            recordings.put_map(batch, begun.host, survey.map)  # not after a passing failure, which would empty it
        return compared.changes


def _after(before: HostState, outcome: Outcome, why: str = "") -> HostState:
    state = before.model_copy(update={"at": round(time.time(), 3), "outcome": outcome, "why": why})
    state.digests = dict(before.digests)
    if before.streak and before.outcome == outcome:
        state.streak += 1
    else:
        state.streak = 1
        state.since = state.at
    return state


def _clock_offset(asked: float, reply: SampleReply, answered: float) -> float:
    """Only as much as a slow network cannot explain."""
    if reply.replied - answered > LEAST_OFFSET:
        return round(reply.replied - answered, 1)
    if asked - reply.received > LEAST_OFFSET:
        return round(reply.received - asked, 1)
    return 0


def _thin(batch: Batch, host: str, state: HostState, sample: Sample) -> None:
    latest = thinning.period_of(sample)
    if state.period and thinning.is_in(state.period, sample.at):
        state.period = thinning.merged(state.period, latest)
        return
    if state.period:
        recordings.add_period(batch, host, state.period)
    state.period = latest


async def _tell(observer: Observer, batch: Batch, done: Round) -> None:
    """An observer's fault costs no sample."""
    written = len(batch.commands)
    try:
        await observer(batch, done)
    except Exception:
        log.exception("An observer of %s failed", done.host)
        del batch.commands[written:]
        batch.lighter = {place: command for place, command in batch.lighter.items() if place < written}
