"""When a watch runs, and what it looks for."""

import itertools
import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from bot.agent.tools import Result, ToolError
from bot.display.blocks import clip
from bot.display.texts import say

_WORDS = "not_empty", "new_lines", "changed", "failing", "always"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_EVERY = re.compile(r"every *(\d{1,6})? *(s|sec|second|m|min|minute|h|hr|hour|d|day)s?", re.ASCII)
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
# Also 1,234, ¥12, 4.0G and 12 MB: were they taken for labels, another column would be compared in their place.
_QUANTITY = re.compile(rf"[-+]?[$¥￥€£]?{_NUMBER}(?:,\d+(?:\.\d+)?)* ?(?:[%,元]|[kKMGTPB]i?B?|m?s)?", re.ASCII)


def next_run(schedule: str, after: float, zone: ZoneInfo, previous: float | None = None) -> float:
    """The first run later than `after`. Intervals keep the beat of `previous`, and skip the runs that were missed."""
    if every := _EVERY.fullmatch(schedule.strip().lower()):
        interval = max(1, int(every[1] or 1) * _SECONDS[every[2][0]])
        start = after if previous is None else previous
        return start + ((after - start) // interval + 1) * interval
    try:
        runs = (run.timestamp() for run in CronSim(schedule, datetime.fromtimestamp(after, zone)))
        return next(run for run in runs if run > after)  # in the hour that repeats, the first may be in the past
    except (CronSimError, StopIteration, ValueError):
        raise ToolError("schedule must be a cron line such as `0 9 * * *`, or like `every 90s`, `every 5m`.") from None


def shortest_gap(schedule: str, now: float, zone: ZoneInfo) -> float:
    runs = [next_run(schedule, now, zone)]
    while len(runs) < 12:
        runs.append(next_run(schedule, runs[-1], zone))
    return round(min(later - earlier for earlier, later in itertools.pairwise(runs)))


@dataclass(frozen=True)
class Condition:
    kind: str  # above, below, or one of _WORDS
    limit: Decimal = Decimal(0)

    @classmethod
    def parse(cls, text: str) -> "Condition":
        text = text.strip().lower()
        if text in _WORDS:
            return cls(text)
        if threshold := re.fullmatch(rf"(above|below) *({_NUMBER}) *%?", text, re.ASCII):
            return cls(threshold[1], Decimal(threshold[2]))
        raise ToolError(f"when must be `above N`, `below N`, or one of: {', '.join(_WORDS)}.")

    @property
    def numeric(self) -> bool:
        return self.kind in ("above", "below")

    def worded(self, language: str) -> str:
        return say(language, f"when_{self.kind}", limit=f"{self.limit:f}")

    def excess(self, level: Decimal) -> Decimal:
        return self.limit - level if self.kind == "below" else level - self.limit

    def worsened(self, told: Decimal, level: Decimal) -> bool:
        """Twice as far past the limit as when last told, or half of the remaining way to 0 or to 100%."""
        step = max(self.excess(told), abs(self.limit) / 20)
        room = told if self.kind == "below" else 100 - told if self.limit >= 50 else 0
        if room > 0:
            step = min(step, max(Decimal(room) / 2, abs(self.limit) / 100))
        return self.excess(level) >= self.excess(told) + step


def the_number(result: Result) -> str:
    if result.table:
        words = [cell.strip() for row in result.table.rows for cell in row if cell]
    else:
        words = (result.stdout or "").split()
    numbers = [word for word in words if _QUANTITY.fullmatch(word)]
    if len(numbers) != 1 or result.truncated or not re.fullmatch(rf"{_NUMBER}%?", numbers[0]):
        found = clip(" ".join(numbers), 100) or "none"
        raise ToolError(
            f"above and below need exactly one plain number, and the result has: {found}. "
            "Use a form that gives one, like `df --output=pcent /` or `select coalesce(sum(x), 0) from t`."
        )
    return numbers[0]
