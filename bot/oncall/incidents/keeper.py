"""The job `incidents:<chat>`: reads the chat's events, lets the desk decide, and writes all that follows at once."""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from bot.chat.feature import Feature
from bot.oncall.incidents import desk, hearing
from bot.oncall.incidents.announcer import Announcer
from bot.oncall.incidents.decisions import Decisions
from bot.oncall.incidents.duty import paging_order
from bot.oncall.incidents.investigations import Investigations
from bot.settings import Settings
from bot.store import alerts, incidents, outbox
from bot.store.alerts import Delivery
from bot.store.connection import Batch, Store
from bot.store.incidents import Agenda, ChatEvent, Happening, Incident, Move, Remark
from bot.store.people import People
from bot.store.work import Lease

FEW_ALERTS = 300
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
        agenda = await incidents.agenda(self.store, chat)
        here = await self._load(batch, chat, agenda)
        now = time.time()
        ends = _ends_from_webhooks(agenda.events)
        around = desk.Surroundings(
            chat=chat,
            now=now,
            escalate_seconds=self.settings.escalate_seconds,
            line=await paging_order(self.store, self.people) if _any_call_is_due(here, now) else [],
            silences=agenda.silences,
            known_ends=await incidents.known_ends(self.store, chat, ends),
            known_name=cache(self.known_name),
            new_id=lambda: secrets.token_hex(8),
        )
        decisions = desk.decide(here, agenda.events, around)

        await asyncio.gather(self._number(here), self._investigate(batch, decisions))
        Announcer(batch, self.settings.timezone, self.investigations.per_hour, now).announce(decisions)
        await self._save(batch, chat, here, decisions, agenda)
        incidents.remember_ends(batch, chat, ends, now)
        incidents.finish(batch, chat, agenda)
        if agenda.has_refused and any(map(_is_from_webhook, agenda.events)):
            batch.wake(outbox.RESEND_JOB)  # a sender's reminder is a reason to try the chat again
        remembered = sum(len(incident.members) for incident in here)
        await lease.write(batch, release=remembered <= FEW_ALERTS)
        if not lease.released:
            await asyncio.sleep(remembered * REST_SECONDS_PER_ALERT)

    async def _load(self, batch: Batch, chat: str, agenda: Agenda) -> list[Incident]:
        """The live incidents, and those that a remark is about. One whose group has moved gets its remarks there."""
        remarks = [event for event in agenda.events if isinstance(event, Remark)]
        loaded = await incidents.load(self.store, {*agenda.live, *(remark.incident for remark in remarks)})
        moved = {incident.id: incident.chat for incident in loaded if incident.chat != chat}
        for remark in remarks:
            if remark.incident in moved:
                alerts.submit(batch, moved[remark.incident], remark)
        return sorted((each for each in loaded if each.id not in moved), key=lambda each: each.number)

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

    async def _save(self, batch: Batch, chat: str, here: list[Incident], decisions: Decisions, agenda: Agenda) -> None:
        for move in agenda.events:
            if isinstance(move, Move):
                await incidents.move(self.store, batch, chat, move.chat)
                for incident in here:
                    incident.chat = move.chat
        for incident in here:
            incidents.save(batch, incident, decisions.entries[incident.id])
        if any(incident.forgotten for incident in here):
            await incidents.make_room(self.store, batch, chat, time.time())
        for job in decisions.rechecks:
            batch.wake(job)
        if decisions.due:
            batch.wake_at(alerts.job_of(chat), decisions.due)


def _any_call_is_due(here: list[Incident], now: float) -> bool:
    return any(0 < incident.next_call <= now for incident in here)


def _is_from_webhook(event: ChatEvent) -> bool:
    return isinstance(event, Delivery) and not event.source.resolves


def _ends_from_webhooks(events: list[ChatEvent]) -> list[str]:
    keys: list[str] = []
    for event in events:
        if isinstance(event, Delivery) and _is_from_webhook(event):
            ends = [alert for alert in event.alerts if alert.state in ("over", "withdrawn")]
            keys.extend(hearing.member_key(event.source, alert) for alert in ends)
    return keys
