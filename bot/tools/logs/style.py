"""How a digest writes a time, an amount and a host's own words."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.spans import Span
from bot.display.blocks import clip
from bot.hosts.output import decode
from bot.outpost.digest.records import SLICES

LINE_CHARS = 300
TRACE_LINES = 5


@dataclass(frozen=True)
class DigestStyle:
    span: Span
    zone: ZoneInfo
    mask: Callable[[str], str]

    def clock(self, moment: float) -> str:
        """With its date, unless that is the day on which the span ends."""
        if not 0 <= moment < 1e11:
            return "?"
        when = datetime.fromtimestamp(moment, self.zone)
        end = datetime.fromtimestamp(self.span.end, self.zone)
        if when.date() == end.date():
            return f"{when:%H:%M:%S}"
        if when.year == end.year:
            return f"{when:%m-%d %H:%M:%S}"
        return f"{when:%Y-%m-%d %H:%M:%S}"

    def between(self, first: float, last: float) -> str:
        return self.clock(first) if first == last else f"{self.clock(first)}–{self.clock(last)}"

    def slices(self, amounts: Iterable[float]) -> str:
        every = length((self.span.end - self.span.start) / SLICES)
        return f"by {every}: {' '.join(f'{amount:.0f}' for amount in amounts)}"

    def line(self, raw: str, limit: int = LINE_CHARS) -> str:
        """It is masked before it is cut, since half a secret would not be recognised."""
        return clip(" ".join(self.mask(decode(raw[:20_000])).split()), limit)

    def entry(self, raw: str, limit: int = LINE_CHARS) -> str:
        """A line and its trace. No line of it can pass for one of the digest's own."""
        lines = self.mask(decode(raw[:20_000])).splitlines()[: TRACE_LINES + 1]
        return "\n    ".join(clip(" ".join(line.split()), limit) for line in lines)


def length(seconds: float) -> str:
    if seconds >= 2 * 86400:
        return f"{seconds / 86400:.3g} d"
    if seconds >= 2 * 3600:
        return f"{seconds / 3600:.3g} h"
    if seconds >= 60:
        return f"{seconds / 60:.3g} min"
    return f"{seconds:.3g} s"


def amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
