"""Runs the standard checks at each of the recorder's rounds, and offers them when a host has been added."""

from dataclasses import dataclass

from bot.display.blocks import Text
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.oncall.monitor.commands import on_button
from bot.oncall.monitor.examiner import Examiner, look
from bot.oncall.monitor.on_hosts import RECENT_SAMPLES, Contact, SampleView
from bot.oncall.monitor.standard import OF_CONTACT, OF_SAMPLE
from bot.oncall.recorder.rounds import Round
from bot.store import monitoring, outbox
from bot.store.connection import Batch, Store
from bot.store.monitoring import CheckedPlace
from bot.store.outbox import Post
from bot.store.people import People
from bot.store.recordings import Recordings
from bot.store.samples import HostState

OFFER_SECONDS = 600  # hosts that are added together get one offer


@dataclass(frozen=True)
class HostChecks:
    store: Store
    people: People
    fleet: Fleet
    examiner: Examiner

    async def start(self) -> None:
        await monitoring.note_first_hosts(self.store, list(self.fleet.remote()))

    async def observe(self, batch: Batch, done: Round) -> None:
        listeners = await self.examiner.listeners()
        if not listeners:
            if done.sample and not done.before.sample:
                await self._offer(batch, done.host)
            return
        looks = look(OF_CONTACT, Contact(done.state, await self._remote_states(done)))
        if done.sample:
            earlier = await Recordings(self.store).latest_samples(done.host, RECENT_SAMPLES)
            last = done.before.sample
            if last and (not earlier or earlier[-1].at < last.at):  # a full Redis keeps only this one
                earlier.append(last)
            looks |= look(OF_SAMPLE, SampleView(done.sample, earlier, done.changes, done.state.folders))
        await self.examiner.examine(batch, listeners, CheckedPlace("host", done.host), looks, done.host)

    async def _remote_states(self, done: Round) -> dict[str, HostState]:
        names = list(self.fleet.remote())
        if done.state.outcome != "unreachable" or done.host not in names:
            return {}
        return await Recordings(self.store).states(names) | {done.host: done.state}

    async def _offer(self, batch: Batch, host: str) -> None:
        if host not in self.fleet.remote() or host in await monitoring.first_hosts(self.store):
            return
        owner = await self.people.owner()
        if owner and await self.people.first_time(batch, "monitor_offer", OFFER_SECONDS):
            language = await self.people.language(owner)
            offer = Text(say(language, "monitor_offer", host=host))
            outbox.send(batch, str(owner), Post(blocks=[offer], buttons=[[on_button(language)]], silent=True))
