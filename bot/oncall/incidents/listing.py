"""/incidents, the tool that reads them, and what /alerts shows of them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.agent.spans import read_span
from bot.agent.tools import Context, Person, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Attachment, Text, both_ends, clip
from bot.display.texts import say
from bot.oncall.incidents import timeline
from bot.oncall.incidents.wording import SEVERITIES, Wording, clock, duration, gravest_first
from bot.store import alerts, incidents, outbox
from bot.store.chats import is_group
from bot.store.connection import Store
from bot.store.incidents import Happening, Incident, TimelineEntry
from bot.store.outbox import Post

MAX_LISTED = 10
MAX_NAMES_EACH = 8  # of an incident in /alerts
MAX_READ = 30  # incidents in one result for the model
RESULT_CHARS = 16_000
PAGE = 20  # incidents that are loaded at once


def visible_chat(person: Person, chat: str) -> str | None:
    """A chat gets its own incidents, and an operator's private chat gets those of all chats, which is None."""
    return None if person.operates and not is_group(chat) else chat


def _sees_steps(person: Person, chat: str) -> bool:
    """In a group they were made with somebody else's rights, as behind a Steps button."""
    return person.operates or not is_group(chat)


async def firing(store: Store, exchange: Exchange) -> list[Text]:
    """Every open alert, from whatever source, under its incident."""
    language = exchange.incoming.language
    only = visible_chat(exchange.person, exchange.chat.key)
    chats = [only] if only else await alerts.alerted_chats(store)
    open_ones = [incident for incident in await incidents.live(store, chats) if not incident.ended]
    open_ones.sort(key=lambda incident: (-incident.level, -incident.number))
    members = [member for incident in open_ones for member in incident.members.values() if member.is_open]
    counts = [say(language, "alerts_firing", count=len(members)) if members else say(language, "alerts_none")]
    if silenced := sum(bool(member.silenced_until) for member in members):
        counts.append(say(language, "alerts_silenced", count=silenced))
    if waiting := await alerts.waiting(store, exchange.chat.key):
        counts.append(say(language, "alerts_waiting", count=waiting))
    wording = Wording(language, (member for incident in open_ones for member in incident.members.values()))
    blocks = [Text(" · ".join(counts))]
    for incident in open_ones[:MAX_LISTED]:
        its = [member for member in incident.members.values() if member.is_open]
        severity = gravest_first(its)[0].alert.severity
        lasted = duration(time.time() - min(member.since for member in its), language)
        parts = [f"#{incident.number}", say(language, SEVERITIES[severity]), lasted]
        if incident.taker:
            parts.append(f"👤 {incident.taker}")
        if any(member.silenced_until for member in its):
            parts.append("🔕")
        blocks.append(Text(f"{' · '.join(parts)}\n{wording.by_name(its, MAX_NAMES_EACH)}"))
    if rest := [member for each in open_ones[MAX_LISTED:] for member in each.members.values() if member.is_open]:
        blocks.append(Text(wording.by_name(rest)))
    return blocks


@dataclass
class IncidentList(Feature):
    store: Store
    zone: ZoneInfo

    def __post_init__(self) -> None:
        self.commands = {"incidents": self._command}

    async def _command(self, exchange: Exchange) -> None:
        only = visible_chat(exchange.person, exchange.chat.key)
        number = exchange.incoming.text.strip().lstrip("#＃")
        if not number:
            await self._list(exchange, only)
            return
        exchange.require(number.isdecimal() and len(number) < 12, "usage_incidents")
        incident = await _numbered(self.store, int(number), only)
        if not incident:
            raise Declined(exchange.words("no_such_incident", number=int(number)))
        language = exchange.incoming.language
        with_steps = _sees_steps(exchange.person, exchange.chat.key)
        text = timeline.markdown(incident, await _entries(self.store, incident, with_steps), language, self.zone)
        if not with_steps:
            text += f"\n{say(language, 'timeline_without_steps')}\n"
        file = Attachment(f"incident-{incident.number}.md", text.encode("utf-8-sig"))
        outbox.send(exchange.batch, exchange.chat.key, Post(file=file, language=language))

    async def _list(self, exchange: Exchange, only: str | None) -> None:
        latest = await incidents.latest(self.store, only, MAX_LISTED)
        exchange.require(bool(latest), "no_incidents")
        latest.sort(key=lambda incident: (bool(incident.ended), -incident.number))
        blocks = []
        for incident in latest:
            summary = timeline.summary(incident, exchange.incoming.language, self.zone)
            blocks.append(Text(summary, marks=(clock(incident.opened, self.zone),)))
        exchange.show(*blocks, Text(exchange.words("usage_incidents"), "italic"))


