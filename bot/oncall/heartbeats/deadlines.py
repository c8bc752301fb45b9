"""By when a job's next ping must have come. No I/O."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

from bot.oncall.watches.schedules import is_interval, next_run, shortest_gap
from bot.store.absences import Absence

GRACE_SHARE = 0.1
EARLY_SECONDS = 30  # a host whose clock is fast runs its cron line early
RETRY_SECONDS = 30  # for which `curl --retry 5` keeps trying


def deadline(schedule: str, since: float, zone: ZoneInfo, least_grace: float, away: Sequence[Absence]) -> float:
    """A short absence of the bot adds its length. One in which the ping may have been lost excuses that run."""
    grace = max(shortest_gap(schedule, since, zone) * GRACE_SHARE, least_grace)
    if is_interval(schedule):
        expected = next_run(schedule, since, zone)
    else:
        expected = next_run(schedule, since + EARLY_SECONDS, zone)
    latest = expected + grace
    for absence in away:
        if absence.end <= max(since, expected - grace) or absence.start >= latest:
            continue
        if absence.seconds < min(grace, RETRY_SECONDS):
            latest += absence.seconds
        else:
            expected = next_run(schedule, absence.end, zone)
            latest = max(latest, expected + grace)
    return latest
