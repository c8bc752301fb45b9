"""What a reading changes at its place, and which of that is worth a message. No I/O."""

from bot.oncall.watches.checks import Reading
from bot.oncall.watches.format_1 import differs
from bot.oncall.watches.rules import Condition
from bot.store.watches import Place

HOUR, RECENT_VALUES = 3600, 60


def update(place: Place, reading: Reading, condition: Condition, now: float, snoozed_until: float = 0) -> list[str]:
    """Returns the kinds of news. Each has a text `watch_<kind>`."""
    news = _events(place, reading, condition)
    blind, level = bool(reading.blind), reading.level
    breached = (level is not None and condition.excess(level) > 0) or (blind and place.breached)
    if not place.told or not (place.breached or place.blind):
        place.since = place.told = now
        place.level = level or place.level
    snoozed = now < snoozed_until
    wait = min(24 * HOUR, max(HOUR, 3 * (place.told - place.since))) - 60  # a run is never exactly on time
    remind = not snoozed and (now >= place.told + wait or place.told < snoozed_until)

    if breached != place.breached or (breached and condition.kind == "failing" and reading.digest != place.digest):
        news += ["breach" if breached else "recovered"] * (breached != place.breached or not (blind or snoozed))
    elif breached and level is not None and not snoozed and condition.worsened(place.level, level):
        news.append("worse")
    elif breached and not blind and (remind or place.blind):
        news.append("lasting")
    if blind and (remind or not place.blind):
        news.append("blind")
    elif place.blind and not blind and not news:
        news.append("working")

    if {"breach", "worse", "lasting", "blind"} & set(news):
        place.told, place.level = now, place.level if level is None else level
    if condition.numeric and level is not None:
        place.values = [*place.values, (int(now), str(level))][-RECENT_VALUES:]
    place.breached, place.blind, place.cursor = breached, blind, reading.cursor or place.cursor
    place.digest = place.digest if blind else reading.digest
    return news


def _events(place: Place, reading: Reading, condition: Condition) -> list[str]:
    if reading.new_lines:
        return ["new_lines"]
    if condition.kind == "always" and reading.result:
        return ["always"]
    if condition.kind != "changed" or reading.blind or place.digest in ("", reading.digest):
        return []
    return ["changed"] if ":" in place.digest else ["upgraded"] * differs(place.digest, reading)
