"""The buttons of an incident. They work wherever its notice went: in its chat, on a page, or in a fallback chat."""

import time
from dataclasses import dataclass

from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.oncall.incidents.investigations import Investigations
from bot.oncall.incidents.silences import Silences
from bot.oncall.incidents.wording import duration
from bot.store import incidents
from bot.store.chats import address
from bot.store.connection import Store
from bot.store.duty import Silence
from bot.store.incidents import Happening, Incident
from bot.store.outbox import Button

LONGER_HOURS = 4, 24


@dataclass
class IncidentButtons(Feature):
    store: Store
    investigations: Investigations
    silences: Silences

    def __post_init__(self) -> None:
        self.taps = {
            "take": self._take,
            "investigate": self._investigate,
            "look_into": self._investigate,
            "mute": self._silence,
            "snooze": self._silence,  # with a number of hours
            "close": self._close,
        }

    async def _take(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        incident = await self._tapped(exchange)
        exchange.require(incident.is_one_off or not incident.ended, "incident_is_over")
        if incident.taker_id != exchange.person.id:
            _remark(exchange, incident, Happening(kind="taken", who=_name(exchange), person=exchange.person.id))
            exchange.audit("took", f"#{incident.number}")
        exchange.toast = exchange.words("incident_yours", number=incident.number)

    async def _investigate(self, exchange: Exchange) -> None:
        """With the rights of whoever taps. An analyst may, for the alerts of their own watch."""
        incident = await self._tapped(exchange)
        person = exchange.person
        is_theirs = any(member.source.creator == person.id for member in incident.members.values())
        exchange.require(person.operates or is_theirs, "needs_operator")
        is_under_way = await self.investigations.is_under_way(incident.chat, incident.id)
        exchange.require(not is_under_way, "investigation_waiting")
        _remark(exchange, incident, Happening(kind="asked", who=_name(exchange)))
        self.investigations.start_asked(exchange.batch, incident, person.id, exchange.incoming.language)
        if incident.chat == exchange.chat.key:
            exchange.toast = exchange.words("investigating")
        else:
            exchange.toast = exchange.words("investigating_there")

    async def _silence(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        incident = await self._tapped(exchange)
        hours = exchange.incoming.text.partition(":")[2] or "1"
        exchange.require(hours in map(str, (1, *LONGER_HOURS)), "already_gone")
        seconds = int(hours) * 3600
        silence = Silence(
            id=incident.id,
            what=f"#{incident.number}",
            members=list(incident.members),
            scope=address(incident.chat)[0],
            until=time.time() + seconds,
            by=_name(exchange),
        )
        longer = []
        for more in LONGER_HOURS:
            if more > int(hours):
                label = f"🔕 {duration(more * 3600, exchange.incoming.language)}"
                longer.append(Button(label, f"snooze:{incident.id}:{more}"))
        _remark(exchange, incident, Happening(kind="silenced", who=silence.by, until=silence.until))
        await self.silences.begin(exchange, silence, buttons=longer)

    async def _close(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        incident = await self._tapped(exchange)
        exchange.require(not incident.ended, "incident_is_over")
        _remark(exchange, incident, Happening(kind="closed", who=_name(exchange)))
        exchange.audit("closed", f"#{incident.number}")
        exchange.toast = exchange.words("incident_closing", number=incident.number)

    async def _tapped(self, exchange: Exchange) -> Incident:
        incident = await incidents.find(self.store, exchange.incoming.text.partition(":")[0])
        if not incident:
            raise Declined(exchange.words("already_gone"))
        return incident


def _name(exchange: Exchange) -> str:
    return exchange.person.name or str(exchange.person.id)


def _remark(exchange: Exchange, incident: Incident, happening: Happening) -> None:
    incidents.remark(exchange.batch, incident.chat, incident.id, happening)
