"""Calls that wait for a tap, or run after one. Each is a job, and lives apart from the turn that asked for it."""

from typing import Literal

from pydantic import BaseModel, PrivateAttr

from bot.agent.messages import Call
from bot.agent.tools import Scope
from bot.store.chats import Item, chat_of
from bot.store.connection import Batch, Store

RunVerdict = Literal["succeeded", "failed", "timed_out", "unknown"]  # how an approved call ended
Verdict = Literal[RunVerdict, "denied", "expired", "cancelled"]


class Approval(BaseModel):
    """A tap allows `call` within `scope`, and nothing else. The `prompt` only shows those to people."""

    id: str
    lane: str  # where the turn that asked is kept
    shown_in: str  # the chat that has the buttons
    asker: Item
    call: Call
    scope: Scope = Scope()
    prompt: str
    home: str = ""  # the machine whose process asked
    reason: str = ""  # the model's
    by_operator: bool = False  # if so, an analyst cannot approve it even though they asked
    expires: float
    warned: bool = False  # its origin has heard that it is about to expire
    state: Literal["waiting", "approved", "started", "denied", "cancelled"] = "waiting"
    decider: str = ""
    decided: float = 0
    stopped: bool = False  # /stop or /reset came, so no turn will go on with its result
    _stored: bytes | None = PrivateAttr(None)

    @property
    def job(self) -> str:
        return f"approval:{self.id}"

    @property
    def chat(self) -> str:
        return chat_of(self.lane)

    @property
    def was_sent_on(self) -> bool:
        """Nobody in the asker's chat could approve it, so it went to the owner."""
        return self.by_operator and self.shown_in != self.chat


async def find(store: Store, id_: str) -> Approval | None:
    raw = await store.get("HGET", "approvals", id_)
    return _read(raw) if raw else None


async def every(store: Store) -> list[Approval]:
    return [_read(raw) for raw in await store.get("HVALS", "approvals")]


def save(batch: Batch, approval: Approval) -> None:
    batch.add("HSET", "approvals", approval.id, approval.model_dump_json())


def change(batch: Batch, approval: Approval) -> None:
    """For anyone but its job. The batch fails if the approval has changed since it was read."""
    batch.expect(approval._stored, "HGET", "approvals", approval.id)
    save(batch, approval)


def delete(batch: Batch, approval: Approval) -> None:
    batch.add("HDEL", "approvals", approval.id)
    batch.add("ZREM", "alarms", approval.job)


def _read(raw: bytes) -> Approval:
    approval = Approval.model_validate_json(raw)
    approval._stored = raw
    return approval
