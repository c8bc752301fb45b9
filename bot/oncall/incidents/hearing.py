"""Tells news from repeats. No I/O.

A sender's clock may be wrong, so a time that lay in the future when it arrived never makes an alert a repeat.
"""

from typing import Literal

from bot.store.alerts import Alert, Source, Supplement
from bot.store.connection import DAY
from bot.store.incidents import Member

REPEAT_SECONDS = 600  # for an alert with no start time, the same words so soon are a repeat
RETURN_SECONDS = 600  # an alert that fires again so soon after its end goes back into its incident
FLAP_SECONDS = 3600
CLOCK_SLACK_SECONDS = 60

Meaning = Literal[
    "nothing",
    "repeat",  # it still holds
    "new",
    "returned",  # soon after its end
    "recurred",  # it happened once more, with no end between
    "renewed",  # the same, but after so long that it is a new trouble
    "changed",
    "ended",
    "stray_end",  # of an alert that is not known
]


def member_key(source: Source, alert: Alert) -> str:
    """A one-off is apart from the lasting alert of the same place."""
    key = f"{source.id}/{alert.key}"
    return f"{key}/once" if alert.state == "once" else key


def keys_of(supplement: Supplement) -> list[str]:
    """Of the lasting alert and the one-off that it may be meant for."""
    lasting = f"{supplement.source.id}/{supplement.key}"
    return [lasting, f"{lasting}/once"]


def meaning(known: Member | None, alert: Alert, at: float) -> Meaning:
    if alert.is_end:
        return _meaning_of_end(known, alert)
    if not known or alert.state == "once":
        return "new"
    if not known.is_open:
        return _meaning_after_end(known, alert, at)
    if _differs(known.alert, alert):
        return "changed"
    if alert.state == "firing" and _is_another_time(known, alert, at):
        return "renewed" if at - known.changed >= FLAP_SECONDS else "recurred"
    return "repeat"


def start_of(alert: Alert, at: float) -> float:
    return min(alert.started or at, at)


def end_of(known: Member, alert: Alert, at: float) -> float:
    if alert.ended and known.since <= alert.ended <= at:
        return alert.ended
    return at


def lapses_at(member: Member) -> float | None:
    """Some senders never say that an alert is over, and a cron job hardly ever does."""
    if member.source.resolves or not member.is_open:
        return None
    days = 7 if member.alert.started or member.alert.will_end else 1
    return member.heard + days * DAY


def _meaning_of_end(known: Member | None, alert: Alert) -> Meaning:
    if not known:
        return "stray_end"
    if known.status == "closed":
        return "ended"
    if not known.is_open:
        return "nothing"
    start = _believable_start(known)
    if start and alert.started and alert.ended and alert.ended < start:
        return "nothing"  # the end of an earlier time, delivered late
    return "ended"


def _differs(earlier: Alert, alert: Alert) -> bool:
    if earlier.state != alert.state or earlier.severity != alert.severity:
        return True
    return earlier.revision not in (None, alert.revision)


def _meaning_after_end(known: Member, alert: Alert, at: float) -> Meaning:
    quiet = at - known.changed
    is_as_closed = known.status == "closed" and not _differs(known.alert, alert)
    if is_as_closed and known.source.resolves and quiet < FLAP_SECONDS:
        return "nothing"  # a watch says it at every run, which would undo Close at once
    return "returned" if quiet < RETURN_SECONDS else "new"


def _is_another_time(known: Member, alert: Alert, at: float) -> bool:
    if known.source.resolves or alert.reminder:
        return False
    if not alert.started:
        same_words = alert.name == known.alert.name and alert.text == known.alert.text
        return not same_words or at - known.changed >= REPEAT_SECONDS
    if start := _believable_start(known):
        return alert.started > start
    return known.alert.started not in (None, alert.started)


def _believable_start(known: Member) -> float | None:
    start = known.alert.started
    if start and start <= known.changed + CLOCK_SLACK_SECONDS:
        return start
    return None
