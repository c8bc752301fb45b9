"""Incidents and their timelines. Only the job `incidents:<chat>` writes them; all others submit events to it."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PrivateAttr, TypeAdapter

from bot import background
from bot.agent.messages import Step
from bot.display.blocks import Block
from bot.store.alerts import GRAVITY, Alert, Delivery, Severity, Source, Supplement, Withdrawal, job_of, submit
from bot.store.connection import DAY, Batch, Store
from bot.store.duty import Responder

KEEP_SECONDS = 90 * DAY
MAX_KEPT = 5000  # incidents, over all chats; those that ended first make room
MAX_TRAITS = 40  # by which one incident is found again
KEPT_BY_TRAIT = 5
QUICK_BYTES = 200_000  # parsing more would hold up the event loop

# After the first three, the ways to end. "lapsed": its sender fell silent. "replaced": it fired anew, long after.
# "dropped": the chat had too many.
Status = Literal["firing", "unseen", "once", "resolved", "withdrawn", "closed", "lapsed", "replaced", "dropped"]
Deed = Literal[
    "silenced",
    "unsilenced",
    "taken",
    "left",
    "closed",
    "paged",
    "reminded",
    "asked",
    "refused",
    "skipped",
    "found",
    "failed",
    "proposed",
    "expiring",
    "approved",
    "denied",
    "acted",
    "fixed",
    "unfixed",
]


class Member(BaseModel):
    """An alert within its incident."""

    key: str  # unique in its chat
    source: Source
    alert: Alert  # as it was last heard before its end
    hosts: list[str] = []  # in lower case, and by the bot's names for those that it knows
    status: Status
    since: float
    changed: float  # when there was last news of it
    heard: float
    ended: float = 0
    ending: str = ""  # what its source said at the end
    first_text: str = ""  # if it has come again with another
    times: int = 1  # that it fired, with no quiet hour between
    investigated: bool = False  # in an earlier one of those times
    silenced_until: float = 0
    told: bool = False  # False if it has been silenced ever since it fired

    @property
    def is_open(self) -> bool:
        return self.status in ("firing", "unseen")

    @property
    def is_active(self) -> bool:
        return self.is_open and not self.silenced_until

    @property
    def traits(self) -> list[str]:
        """Alerts that share one of these belong together."""
        return [*(f"host:{host}" for host in self.hosts), f"rule:{self.alert.rule or self.alert.name}"]


class Recheck(BaseModel):
    """The look that follows an action."""

    action: str
    acted: float
    due: float
    stage: Literal["look", "verdict", "last"] = "look"


class Incident(BaseModel):
    id: str  # in its buttons, and the tag of its notice
    number: int = 0  # what people call it
    chat: str
    creator: int  # who hears of it if its chat cannot
    language: str
    opened: float
    ended: float = 0
    severity: Severity  # the gravest that it has been
    kind: Literal["usual", "storm", "alone"] = "usual"
    members: dict[str, Member] = {}
    evidence: Sequence[Block] = ()  # what its notice was posted with
    evidence_of: str = ""  # the name of the alert that brought it
    taker: str = ""
    taker_id: int = 0
    closer: str = ""
    investigation: Literal["", "started", "refused"] = ""
    recheck: Recheck | None = None
    # What the chat has been told, and what it is still owed.
    posted: bool = False
    level: int = 0  # the gravity that the chat takes it to have now
    rang: float = 0
    reminded: float = 0
    stale: bool = False  # its notice needs an edit
    changes: list[Member] = []  # for the next follow-up, each as it was at the time
    followed_up: list[float] = []  # the latest times
    # Its escalation.
    next_call: float = 0
    paged: list[Responder] = []
    calls: int = 0  # reminders that rang
    # Its upkeep.
    due: float | None = None  # when it next needs a run, if nothing happens before
    silences: int = 0  # the checksum of those that it was last held against
    alert_entries: int = 0  # of its timeline, also those that there was no room for
    forgotten: bool = False  # no alert is compared with it any more
    _stored: bytes = PrivateAttr(b"")

    @property
    def gravity(self) -> int:
        return GRAVITY[self.severity]

    @property
    def is_one_off(self) -> bool:
        return all(member.status == "once" for member in self.members.values())

    @property
    def is_joinable(self) -> bool:
        """While it is young. Lasting alerts join it if it is open, and one-offs also if it holds only such."""
        return self.kind != "alone" and (not self.ended or self.is_one_off)

    @property
    def traits(self) -> list[str]:
        gravest_first = sorted(self.members.values(), key=lambda member: -member.alert.gravity)
        return list(dict.fromkeys(trait for member in gravest_first for trait in member.traits))[:MAX_TRAITS]


class Gist(BaseModel):
    """Enough of a live incident to tell whether a run concerns it. An empty one is due at once."""

    due: float | None = 0
    opened: float = 0
    is_joinable: bool = False
    keys: set[str] = set()  # of its members
    open_sources: set[str] = set()
    silences: int = 0


class AlertNews(BaseModel):
    """An entry of a timeline: an alert began, changed or ended."""

    kind: Literal["alert"] = "alert"
    at: float
    status: Status
    alert: Alert
    silenced: bool = False


class Happening(BaseModel):
    """An entry of a timeline: something that a person or the bot did."""

    kind: Deed
    at: float = Field(default_factory=time.time)
    who: str = ""
    person: int = 0  # their id, where it matters
    text: str = ""  # the findings, the action or the reason
    verdict: str = ""  # how an action ended
    output: str = ""
    steps: Sequence[Step] = ()
    until: float = 0
    tag: str = ""  # of the message that it is about


class Remark(BaseModel):
    kind: Literal["remark"] = "remark"
    incident: str
    happening: Happening


class Move(BaseModel):
    kind: Literal["move"] = "move"
    chat: str  # the group's new id


ChatEvent = Delivery | Withdrawal | Supplement | Remark | Move
TimelineEntry = AlertNews | Happening
_entry: TypeAdapter[TimelineEntry] = TypeAdapter(Annotated[TimelineEntry, Field(discriminator="kind")])


def remark(batch: Batch, chat: str, incident: str, happening: Happening) -> None:
    submit(batch, chat, Remark(incident=incident, happening=happening))


async def load(store: Store, ids: Iterable[str]) -> list[Incident]:
    """Leaves out those that are gone."""
    commands = [("GET", f"incident:{id_}") for id_ in ids]
    if not commands:
        return []
    stored = [raw for raw in await store.read(*commands) if raw]
    return await background.compute(partial(_read_incidents, stored), is_much(stored))


async def find(store: Store, id_: str) -> Incident | None:
    return next(iter(await load(store, [id_])), None)


async def numbered(store: Store, number: int) -> Incident | None:
    ids = await store.get("ZRANGEBYSCORE", "incidents:numbers", number, number)
    return await find(store, ids[0].decode()) if ids else None


async def live(store: Store, chats: Sequence[str]) -> list[Incident]:
    by_chat = await store.read(*(("HKEYS", live_key(chat)) for chat in chats))
    return await load(store, [id_.decode() for ids in by_chat for id_ in ids])


async def latest(store: Store, chat: str | None, count: int) -> list[Incident]:
    """The open ones, and then those that ended last. With no chat, of all chats."""
    ids = await store.get("ZREVRANGE", _by_end(chat), 0, count - 1)
    return await load(store, [id_.decode() for id_ in ids])


async def lasting_past(store: Store, chat: str | None, start: float) -> list[str]:
    """The ids of those that had not ended by then, the first to end first."""
    return [id_.decode() for id_ in await store.get("ZRANGEBYSCORE", _by_end(chat), start, "+inf")]


async def alike(store: Store, incident: Incident, count: int) -> list[Incident]:
    """Earlier incidents of its chat that share a host or a rule with it: those that share most, then the latest."""
    commands = [("ZRANGE", _by_trait(incident.chat, trait), 0, -1, "WITHSCORES") for trait in incident.traits]
    shared: dict[str, int] = {}
    numbers: dict[str, float] = {}
    for flat in await store.read(*commands):
        for raw, number in zip(flat[::2], flat[1::2], strict=True):
            if float(number) < incident.number:
                id_ = raw.decode()
                shared[id_] = shared.get(id_, 0) + 1
                numbers[id_] = float(number)
    best = sorted(shared, key=lambda id_: (-shared[id_], -numbers[id_]))
    return await load(store, best[:count])


async def timeline(store: Store, incident: Incident) -> list[TimelineEntry]:
    return [_entry.validate_json(raw) for raw in await store.get("LRANGE", f"timeline:{incident.id}", 0, -1)]


async def take_numbers(store: Store, count: int) -> range:
    (_, last) = await store.read(("DEL", "nothing"), ("INCRBY", "incidents:count", count))  # it passes `maxmemory`
    return range(last - count + 1, last + 1)


def gist_of(incident: Incident) -> Gist:
    return Gist(
        due=incident.due,
        opened=incident.opened,
        is_joinable=incident.is_joinable,
        keys=set(incident.members),
        open_sources={member.source.id for member in incident.members.values() if member.is_open},
        silences=incident.silences,
    )


def save(batch: Batch, incident: Incident, entries: Sequence[TimelineEntry]) -> None:
    stored = incident.model_dump_json(exclude_defaults=True).encode()
    if stored == incident._stored and not entries:
        return
    key = f"incident:{incident.id}"
    batch.add("SET", key, stored)
    for entry in entries:
        batch.add("RPUSH", f"timeline:{incident.id}", entry.model_dump_json())
    batch.add("ZADD", "incidents:numbers", incident.number, incident.id)
    for index in (_by_end(None), _by_end(incident.chat)):
        batch.add("ZADD", index, incident.ended or "+inf", incident.id)
    if incident.forgotten:
        batch.add("HDEL", live_key(incident.chat), incident.id)
        for each in (key, f"timeline:{incident.id}"):
            batch.add("EXPIREAT", each, int(incident.ended) + KEEP_SECONDS)
    else:
        batch.add("HSET", live_key(incident.chat), incident.id, gist_of(incident).model_dump_json())
    if any(isinstance(entry, AlertNews) for entry in entries):
        _index_traits(batch, incident)


async def move(store: Store, batch: Batch, held: Sequence[Incident], old: str, new: str) -> None:
    """Follows a group to its new id. The caller saves the live ones, which it holds."""
    for each in held:
        each.chat = new
        _index_traits(batch, each)
    ids = [id_.decode() for id_ in await store.get("ZRANGE", _by_end(old), 0, -1)]
    for id_ in ids:
        incident = await find(store, id_)
        if incident and incident.forgotten:
            incident.chat = new
            save(batch, incident, [])
            _index_traits(batch, incident)
    batch.add("DEL", _by_end(old))
    batch.add("DEL", live_key(old))
    batch.rename(f"incidents:ends:{old}", f"incidents:ends:{new}")
    batch.add("SADD", "alerted-chats", new)
    batch.wake(job_of(new))


async def make_room(store: Store, batch: Batch, chat: str, now: float) -> None:
    """Deletes the incidents that are too old, or too many."""
    too_old, too_many = await store.read(
        ("ZRANGEBYSCORE", _by_end(None), "-inf", now - KEEP_SECONDS),
        ("ZRANGE", _by_end(None), 0, -MAX_KEPT - 1),
    )
    ids = [id_.decode() for id_ in dict.fromkeys([*too_old, *too_many])]
    for id_ in ids:
        incident = await find(store, id_)
        if incident and not incident.forgotten:
            continue
        batch.add("DEL", f"incident:{id_}")
        batch.add("DEL", f"timeline:{id_}")
        for index in ("incidents:numbers", _by_end(None), _by_end(incident.chat if incident else chat)):
            batch.add("ZREM", index, id_)
    batch.add("ZREMRANGEBYSCORE", _by_end(chat), "-inf", now - KEEP_SECONDS)


def is_much(stored: Sequence[bytes]) -> bool:
    return sum(map(len, stored)) > QUICK_BYTES


def _read_incidents(stored: Sequence[bytes]) -> list[Incident]:
    found = []
    for raw in stored:
        incident = Incident.model_validate_json(raw)
        incident._stored = raw
        found.append(incident)
    return found


def _index_traits(batch: Batch, incident: Incident) -> None:
    for trait in incident.traits:
        key = _by_trait(incident.chat, trait)
        batch.add("ZADD", key, incident.number, incident.id)
        batch.add("ZREMRANGEBYRANK", key, 0, -KEPT_BY_TRAIT - 1)
        batch.add("EXPIRE", key, KEEP_SECONDS)


def live_key(chat: str) -> str:
    return f"incidents:live:{chat}"


def _by_end(chat: str | None) -> str:
    return f"incidents:ended:{chat}" if chat else "incidents:ended"


def _by_trait(chat: str, trait: str) -> str:
    return f"incidents:about:{chat}:{trait}"
