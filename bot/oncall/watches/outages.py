"""Keeps a watch quiet about a host that the standard checks report as down, or are about to."""

import time
from dataclasses import dataclass, replace

from bot.oncall.watches.checks import Readings
from bot.store import monitoring
from bot.store.connection import Store
from bot.store.recordings import Recordings
from bot.store.watches import Memory, PlaceMemory

STALE_ROUNDS = 3
SLOW_ROUND_SECONDS = 60  # a dead host's round lasts until its connection times out


@dataclass(frozen=True)
class Quieted:
    readings: Readings
    look_again: float = 0  # when the recorder will know more of a host that is not yet taken for down


async def quieted(store: Store, readings: Readings, memory: Memory, record_seconds: float) -> Quieted:
    """A host that has given a sample since the watch first missed it is not down, so the watch says what it sees."""
    now = time.time()
    readings = dict(readings)
    look_again = 0.0
    for name, reading in readings.items():
        if not reading.unreachable:
            if name in memory.places:
                memory.places[name].missed_at = 0
            continue
        if not record_seconds or not await monitoring.reports_outages(store, reading.host):
            continue
        known = memory.places.setdefault(name, PlaceMemory())
        known.missed_at = known.missed_at or now
        state = await Recordings(store).state(reading.host)
        is_recorded = now - state.at < STALE_ROUNDS * record_seconds + SLOW_ROUND_SECONDS
        is_failing = state.outcome == "unreachable"
        if not is_recorded or (not is_failing and state.at > known.missed_at):
            continue
        readings[name] = replace(reading, quiet=True)
        if not is_failing or state.streak < monitoring.DOWN_ROUNDS:
            look_again = now + record_seconds
    return Quieted(readings, look_again)
