"""An origin is why a turn runs. It supplies all that differs from one kind of turn to another.

Each hook gets the batch of the write that causes it. It must have no effect outside that batch, because after a crash
it is called again. It must add no expectation, because to a job a failed one is a lost lease.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.agent.events import Emit, ignore
from bot.agent.messages import Call, Message, Output, Step
from bot.agent.tools import Context
from bot.display.blocks import Block, Text
from bot.store.approvals import Approval, Verdict
from bot.store.chats import Chat, Item
from bot.store.connection import Batch
from bot.store.outbox import Post
from bot.store.work import Lease


@dataclass(frozen=True)
class Start:
    """A turn at the moment when it really starts, which may be long after it was queued."""

    lane: Chat
    chat: str
    items: Sequence[Item]
    context: Context
    run: Callable[[Call], Awaitable[Step]]  # audited, with the turn's rights; a refusal comes back as a failed step

    @property
    def item(self) -> Item:
        return self.items[0]


@dataclass(frozen=True)
class Opening:
    """What the model is first told."""

    text: str
    topics: Sequence[str] = ()  # what to recall by, if not the whole text
    steps: Sequence[Step] = ()  # made beforehand by the bot; the model gets them as data, and Steps lists them
    speaker: str = ""
    images: Sequence[str] = ()
    public: str = ""  # the part of it that everyone in the chat has seen
    earlier: Sequence[Message] = ()  # what the history must learn first
    needs_answer: bool = True


@dataclass(frozen=True)
class Answer:
    text: str
    said: str  # all that the model has written in the turn
    question: str
    steps: Sequence[Step]
    waits: bool  # the turn is parked on an approval, so another answer may follow


@dataclass(frozen=True)
class Failure:
    kind: Literal["model", "revoked", "abandoned"]
    advice: str  # the bot's own words, in the item's language
    steps: Sequence[Step]
    refused: bool = False  # the provider gave no reply in this turn, so nothing was spent


class Origin(ABC):
    calls_at_once: int | None = None
    needless_tools: Sequence[str] = ()  # the model is not told of them, which saves their tokens in every round
    reason_on_card = True  # if not, what the model wrote with a proposed action is a message of its own
    warning_seconds: float = 0  # how long before an approval's expiry `approval_expiring` is called; 0 is never

    async def urgency(self, chat: str, item: Item) -> int:
        """Of the items that wait in a lane the most urgent goes first, and of those the oldest."""
        return 0

    @abstractmethod
    async def opening(self, batch: Batch, start: Start) -> Opening | None:
        """None drops the turn. The batch is written all the same."""

    def progress(self, lease: Lease, item: Item) -> contextlib.AbstractContextManager[Emit]:
        return contextlib.nullcontext(ignore)

    def place(self, post: Post, chat: str, item: Item) -> None:
        """Says where a post of the turn, or of one of its approvals, goes in the chat."""
        post.under = item.cause.tag

    async def answered(self, batch: Batch, chat: str, item: Item, answer: Answer) -> None:
        """The turn posts the answer itself."""
        return

    async def failed(self, batch: Batch, chat: str, item: Item, failure: Failure) -> list[Block]:
        """Returns what to say in the chat, if anything."""
        return [Text(failure.advice)]

    async def approval_asked(self, batch: Batch, approval: Approval) -> None:
        return

    async def approval_decided(self, batch: Batch, approval: Approval) -> None:
        """Somebody tapped Approve or Deny."""
        return

    async def approval_expiring(self, batch: Batch, approval: Approval) -> None:
        return

    async def approval_ended(self, batch: Batch, approval: Approval, verdict: Verdict, output: Output) -> None:
        """Called once for every approval, whether or not its call ran."""
        return


Origins = Mapping[str, Origin]  # by the kind of an item's cause
