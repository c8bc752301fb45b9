"""The `start` and `end` that a tool is given, as times."""

import re
import time
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import ToolError
from bot.display.blocks import clip

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([smhdw])")
_AGO = re.compile(rf"(now)? ?-? ?({_AMOUNT.pattern})*( ago)?")


@dataclass(frozen=True)
class Span:
    """In seconds since 1970."""

    start: float
    end: float


def read_span(
    start: str | None, end: str | None, zone: ZoneInfo, default_seconds: float = 3600, now: float | None = None
) -> Span:
    """It ends now at the latest. With no `start`, it is the `default_seconds` before its end."""
    if now is None:
        now = int(time.time()) + 1  # whole seconds, so that times can be compared
    last = min(moment(end, now, zone), now) if end else now
    first = moment(start, now, zone) if start else last - default_seconds
    if first > last:
        clock = f"{datetime.fromtimestamp(now, zone):%Y-%m-%d %H:%M}"
        raise ToolError(f"start must be in the past, and before end. It is now {clock}.")
    return Span(first, last)


def moment(text: str, now: float, zone: ZoneInfo) -> float:
    """From `now`, `-1d12h` or an ISO time, which is in `zone` unless it has an offset."""
    text = text.strip()
    if _AGO.fullmatch(text):
        seconds = sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in _AMOUNT.findall(text))
        return max(0, now - seconds)
    try:
        written = datetime.fromisoformat(text)
        return max(0, written.replace(tzinfo=written.tzinfo or zone).timestamp())
    except (ValueError, OverflowError):
        raise ToolError(f"{clip(text, 40)!r} is not a time. Write -6h, now or 2026-05-01T09:30.") from None
