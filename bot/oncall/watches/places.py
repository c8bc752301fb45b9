"""One run over all of a watch's places, which come and go: hosts join a group, and series end."""

from dataclasses import dataclass

from bot.display.texts import say
from bot.oncall.watches.checks import Readings
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.readings import ONLY_PLACE, Reading
from bot.oncall.watches.verdicts import Verdict, judge
from bot.store.connection import DAY
from bot.store.watches import Memory, PlaceMemory, Watch


@dataclass(frozen=True)
class Judged:
    verdicts: dict[str, Verdict]  # by place
    dropped: list[str]  # troubled places that are no longer looked at


def judge_places(watch: Watch, memory: Memory, readings: Readings, now: float) -> Judged:
    """Also brings the watch and its memory up to date."""
    condition = Condition.parse(watch.when)
    verdicts = {}
    for name, reading in sorted(readings.items()):
        known = memory.places.setdefault(name, PlaceMemory())
        if not reading.quiet:
            verdicts[name] = judge(known, reading, condition, now)

    dropped = []
    for name in _missing(memory, readings):
        known = memory.places[name]
        if name == ONLY_PLACE:  # the fault of the whole check is over
            verdicts[name] = judge(memory.places.pop(name), Reading(), condition, now)
        elif watch.check.name == "query_metrics" and _is_missed(known, now):
            gone = Reading(blind=say(watch.language, "watch_series_gone"), series=name, labels=known.labels)
            verdicts[name] = judge(known, gone, condition, now)
        else:
            del memory.places[name]
            if known.breached or known.blind:
                dropped.append(name)

    for name, reading in readings.items():
        memory.places[name].labels = dict(reading.labels)
    watch.breached = any(known.breached for known in memory.places.values())
    watch.failing = any(known.blind for known in memory.places.values())
    if any(reading.quiet for reading in readings.values()):
        watch.failing = True
    return Judged(verdicts, dropped)


def _missing(memory: Memory, readings: Readings) -> list[str]:
    if ONLY_PLACE in readings:  # the check failed as a whole, so nothing is known of the other places
        return []
    return sorted(memory.places.keys() - readings)


def _is_missed(series: PlaceMemory, now: float) -> bool:
    """A series that ends may be a host that is down. It is reported as unseen, and forgotten after a day."""
    if not series.blind:
        return True
    return any(now < at + DAY for at, _ in series.values)
