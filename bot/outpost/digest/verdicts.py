"""Says of each template how it stands against the time before."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from bot.outpost.digest.occurrences import Occurrences, SampledDuration
from bot.outpost.digest.records import SLICES, LogPattern, PatternVerdict
from bot.outpost.digest.slots import UNTIMED, Timetable
from bot.outpost.digest.tally import LogTally
from bot.outpost.digest.templates import Template

LEAST_BEFORE_SECONDS = 300  # with less, the span is compared only with itself
FEW = 5
HOUR = 3600


@dataclass(frozen=True)
class Judge:
    """Of one log."""

    log: str
    timetable: Timetable
    oldest: float  # of its lines
    before_seconds: float
    is_whole: bool  # all of the span was read

    @property
    def share(self) -> float:
        """The span's length over that of the time before, or 0 if there is too little of that."""
        if self.before_seconds < LEAST_BEFORE_SECONDS:
            return 0
        return (self.timetable.end - self.timetable.start) / self.before_seconds

    def patterns(self, tally: LogTally) -> list[LogPattern]:
        # A new name in a known line, such as another upstream, would be lost among the usual names.
        risen = {key for key, seen in tally.templates.items() if seen.count >= 2 * FEW and self._has_risen(seen)}
        # So would one kind of job that has stopped or slowed.
        ailing = {key for key, seen in tally.templates.items() if self._has_stopped(seen) or _slow_samples(seen)}
        tally.generalise(apart=_if_few(risen) | _if_few(ailing))
        judged = (self._pattern(template, seen) for template, seen in tally.templates.items())
        return [pattern for pattern in judged if pattern.count or pattern.verdict == "stopped"]

    def _pattern(self, template: Template, seen: Occurrences) -> LogPattern:
        pattern = LogPattern(
            key=hashlib.sha256(b" ".join(template)).hexdigest()[:10],
            log=self.log,
            verdict=self._verdict(seen),
            example=seen.example.decode(errors="surrogateescape"),
            count=seen.count or seen.slots[UNTIMED],
            first=seen.first,
            last=seen.last,
            before=seen.before,
            usual=seen.before * self.share,
            troubled=seen.troubled,
        )
        if pattern.verdict in ("new", "surged"):
            pattern = _with_parties(pattern, seen)
        if pattern.verdict == "surged":
            is_recent = seen.before and seen.earliest > self.timetable.start - self.before_seconds / 2
            return replace(pattern, slices=seen.slices, began=seen.earliest if is_recent else 0)
        if pattern.verdict in ("rare", "routine"):
            return _if_slower(pattern, seen)
        return pattern

    def _verdict(self, seen: Occurrences) -> PatternVerdict:
        if not seen.last:
            return "untimed"
        if self._is_new(seen):
            return "new"
        if self._has_surged(seen):
            return "surged"
        if self._has_stopped(seen):
            return "stopped"
        if seen.count <= FEW and seen.before <= 2 * FEW:
            return "rare"
        return "routine"

    def _has_risen(self, seen: Occurrences) -> bool:
        return self._is_new(seen) or self._has_surged(seen)

    def _is_new(self, seen: Occurrences) -> bool:
        if seen.before or not seen.count:
            return False
        if self.share:
            return True
        # The log itself begins in the span. At its pace, this one would have been seen well before it was.
        absent = seen.first - self.oldest
        return seen.count > FEW and absent > max(60, 10 * (seen.last - seen.first) / seen.count)

    def _has_surged(self, seen: Occurrences) -> bool:
        if self.share and seen.count > 3 * seen.before * self.share + FEW:
            return True
        # A burst within a long span. It must pass an hour's lines, or an hourly job would be one.
        seconds = self.timetable.slice_seconds
        if self.share:
            in_a_slice = seen.before * self.share / SLICES
        else:
            in_a_slice = median(seen.slices[max(0, min(self.timetable.slot_of(self.oldest), SLICES - 1)) :])
        return in_a_slice > 0 and max(seen.slices) > 3 * in_a_slice * max(1, HOUR / seconds) + 4 * FEW

    def _has_stopped(self, seen: Occurrences) -> bool:
        """It came steadily, and has now been absent for over twice its longest pause."""
        if not self.is_whole or len(seen.slots) < 4 or seen.count + seen.before < 4 * FEW:
            return False
        slots = [slot for slot in range(-SLICES, SLICES) if seen.slots[slot]]
        if len(slots) < 4:
            return False
        pause = max(later - earlier for earlier, later in pairwise(slots))
        silence = SLICES - 1 - slots[-1]
        missed = silence * sum(seen.slots[slot] for slot in slots) / (slots[-1] - slots[0] + 1)
        return silence >= 2 * pause and missed >= 2 * FEW


def _with_parties(pattern: LogPattern, seen: Occurrences) -> LogPattern:
    parties = seen.commonest_parties()
    if not parties:
        return pattern
    return replace(
        pattern,
        example=parties[0].example.decode(errors="surrogateescape"),
        example_share=parties[0].count / sum(party.count for party in parties),
        other_example=parties[1].example.partition(b"\n")[0].decode(errors="surrogateescape"),
    )


def _if_few(templates: set[Template]) -> set[Template]:
    """Where many have changed alike, they say more as one pattern."""
    return templates if len(templates) <= 4 * FEW else set()


def _slow_samples(seen: Occurrences) -> list[SampledDuration]:
    """Of the first duration in its lines. None, unless they are far more than the time before would suggest."""
    before = sorted(timing.took for timing in seen.timings.get(-1, []))
    if len(before) < 2 * FEW:
        return []
    within = [timing for slot, timings in seen.timings.items() if slot >= 0 for timing in timings]
    limit = max(2 * before[len(before) * 9 // 10], 4 * median(before), 1)
    slow = [timing for timing in within if timing.took > limit]
    expected = len(within) * sum(took > limit for took in before) / len(before)
    if len(slow) < max(FEW + 3 * expected, len(within) / 6):
        return []
    return slow


def _if_slower(pattern: LogPattern, seen: Occurrences) -> LogPattern:
    slow = _slow_samples(seen)
    if not slow:
        return pattern
    return replace(
        pattern,
        verdict="slower",
        example=seen.slowest.decode(errors="surrogateescape"),
        began=min(timing.at for timing in slow),
        took=median(timing.took for timing in slow),
        usually_took=median(timing.took for timing in seen.timings[-1]),
    )
