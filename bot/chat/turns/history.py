"""A running turn's history. Every write goes through the lease, so a worker that lost it writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.agent.messages import Message, Reply, split_turns
from bot.chat.turns.voice import Voice
from bot.display.blocks import Attachment
from bot.store.chats import Chat, Transcript, Turn
from bot.store.connection import Batch
from bot.store.work import Lease


@dataclass
class TurnHistory:
    """The loop's History."""

    lease: Lease
    transcript: Transcript
    lane: Chat
    turn: Turn
    voice: Voice
    messages: list[Message] = field(default_factory=list)

    @property
    def current(self) -> list[Message]:
        """This turn's own messages. Until it has been asked, the history ends with an earlier turn's."""
        if not (self.turn.asked and self.messages):
            return []
        return split_turns(self.messages)[-1]

    async def append(self, message: Message, files: Sequence[Attachment] = ()) -> None:
        batch = Batch()
        self.transcript.append(batch, message)
        for file in files:
            self.voice.send_file(batch, file)
        if self.turn.crashes:
            self.turn.crashes = 0
            self.lane.save_turn(batch, self.turn)
        if isinstance(message, Reply):  # a call's audit entry or the answer is written next, before any effect
            self.lease.defer(batch)
        else:
            await self.lease.write(batch)
        self.messages.append(message)

    async def rewrite(self, messages: list[Message]) -> None:
        batch = Batch()
        self.replace(batch, messages)
        await self.lease.write(batch)

    def add(self, batch: Batch, *messages: Message) -> None:
        self.transcript.append(batch, *messages)
        self.messages += messages

    def replace(self, batch: Batch, messages: list[Message]) -> None:
        self.transcript.rewrite(batch, messages)
        self.messages = messages

    async def save(self, batch: Batch) -> None:
        self.lane.save_turn(batch, self.turn)
        await self.lease.write(batch)
