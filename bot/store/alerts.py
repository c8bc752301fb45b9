"""What a source claims, and the calls by which it says so. Only incidents tell a chat of it."""

import time
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from bot.display.blocks import Attachment, Block, Text
from bot.display.texts import say
from bot.store.connection import Batch, Store

Severity = Literal["critical", "warning", "info"]
# "unseen": it cannot be seen. "once": a one-off, such as new lines. "withdrawn": its source no longer looks.
AlertState = Literal["firing", "over", "unseen", "once", "withdrawn"]
GRAVITY: dict[Severity, int] = {"info": 1, "warning": 2, "critical": 3}


class Source(BaseModel):
    """Who raises alerts, where they are told, and with whose rights they are looked into."""

    id: str  # such as "watch:18c7" or "address:07030e97"
    chat: str
    creator: int
    language: str
    investigates: bool = False  # it may spend tokens without a tap
    resolves: bool = True  # it always says when an alert is over, which a webhook's sender may not
    recheck: str = ""  # a job that makes it look again at once
    settle_seconds: float = 0  # that it may need after a fix, to be sure that an alert is over


class Alert(BaseModel):
    """A claim about one thing. Its source has masked it."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    key: str  # the same each time, within its source
    name: str
    state: AlertState = "firing"
    severity: Severity = "critical"
    host: str = ""
    rule: str = ""  # alerts of one rule belong together; the name, if empty
    text: str = ""
    labels: dict[str, str] = {}
    check: str = ""  # the command, SQL or PromQL that raised it
    link: str = ""
    evidence: Sequence[Block] = ()
    files: Sequence[Attachment] = ()
    revision: str | None = ""  # a change of it is news; None if it is not known
    alone: bool = False  # it gets an incident of its own each time
    reminder: bool = False  # its sender says that nothing is new
    will_end: bool = False  # its sender speaks once, and then not until it is over
    started: float | None = None  # by its source's clock
    ended: float | None = None

    @property
    def gravity(self) -> int:
        return GRAVITY[self.severity]

    @property
    def is_end(self) -> bool:
        return self.state in ("over", "withdrawn")


class Delivery(BaseModel):
    kind: Literal["delivery"] = "delivery"
    source: Source
    alerts: Sequence[Alert]
    withheld: int = 0  # alerts that the sender says it left out
    at: float = Field(default_factory=time.time)


class Withdrawal(BaseModel):
    kind: Literal["withdrawal"] = "withdrawal"
    source: Source
    why: str = ""
    at: float = Field(default_factory=time.time)


class Supplement(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    kind: Literal["supplement"] = "supplement"
    source: Source
    key: str
    blocks: Sequence[Block] = ()
    files: Sequence[Attachment] = ()


def raise_alerts(batch: Batch, source: Source, alerts: Sequence[Alert], withheld: int = 0) -> None:
    """Raise what is true, as often as you like: repeats are dropped."""
    if not alerts:
        return
    lighter = None
    if any(alert.files for alert in alerts):
        lighter = Delivery(source=source, alerts=[_without_files(alert, source) for alert in alerts], withheld=withheld)
    submit(batch, source.chat, Delivery(source=source, alerts=alerts, withheld=withheld), lighter)
    batch.add("INCRBY", f"events:{source.chat}:alerts", len(alerts))


def withdraw(batch: Batch, source: Source, why: str = "") -> None:
    """Ends all the open alerts of a source that no longer looks. That is no recovery."""
    submit(batch, source.chat, Withdrawal(source=source, why=why))


def attach(
    batch: Batch, source: Source, key: str, blocks: Sequence[Block] = (), files: Sequence[Attachment] = ()
) -> None:
    """Adds to an alert that was raised, what was too slow to wait for."""
    lighter = None
    if files:
        lighter = Supplement(source=source, key=key, blocks=[*blocks, *_excuses(files, source)])
    submit(batch, source.chat, Supplement(source=source, key=key, blocks=blocks, files=files), lighter)


def submit(batch: Batch, chat: str, event: BaseModel, lighter: BaseModel | None = None) -> None:
    """Queues an event for the job that keeps the chat's incidents. `lighter` stands in for it if Redis is full."""
    if lighter:
        batch.lighter[len(batch.commands)] = "RPUSH", f"events:{chat}", lighter.model_dump_json()
    batch.add("RPUSH", f"events:{chat}", event.model_dump_json())
    batch.add("SADD", "alerted-chats", chat)
    batch.wake(job_of(chat))


def job_of(chat: str) -> str:
    return f"incidents:{chat}"


async def waiting(store: Store, chat: str) -> int:
    """How many alerts have been raised and not yet heard."""
    return int(await store.get("GET", f"events:{chat}:alerts") or 0)


async def alerted_chats(store: Store) -> list[str]:
    return sorted(chat.decode() for chat in await store.get("SMEMBERS", "alerted-chats"))


def _without_files(alert: Alert, source: Source) -> Alert:
    return alert.model_copy(update={"files": (), "evidence": [*alert.evidence, *_excuses(alert.files, source)]})


def _excuses(files: Sequence[Attachment], source: Source) -> list[Block]:
    return [Text(say(source.language, "no_room_for_file", name=file.name, mb=len(file.data) / 1e6)) for file in files]
