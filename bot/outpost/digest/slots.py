"""Divides time into slots: the span's slices, as many before it, and all that is earlier."""

from dataclasses import dataclass

from bot.outpost.digest.records import SLICES

BEFORE_SECONDS = 26 * 3600  # so that a daily job is not new
CLOCK_SLACK = 300

# The slots from 0 to SLICES - 1 are the span's, and the negative ones down to EARLIER are before it.
EARLIER = -SLICES - 1
TOO_OLD = EARLIER - 1
TOO_NEW = SLICES
UNTIMED = SLICES + 1


@dataclass(frozen=True)
class Timetable:
    start: float
    end: float
    horizon: float  # where the time before begins
    last: float  # of the lines that count

    @classmethod
    def of(cls, start: float, end: float, until_now: bool) -> "Timetable":
        horizon = start - max(BEFORE_SECONDS, end - start)
        last = end + CLOCK_SLACK if until_now else end
        return cls(start, max(end, start + 1), horizon, last)

    @property
    def slice_seconds(self) -> float:
        return (self.end - self.start) / SLICES

    def slot_of(self, moment: float) -> int:
        if not moment:
            return UNTIMED
        if moment > self.last:
            return TOO_NEW
        if moment < self.horizon:
            return TOO_OLD
        slot = int((moment - self.start) * SLICES // (self.end - self.start))
        return max(EARLIER, min(slot, SLICES - 1))
