"""Which of a chat's incidents a run needs, so that its cost does not grow with the others. No I/O."""

from collections.abc import Mapping, Sequence

from bot.oncall.incidents import desk, grouping, hearing
from bot.store import duty
from bot.store.alerts import Delivery, Supplement, Withdrawal
from bot.store.duty import Silence
from bot.store.incidents import ChatEvent, Gist, Move, Remark


def concerned(
    live: Mapping[str, Gist], events: Sequence[ChatEvent], silences: Sequence[Silence], now: float
) -> set[str]:
    """The ids of those that the events, the silences or the time may change."""
    known = {key for gist in live.values() for key in gist.keys}
    keys = _keys_in(events)
    sources = _sources_to_search(events, known)
    beginnings = [event.at for event in events if isinstance(event, Delivery) and _begins_any(event)]
    checksum = duty.checksum(silences)

    ids = {event.incident for event in events if isinstance(event, Remark)}
    remembered = sum(len(gist.keys) for gist in live.values())
    if remembered + len(keys - known) > desk.MAX_REMEMBERED or any(isinstance(event, Move) for event in events):
        return ids | live.keys()
    for id_, gist in live.items():
        is_due = gist.due is not None and gist.due <= now
        is_named = not gist.keys.isdisjoint(keys) or not gist.open_sources.isdisjoint(sources)
        may_be_joined = beginnings and gist.is_joinable and grouping.is_young(gist.opened, min(beginnings))
        has_other_silences = gist.open_sources and gist.silences != checksum
        if is_due or is_named or may_be_joined or has_other_silences:
            ids.add(id_)
    return ids


def _begins_any(delivery: Delivery) -> bool:
    return not all(alert.is_end for alert in delivery.alerts)


def _keys_in(events: Sequence[ChatEvent]) -> set[str]:
    keys: set[str] = set()
    for event in events:
        if isinstance(event, Delivery):
            keys.update(hearing.member_key(event.source, alert) for alert in event.alerts)
        elif isinstance(event, Supplement):
            keys.update(hearing.keys_of(event))
    return keys


def _sources_to_search(events: Sequence[ChatEvent], known: set[str]) -> set[str]:
    """A withdrawal ends all the alerts of its source, and an end with an unknown key may be that of any."""
    sources = set()
    for event in events:
        if isinstance(event, Withdrawal):
            sources.add(event.source.id)
        elif isinstance(event, Delivery):
            ends = {hearing.member_key(event.source, alert) for alert in event.alerts if alert.is_end}
            if ends - known:
                sources.add(event.source.id)
    return sources
