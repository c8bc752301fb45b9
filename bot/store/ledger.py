"""The audit log and token counts. /reset leaves both alone."""

import time
from dataclasses import dataclass
from datetime import date
from typing import Literal

from pydantic import BaseModel

from bot.agent.messages import Usage
from bot.display.blocks import clip
from bot.store.connection import DAY, Batch, Store, pairs

KEPT_ENTRIES = 10_000

# Each has a text `did_<verb>`, for /audit.
CallVerb = Literal["called", "refused", "approved", "denied", "started", "succeeded", "failed", "timed_out", "unknown"]
PeopleVerb = Literal["invited", "joined", "revoked", "oncall", "offcall"]
KnowledgeVerb = Literal["taught", "deleted"]
WatchVerb = Literal["pause", "resume", "run_watch", "unwatch", "take_watch"]
AlertVerb = Literal["addressed", "unaddress", "alerts_on", "alerts_off", "took", "closed", "muted", "unmuted"]
MonitorVerb = Literal["monitor_on", "monitor_off", "tuned", "heartbeat", "unheartbeat"]
RetiredVerb = Literal["finished", "snooze"]  # nothing does these any more, but a log that records them stays as it is
AuditVerb = Literal[CallVerb, PeopleVerb, KnowledgeVerb, WatchVerb, AlertVerb, MonitorVerb, RetiredVerb]


class AuditEntry(BaseModel):
    at: float
    person: int
    name: str
    chat: str
    verb: str
    what: str


@dataclass(frozen=True)
class Spending:
    turn: Usage  # the chat's last
    today: Usage  # the person's
    chat: Usage  # in all


def audit(batch: Batch, person: int, name: str, chat: str, verb: AuditVerb, what: str) -> None:
    entry = AuditEntry(at=time.time(), person=person, name=name, chat=chat, verb=verb, what=clip(what, 1000))
    batch.add("LPUSH", "audit", entry.model_dump_json())
    batch.add("LTRIM", "audit", 0, KEPT_ENTRIES - 1)


async def audit_entries(store: Store, count: int) -> list[AuditEntry]:
    return [AuditEntry.model_validate_json(raw) for raw in reversed(await store.get("LRANGE", "audit", 0, count - 1))]


def begin_turn(batch: Batch, chat: str) -> None:
    batch.add("DEL", f"usage:turn:{chat}")


def count(batch: Batch, usage: Usage, chat: str, person: int, day: date) -> None:
    for key in _usage_keys(chat, person, day):
        for name, tokens in vars(usage).items():
            batch.add("HINCRBY", key, name, tokens)
    batch.add("EXPIRE", _usage_keys(chat, person, day)[1], 2 * DAY)


async def usage(store: Store, chat: str, person: int, day: date) -> Spending:
    counts = await store.read(*(("HGETALL", key) for key in _usage_keys(chat, person, day)))
    return Spending(*map(_usage, counts))


def _usage(flat: list[bytes]) -> Usage:
    return Usage(**{name: int(tokens) for name, tokens in pairs(flat).items()})


def _usage_keys(chat: str, person: int, day: date) -> tuple[str, str, str]:
    return f"usage:turn:{chat}", f"usage:day:{day}:{person}", f"usage:chat:{chat}"
