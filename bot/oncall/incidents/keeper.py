"""The job `incidents:<chat>`: reads the chat's events, lets the desk decide, and writes all that follows at once."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bot import background
from bot.chat.feature import Feature
from bot.oncall.incidents import desk, grouping, hearing
from bot.oncall.incidents.announcer import Announcer
from bot.oncall.incidents.concerns import concerned
from bot.oncall.incidents.decisions import Decisions
from bot.oncall.incidents.duty import paging_order
from bot.oncall.incidents.investigations import Investigations
from bot.settings import Settings
from bot.store import agendas, alerts, incidents, outbox
from bot.store.agendas import Agenda
from bot.store.alerts import Alert, Delivery
from bot.store.connection import Batch, Store
from bot.store.incidents import ChatEvent, Happening, Incident, Move, Remark
from bot.store.people import People
from bot.store.work import Lease

FEW_ALERTS = 300  # a run with more does its work in a thread
REST_SECONDS_PER_ALERT = 0.0002  # with more than a few, the job lets events gather between its runs


@dataclass
class Keeper(Feature):
    store: Store
    people: People
    investigations: Investigations
    known_name: Callable[[str], str | None]
    settings: Settings

    def __post_init__(self) -> None:
        self.jobs = {"incidents": self._run}

    async def move(self, batch: Batch, old: str, new: str) -> None:
        alerts.submit(batch, old, Move(chat=new))

    async def _run(self, lease: Lease) -> None:
        chat = lease.subject
        batch = Batch()
        batch.drains = True  # what was accepted is told, even when Redis is full
        agenda = await agendas.read(self.store, chat)
        now = time.time()
        here = await self._load(batch, chat, agenda, now)
        moves = [event.chat for event in agenda.events if isinstance(event, Move)]
        if moves:  # first, since its silences hold for the new id by now
            await incidents.move(self.store, batch, here, chat, moves[-1])
        heard = [alert for event in agenda.events if isinstance(event, Delivery) for alert in event.alerts]
        is_heavy = len(heard) + _count_members(here) > FEW_ALERTS
        ends = _ends_from_webhooks(agenda.events)
        around = desk.Surroundings(
            chat=moves[-1] if moves else chat,
            now=now,
            escalate_seconds=self.settings.escalate_seconds,
            line=await paging_order(self.store, self.people) if _any_call_is_due(here, now) else [],
            silences=agenda.silences,
            known_ends=await agendas.known_ends(self.store, chat, ends),
            known_name=(await self._host_names(heard)).get,
            new_id=lambda: secrets.token_hex(8),
        )
        decisions = await background.compute(partial(desk.decide, here, agenda.events, around), is_heavy)

        await asyncio.gather(self._number(here), self._investigate(batch, decisions))
        announcer = Announcer(batch, self.settings.timezone, self.investigations.per_hour, now)
        await background.compute(partial(announcer.announce, decisions), is_heavy)
        await background.compute(partial(_save, batch, here, decisions), is_heavy)
        if any(incident.forgotten for incident in here):
            await incidents.make_room(self.store, batch, chat, now)
        _set_alarm(batch, chat, here, agenda)
        agendas.remember_ends(batch, chat, ends, now)
        agendas.finish(batch, chat, agenda)
        if agenda.has_refused and any(map(_is_from_webhook, agenda.events)):
            batch.wake(outbox.RESEND_JOB)  # a sender's reminder is a reason to try the chat again
        await lease.write(batch, release=not is_heavy)
        if is_heavy:
            await asyncio.sleep(_count_members(here) * REST_SECONDS_PER_ALERT)

    async def _load(self, batch: Batch, chat: str, agenda: Agenda, now: float) -> list[Incident]:
        """The incidents that this run concerns. One whose group has moved gets its remarks there."""
        remarks = [event for event in agenda.events if isinstance(event, Remark)]
        ids = concerned(agenda.live, agenda.events, agenda.silences, now)
        loaded = await incidents.load(self.store, ids)
        for gone in ids - {incident.id for incident in loaded}:  # or it would stay due for ever
            agenda.live.pop(gone, None)
        moved = {incident.id: incident.chat for incident in loaded if incident.chat != chat}
        for remark in remarks:
            if remark.incident in moved:
                alerts.submit(batch, moved[remark.incident], remark)
        return sorted((each for each in loaded if each.id not in moved), key=lambda each: each.number)

    async def _host_names(self, heard: list[Alert]) -> dict[str, str | None]:
        """By label. The fleet may be asked only on the event loop, so a long list is taken in turns."""
        names = {}
        for count, label in enumerate({label for alert in heard for label in grouping.host_labels(alert)}, 1):
            names[label] = self.known_name(label)
            if count % FEW_ALERTS == 0:
                await asyncio.sleep(0)
        return names

    async def _number(self, here: list[Incident]) -> None:
        if new := [incident for incident in here if not incident.number]:
            for incident, number in zip(new, await incidents.take_numbers(self.store, len(new)), strict=True):
                incident.number = number

    async def _investigate(self, batch: Batch, decisions: Decisions) -> None:
        if not self.investigations.per_hour:
            return
        for candidate in decisions.candidates:
            incident = candidate.incident
            if await self.investigations.start_unasked(batch, incident, candidate.source):
                incident.investigation = "started"
            elif incident.investigation != "refused":
                incident.investigation = "refused"
                decisions.record(incident, Happening(kind="refused"))


def _save(batch: Batch, here: list[Incident], decisions: Decisions) -> None:
    for incident in here:
        incidents.save(batch, incident, decisions.entries[incident.id])
    for job in decisions.rechecks:
        batch.wake(job)


def _set_alarm(batch: Batch, chat: str, here: list[Incident], agenda: Agenda) -> None:
    dues = {id_: gist.due for id_, gist in agenda.live.items()}
    dues.update({incident.id: incident.due for incident in here})
    if coming := [due for due in dues.values() if due]:
        batch.wake_at(alerts.job_of(chat), min(coming))


def _count_members(here: list[Incident]) -> int:
    return sum(len(incident.members) for incident in here)


def _any_call_is_due(here: list[Incident], now: float) -> bool:
    return any(not incident.taker and 0 < incident.next_call <= now for incident in here)


def _is_from_webhook(event: ChatEvent) -> bool:
    return isinstance(event, Delivery) and not event.source.resolves


def _ends_from_webhooks(events: list[ChatEvent]) -> list[str]:
    keys: list[str] = []
    for event in events:
        if isinstance(event, Delivery) and _is_from_webhook(event):
            ends = [alert for alert in event.alerts if alert.is_end]
            keys.extend(hearing.member_key(event.source, alert) for alert in ends)
    return keys
