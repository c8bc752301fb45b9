"""The standard checks of a database. No I/O."""

import math

from bot.display.blocks import clip
from bot.oncall.monitor.database_facts import DatabaseFacts, LockSession
from bot.oncall.monitor.observations import Blind, Lapse, Observation, Phrase, Seen

REAL_WAIT_SECONDS = 5
EVIDENCE_LINES = 3
QUERY_CHARS = 150


def down(facts: DatabaseFacts) -> Seen:
    return [Observation([Phrase("saw_fault", why=facts.fault)])] if facts.fault else []


def connections(facts: DatabaseFacts) -> Seen:
    found = facts.connections
    if isinstance(found, Blind):
        return found
    if not found:
        return []
    text = Phrase("saw_connections", count=found.used, limit=found.most)
    return [Observation([text], 100 * found.used / found.most, evidence=found.users[:EVIDENCE_LINES])]


def blocker(facts: DatabaseFacts) -> Seen:
    """In seconds. Waiters often give up and come again, so the age of the holder's transaction counts too."""
    if isinstance(facts.locks, Blind):
        return facts.locks
    waiting = [session for session in facts.locks if session.waits]
    longest = max((session.seconds or 0 for session in waiting), default=0)
    if longest < REAL_WAIT_SECONDS:
        return []
    holders = [session for session in facts.locks if not session.waits and not session.is_suspect]
    holders.sort(key=lambda holder: -(holder.seconds or 0))
    suspects = [session for session in facts.locks if session.is_suspect]
    # Another suspect's age proves nothing, since a pool always has some session that has long been idle.
    dating = [*holders, *(suspect for suspect in suspects if suspect.in_transaction)]
    seconds = max([longest, *(holder.seconds or 0 for holder in dating)])
    text = [Phrase("saw_waiters", count=len(waiting), time=Lapse(longest))]
    if suspects:
        text.append(Phrase("saw_suspects"))
    elif holders:
        text.append(Phrase("saw_holders"))
    evidence = [_line(holder) for holder in [*holders, *suspects][:EVIDENCE_LINES]]
    return [Observation(text, seconds, evidence=evidence)]


def _line(session: LockSession) -> str:
    parts = [f"#{session.id}", session.user]
    if session.seconds is not None:
        parts.append(f"{session.seconds:.0f} s")
    parts.append(clip(" ".join(session.doing.split()), QUERY_CHARS))
    return " · ".join(part for part in parts if part)


def replication(facts: DatabaseFacts) -> Seen:
    if isinstance(facts.replicas, Blind):
        return facts.replicas
    found = []
    for replica in facts.replicas:
        evidence = [clip(replica.detail, 300)] if replica.detail else []
        if replica.lag is None:
            found.append(Observation([Phrase("saw_not_replicating")], math.inf, replica.name, evidence, grade=1))
        else:
            found.append(Observation([Phrase("saw_lag", time=Lapse(replica.lag))], replica.lag, replica.name, evidence))
    return found
