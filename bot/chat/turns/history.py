"""A running turn's side of Redis. Every write goes through the lease, so a worker that lost it writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.agent.messages import Message, Reply
from bot.display.blocks import Attachment, Block
from bot.store import outbox
from bot.store.chats import Chat, Transcript, Turn, chat_of, is_group
from bot.store.connection import Batch
from bot.store.outbox import Button, Post
from bot.store.work import Lease


@dataclass
class TurnHistory:
    """The loop's History, and what the turn says in the chat."""

    lease: Lease
    transcript: Transcript
    chat: Chat
    turn: Turn
    messages: list[Message] = field(default_factory=list)

    async def append(self, message: Message, files: Sequence[Attachment] = ()) -> None:
        batch = Batch()
        self.transcript.append(batch, message)
        for file in files:
            self.post(batch, file=file)
        if self.turn.crashes:
            self.turn.crashes = 0
            self.chat.save_turn(batch, self.turn)
        if isinstance(message, Reply):  # a call's audit entry or the answer comes next, before any effect
            self.lease.defer(batch)
        else:
            await self.lease.write(batch)
        self.messages.append(message)

    async def rewrite(self, messages: list[Message]) -> None:
        batch = Batch()
        self.transcript.rewrite(batch, messages)
        await self.lease.write(batch)
        self.messages = messages

    async def save(self, batch: Batch) -> None:
        self.chat.save_turn(batch, self.turn)
        await self.lease.write(batch)

    def post(
        self, batch: Batch, *blocks: Block, buttons: Sequence[Button] = (), file: Attachment | None = None
    ) -> None:
        first = self.turn.items[0]
        post = Post(blocks=blocks, buttons=[buttons] if buttons else [], file=file, under=first.origin.tag)
        post.language = first.language
        if first.origin.kind == "message":
            post.reply_to, post.resets = first.id if is_group(self.chat.key) else None, self.chat.resets
        outbox.send(batch, chat_of(self.chat.key), post)
