"""From what one check sees now and what it remembers, to what is true. No I/O, and no words."""

from dataclasses import dataclass
from typing import Any

from bot.oncall.monitor.observations import Blind, Observation, Seen, StandardCheck
from bot.store.alerts import AlertState
from bot.store.monitoring import CheckMemory, Trouble

BLIND_ROUNDS = 3  # a check that cannot see for fewer says nothing


@dataclass(frozen=True)
class Ruling:
    subject: str
    state: AlertState
    observation: Observation | None = None
    begins: bool = False


def judge(
    check: StandardCheck[Any], seen: Seen, memory: CheckMemory, now: float, limit: float | None = None
) -> list[Ruling]:
    """Also brings the memory up to date. `limit` takes the place of the check's usual one."""
    if isinstance(seen, Blind):
        return _judge_blind(seen, memory)
    memory.blind_rounds = 0
    memory.why_blind = ""
    if check.once:
        return [Ruling(observation.subject, "once", observation) for observation in seen]
    observations = {observation.subject: observation for observation in seen}
    rulings = []
    for subject in sorted({*observations, *memory.troubles}):
        trouble = memory.troubles.setdefault(subject, Trouble())
        if ruling := _advance(check, limit, trouble, subject, observations.get(subject), now):
            rulings.append(ruling)
        if not trouble.firing and not trouble.rounds:
            del memory.troubles[subject]
    return rulings


def withdrawals(memory: CheckMemory) -> list[Ruling]:
    return [Ruling(subject, "withdrawn") for subject, trouble in memory.troubles.items() if trouble.firing]


def _judge_blind(blind: Blind, memory: CheckMemory) -> list[Ruling]:
    memory.blind_rounds += 1
    memory.why_blind = blind.why
    if memory.blind_rounds < BLIND_ROUNDS:
        return []
    return [Ruling(subject, "unseen") for subject, trouble in memory.troubles.items() if trouble.firing]


def _advance(
    check: StandardCheck[Any],
    limit: float | None,
    trouble: Trouble,
    subject: str,
    observation: Observation | None,
    now: float,
) -> Ruling | None:
    if observation and observation.value is None:
        return None
    if observation and _is_past(check, limit, observation, trouble.firing):
        if not trouble.rounds:
            trouble.since = now
        trouble.rounds += 1
        trouble.calm = 0
        has_lasted = trouble.rounds >= check.rounds and now - trouble.since >= 60 * check.minutes
        if not trouble.firing and not has_lasted:
            return None
        begins = not trouble.firing
        trouble.firing = True
        trouble.grade = max(trouble.grade, observation.grade)
        return Ruling(subject, "firing", observation, begins)
    trouble.rounds = 0
    trouble.calm += 1
    if trouble.firing and trouble.calm >= check.calm:
        trouble.firing = False
        return Ruling(subject, "over", observation)
    return None


def _is_past(check: StandardCheck[Any], limit: float | None, observation: Observation, is_firing: bool) -> bool:
    if not check.limit or observation.value is None:
        return True
    level = check.limit.usual if limit is None else limit
    if is_firing:
        level *= check.limit.release
    if check.limit.is_floor:
        return observation.value <= level
    return observation.value >= level