class IncidentTools(Toolset):
    def __init__(self, store: Store, zone: ZoneInfo) -> None:
        self._store = store
        self._zone = zone
        self._tools = [tool_of(self.read_incidents)]

    def tools(self, context: Context) -> Sequence[Tool]:
        return self._tools

    async def read_incidents(
        self, context: Context, id: int | None = None, start: str | None = None, end: str | None = None
    ) -> str:
        """Past and open incidents (alerts, who took them, findings, actions) between start and end (-12h, now or
        ISO; default the last hour). With id, that one's whole timeline."""
        only = visible_chat(context.person, context.chat)
        with_steps = _sees_steps(context.person, context.chat)
        if id is not None:
            return await self._one(id, only, with_steps)
        span = read_span(start, end, self._zone)
        found: list[Incident] = []
        ids = await incidents.lasting_past(self._store, only, span.start)
        while ids and len(found) <= MAX_READ:
            page = await incidents.load(self._store, ids[:PAGE])
            del ids[:PAGE]
            found += [incident for incident in page if incident.opened <= span.end]
        if not found:
            latest = await incidents.latest(self._store, only, 5)
            others = "\n".join(timeline.summary(incident, "en", self._zone) for incident in latest)
            return f"No incident in that span. The latest:\n{others or 'none'}"
        shown = sorted(found[:MAX_READ], key=lambda incident: incident.opened)
        accounts = [await self._in_brief(incident, RESULT_CHARS // len(shown), with_steps) for incident in shown]
        if len(found) > MAX_READ:
            accounts.append(f"[There are more than these {MAX_READ}. Ask for a shorter span.]")
        return "\n\n".join(accounts)

    async def _one(self, number: int, only: str | None, with_steps: bool) -> str:
        incident = await _numbered(self._store, number, only) if 0 < number < 10**12 else None
        if not incident:
            raise ToolError(f"this chat has no incident #{number}. Leave out id, and give a start, to list them.")
        entries = await _entries(self._store, incident, with_steps)
        whole = timeline.markdown(incident, entries, "en", self._zone)
        if len(whole) <= RESULT_CHARS:
            return whole
        brief = await self._in_brief(incident, RESULT_CHARS, with_steps)
        return f"{brief}\n[Shortened, and without steps. /incidents {number} sends the person all of it.]"

    async def _in_brief(self, incident: Incident, room: int, with_steps: bool) -> str:
        """In a storm the alerts give way, so that what people did is kept."""
        entries = await _entries(self._store, incident, with_steps)
        lines = [timeline.summary(incident, "en", self._zone)]
        alert_entries = [entry for entry in entries if entry.kind == "alert"]
        if len(alert_entries) > 20:
            members = list(incident.members.values())
            lines.append(Wording("en", members).by_name(members))
            left_out = {id(entry) for entry in alert_entries[10:-10]}
            entries = [entry for entry in entries if id(entry) not in left_out]
            lines.append(f"[{len(alert_entries) - 20} entries about its alerts are left out.]")
        share = max(120, min(1500, room // 4))
        lines += [clip(timeline.in_brief(entry, "en", self._zone), share) for entry in entries]
        return both_ends("\n".join(lines), room)


async def _entries(store: Store, incident: Incident, with_steps: bool) -> list[TimelineEntry]:
    entries = await incidents.timeline(store, incident)
    for entry in entries:
        if isinstance(entry, Happening) and not with_steps:
            entry.steps = ()
            entry.output = ""
    return entries


async def _numbered(store: Store, number: int, only: str | None) -> Incident | None:
    incident = await incidents.numbered(store, number)
    return incident if incident and only in (None, incident.chat) else None
