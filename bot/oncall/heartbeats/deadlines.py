"""By when a job's next ping must have come. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.oncall.watches.schedules import is_interval, next_run, shortest_gap
from bot.store.absences import Absence

GRACE_SHARE = 0.1
EARLY_SECONDS = 30  # a host whose clock is fast runs its cron line early
RETRY_SECONDS = 30  # for which `curl --retry 5` keeps trying


@dataclass(frozen=True)
class PingDeadline:
    at: float
    unheard: float  # seconds around the time of the ping in which the bot was away, and may have lost it


def deadline(schedule: str, since: float, zone: ZoneInfo, least_grace: float, away: Sequence[Absence]) -> PingDeadline:
    """An absence of the bot adds its length. Only one that is as long as the grace excuses the run: otherwise a
    restart of a minute could hide for a day that a backup has stopped."""
    grace = max(shortest_gap(schedule, since, zone) * GRACE_SHARE, least_grace)
    if is_interval(schedule):
        expected = next_run(schedule, since, zone)
    else:
        expected = next_run(schedule, since + EARLY_SECONDS, zone)
    latest = expected + grace
    unheard = 0.0
    for absence in away:
        if absence.end <= max(since, expected - grace) or absence.start >= latest:
            continue
        if absence.seconds >= grace:
            expected = next_run(schedule, absence.end, zone)
            latest = max(latest, expected + grace)
            unheard = 0
            continue
        latest += absence.seconds
        if absence.seconds >= RETRY_SECONDS:
            unheard += absence.seconds
    return PingDeadline(latest, unheard)
