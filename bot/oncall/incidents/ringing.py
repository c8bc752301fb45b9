"""When a phone rings: at an alert's arrival, and later, while nobody answers. No I/O."""

from collections.abc import Sequence
from typing import Literal

from bot.store.alerts import GRAVITY
from bot.store.connection import DAY
from bot.store.duty import Responder
from bot.store.incidents import Incident, Member

HOUR = 3600
FLAP_RING_SECONDS = 300  # a critical alert that keeps coming back rings at most so often, and a warning no more

Reason = Literal["graver", "new_host", "returned"]


def reason_to_ring(incident: Incident, arrived: Sequence[Member], now: float) -> Reason | None:
    """Why an incident whose notice is out rings again for these alerts, which are new or have changed."""
    graver = [member for member in arrived if member.alert.gravity > max(incident.level, GRAVITY["info"])]
    if any(member.times == 1 for member in graver):
        return "graver"
    is_critical = any(member.alert.severity == "critical" for member in graver)
    if any(member.times == 2 for member in graver) or (is_critical and now - incident.rang >= FLAP_RING_SECONDS):
        return "returned" if incident.level == 0 else "graver"
    if incident.taker and _on_a_new_host(incident, arrived):
        return "new_host"
    return None


def level_of(incident: Incident) -> int:
    shown = [m for m in incident.members.values() if m.is_active or (m.status == "once" and m.told)]
    return max((member.alert.gravity for member in shown), default=0)


def escalates(incident: Incident) -> bool:
    if incident.taker:
        return False
    return any(member.is_active and member.alert.severity == "critical" for member in incident.members.values())


def next_in_line(incident: Incident, line: Sequence[Responder]) -> Responder | None:
    paged = {responder.id for responder in incident.paged}
    return next((responder for responder in line if responder.id not in paged), None)


def wait_after_call(incident: Incident, escalate_seconds: float) -> float:
    """Each reminder doubles it."""
    return min(DAY, escalate_seconds * (1 << min(incident.calls, 20)))


def quiet_reminder_due(incident: Incident) -> float | None:
    """What does not escalate is brought up silently: after 1, 4 and 16 hours, and then daily."""
    if incident.next_call and escalates(incident):
        return None
    if not any(member.is_active and member.alert.severity != "info" for member in incident.members.values()):
        return None
    wait = 3 * (incident.reminded - incident.opened)
    return incident.reminded + min(DAY, max(HOUR, wait))


def _on_a_new_host(incident: Incident, arrived: Sequence[Member]) -> bool:
    new = {member.key: member for member in arrived if member.times == 1 and not member.told}
    earlier = [member for member in incident.members.values() if member.told and member.key not in new]
    known = {host for member in earlier for host in member.hosts}
    critical = [member for member in new.values() if member.alert.severity == "critical"]
    return any(member.hosts and known.isdisjoint(member.hosts) for member in critical)
