"""What the model is told of an incident when its investigation starts."""

import time
from collections.abc import Callable
from zoneinfo import ZoneInfo

from bot.agent.prompt import as_data
from bot.display.blocks import both_ends, clip
from bot.oncall.incidents import timeline
from bot.oncall.incidents.brevity import as_text
from bot.oncall.incidents.grouping import host_labels
from bot.oncall.incidents.wording import Wording, clock, duration, gravest_first
from bot.store import incidents
from bot.store.connection import Store
from bot.store.incidents import Happening, Incident, Member

MAX_IN_FULL = 10
TEXT_CHARS = 6000  # which those share, and again for their evidence
MAX_EARLIER = 3
EARLIER_CHARS = 1200
MAX_TOPICS = 20


def topics(incident: Incident) -> list[str]:
    """What to find runbooks by: one for each of its own rules, the gravest first."""
    by_name: dict[str, str] = {}
    for member in _told(incident):
        alert = member.alert
        words = [alert.name, alert.host, *member.hosts, clip(alert.text, 300)]
        by_name.setdefault(alert.name, " ".join(filter(None, dict.fromkeys(words))))
    return list(by_name.values())[:MAX_TOPICS]


async def facts(store: Store, incident: Incident, zone: ZoneInfo, known_name: Callable[[str], str | None]) -> str:
    """Its alerts as they stand now, after the names of the chat's others."""
    lines = []
    elsewhere = [each for each in await incidents.live(store, [incident.chat]) if each.id != incident.id]
    if others := [member for each in elsewhere for member in each.members.values() if member.is_open]:
        lines.append(f"Also firing, in other incidents:\n{Wording('en', others).by_name(others)}\n")
    members = _told(incident)
    wording = Wording("en", members)
    first = members[:MAX_IN_FULL]
    for label in dict.fromkeys(label for member in first for label in host_labels(member.alert)):
        host = known_name(label)
        lines.append(f"{label} is the host {host}." if host else f"{label} is no known host.")
    lines.append(f"Incident #{incident.number}, as it stands now:")
    if len(members) > MAX_IN_FULL:
        lines.append(f"{len(members)} alerts:\n{wording.by_name(members)}\nThe gravest of them:")
    lines += [_in_full(member, wording, TEXT_CHARS // len(first), zone) for member in first]
    return "\n".join(lines)


async def past(store: Store, incident: Incident, zone: ZoneInfo) -> list[str]:
    """Earlier incidents of its hosts or rules with what ended them, and what has been done about this one."""
    parts = []
    for earlier in await incidents.alike(store, incident, MAX_EARLIER):
        account = [timeline.summary(earlier, "en", zone), *await _done(store, earlier, zone)]
        parts.append(as_data("An earlier incident of this host or rule", "\n".join(account)))
    if done := await _done(store, incident, zone):
        parts.append(as_data("So far in this incident", "\n".join(done)))
    return parts


async def _done(store: Store, incident: Incident, zone: ZoneInfo) -> list[str]:
    """Its last findings, and its actions."""
    happenings = [entry for entry in await incidents.timeline(store, incident) if isinstance(entry, Happening)]
    found = [each for each in happenings if each.kind == "found" and each.text][-1:]
    actions = [each for each in happenings if each.kind in ("acted", "denied", "fixed", "unfixed")][-4:]
    in_order = sorted([*found, *actions], key=lambda happening: happening.at)
    return [clip(timeline.in_brief(happening, "en", zone), EARLIER_CHARS) for happening in in_order]


def _told(incident: Incident) -> list[Member]:
    members = list(incident.members.values())
    return gravest_first([member for member in members if member.told] or members)


def _in_full(member: Member, wording: Wording, room: int, zone: ZoneInfo) -> str:
    alert = member.alert
    began = clock(member.since, zone).words
    lines = [wording.in_full(member.model_copy(update={"first_text": ""}), room)]
    if member.ended:
        lines.append(f"It began at {began} and is over: {member.status} at {clock(member.ended, zone).words}.")
    elif member.is_open:
        lines.append(f"Severity {alert.severity}, since {began} ({duration(time.time() - member.since, 'en')}).")
    if alert.check:
        lines.append(f"Raised by: {clip(alert.check, room)}")
    if alert.evidence:
        lines.append(both_ends(as_text(alert.evidence), room))
    return "\n".join([*lines, ""])
