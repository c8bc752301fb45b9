"""When a watch runs."""

import itertools
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from bot.agent.tools import ToolError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_EVERY = re.compile(r"every *(?P<count>\d{1,6})? *(?P<unit>s|sec|second|m|min|minute|h|hr|hour|d|day)s?", re.ASCII)


def is_interval(schedule: str) -> bool:
    return bool(_EVERY.fullmatch(schedule.strip().lower()))


def next_run(schedule: str, after: float, zone: ZoneInfo, previous: float | None = None) -> float:
    """The first run later than `after`. Intervals keep the beat of `previous`, and skip the runs that were missed."""
    every = _EVERY.fullmatch(schedule.strip().lower())
    if not every:
        return _next_of_cron(schedule, after, zone)
    interval = max(1, int(every["count"] or 1) * _SECONDS[every["unit"][0]])
    start = after if previous is None else previous
    beats_passed = (after - start) // interval
    return start + (beats_passed + 1) * interval


def _next_of_cron(line: str, after: float, zone: ZoneInfo) -> float:
    try:
        runs = (run.timestamp() for run in CronSim(line, datetime.fromtimestamp(after, zone)))
        return next(run for run in runs if run > after)  # in the hour that repeats, the first may be in the past
    except (CronSimError, StopIteration, ValueError):
        raise ToolError("schedule must be a cron line such as `0 9 * * *`, or like `every 90s`, `every 5m`.") from None


def shortest_gap(schedule: str, now: float, zone: ZoneInfo) -> float:
    runs = [next_run(schedule, now, zone)]
    while len(runs) < 12:
        runs.append(next_run(schedule, runs[-1], zone))
    return round(min(later - earlier for earlier, later in itertools.pairwise(runs)))
