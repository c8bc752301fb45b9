"""The origin of a turn that a person typed."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from bot.agent.events import Emit
from bot.agent.messages import Message
from bot.chat.messenger import Messenger
from bot.chat.origin import Failure, Opening, Origin, Start
from bot.display.blocks import Block, Text
from bot.store.chats import Chat, Item, is_group
from bot.store.connection import Batch
from bot.store.outbox import Post
from bot.store.work import Lease

QUOTED_CHARS = 200  # of a question that was given up, so that the person knows which


@dataclass(frozen=True)
class Questions(Origin):
    messenger: Messenger
    untold: Callable[[Batch, Chat], Awaitable[list[Message]]]  # what the bot has said in the chat outside its history

    async def opening(self, batch: Batch, start: Start) -> Opening | None:
        parts: list[str] = []
        images: list[str] = []
        for item in start.items:
            if item.reading and item.reading.told:
                parts.append(item.reading.told)
            if item.reading and item.reading.image:
                images.append(item.reading.image)
            if item.text:
                parts.append(item.text)
        if not parts and not images:
            return None
        text = "\n".join(parts)
        in_group = is_group(start.chat)
        return Opening(
            text,
            speaker=start.item.name if in_group else "",
            images=images,
            public=text if in_group else "",
            earlier=await self.untold(batch, start.lane),
            needs_answer=any(_asks(item) for item in start.items),
        )

    def progress(self, lease: Lease, item: Item) -> AbstractContextManager[Emit]:
        return self.messenger.progress(lease, item.language)

    def place(self, post: Post, chat: str, item: Item) -> None:
        post.about = item.cause.subject  # so that a reply to the answer is still about the same thing
        if is_group(chat):
            post.reply_to = item.id

    async def failed(self, batch: Batch, chat: str, item: Item, failure: Failure) -> list[Block]:
        if failure.kind == "revoked":
            return []
        if failure.kind == "abandoned":
            return [Text(failure.advice), Text(item.text[-QUOTED_CHARS:], "collapsed")]
        return [Text(failure.advice)]


def _asks(item: Item) -> bool:
    """A document with no caption only adds to what the model knows."""
    return bool(item.text) or (item.media is not None and item.media.kind != "document")
