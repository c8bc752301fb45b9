"""What a watch looks for."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from bot.agent.tools import ToolError
from bot.display.texts import say

NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_THRESHOLD = re.compile(
    rf"(?:(?P<column>.{{1,200}}?) )?(?P<kind>above|below) ?(?P<limit>{NUMBER}) ?%?", re.ASCII | re.IGNORECASE
)
_WITHOUT_LIMIT = "not_empty", "new_lines", "changed", "failing", "always"
_WORDING = {
    "above": "when_above",
    "below": "when_below",
    "not_empty": "when_not_empty",
    "new_lines": "when_new_lines",
    "changed": "when_changed",
    "failing": "when_failing",
    "always": "when_always",
}


@dataclass(frozen=True)
class Condition:
    kind: str  # a key of _WORDING
    limit: Decimal = Decimal(0)
    column: str = ""  # the one that is compared with the limit

    @classmethod
    def parse(cls, when: str) -> Self:
        """From `changed`, `above 85%` or `Seconds_Behind_Source above 30`."""
        when = " ".join(when.split())
        if when.lower() in _WITHOUT_LIMIT:
            return cls(when.lower())
        threshold = _THRESHOLD.fullmatch(when)
        if not threshold:
            raise ToolError(f"when must be `above N`, `below N`, or one of: {', '.join(_WITHOUT_LIMIT)}.")
        column = (threshold["column"] or "").strip("`\"'")
        return cls(threshold["kind"].lower(), Decimal(threshold["limit"]), column)

    @property
    def numeric(self) -> bool:
        return self.kind in ("above", "below")

    def worded(self, language: str) -> str:
        words = say(language, _WORDING[self.kind], limit=f"{self.limit:f}")
        return f"{self.column} {words}".lstrip()

    def excess(self, level: Decimal) -> Decimal:
        """How far past the limit it is. Negative on the good side."""
        if self.kind == "below":
            return self.limit - level
        return level - self.limit

    def worsened(self, told: Decimal, level: Decimal) -> bool:
        """Twice as far past the limit as when last told, or half of the remaining way to 0 or to 100%."""
        step = max(self.excess(told), abs(self.limit) / 20)
        room = self._room(told)
        if room > 0:
            half_of_the_way = max(room / 2, abs(self.limit) / 100)
            step = min(step, half_of_the_way)
        return self.excess(level) >= self.excess(told) + step

    def _room(self, level: Decimal) -> Decimal:
        if self.kind == "below":
            return level
        if self.limit >= 50:  # probably a percentage
            return 100 - level
        return Decimal(0)
