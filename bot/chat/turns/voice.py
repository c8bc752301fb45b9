"""What a turn says in its chat."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.messages import Step
from bot.assistant import answers, figures
from bot.chat.origin import Origin
from bot.display.blocks import Attachment, Block, Text
from bot.display.texts import say
from bot.store import outbox
from bot.store.chats import Chat, Item, Trace, Transcript, chat_of
from bot.store.connection import Batch
from bot.store.outbox import Button, Post


@dataclass(frozen=True)
class Voice:
    origin: Origin
    lane: Chat
    item: Item
    transcript: Transcript  # the chat's own, which keeps the steps behind each button
    is_demo: bool

    def say(self, batch: Batch, *blocks: Block, buttons: Sequence[Button] = ()) -> None:
        self._send(batch, Post(blocks=blocks, buttons=[buttons] if buttons else []))

    def send_file(self, batch: Batch, file: Attachment) -> None:
        self._send(batch, Post(file=file))

    def conclude(self, batch: Batch, blocks: Sequence[Block], steps: Sequence[Step], answer: str = "") -> None:
        """The blocks, with the evidence behind them. The step that holds the answer's figures will be listed first."""
        if not steps:
            self.say(batch, *blocks)
            return
        language = self.item.language
        first = figures.main_step(answer, steps)
        trace = Trace(id=self.item.id, asker=self.item.sender, steps=answers.abridged(steps), first=first)
        self.transcript.keep_steps(batch, trace)
        button = Button(say(language, "steps"), f"steps:{trace.id}")
        self.say(batch, *blocks, *answers.footer(steps, language, self.is_demo), buttons=[button])
        if self.lane.trace:
            self.say(batch, Text(answers.trace(trace.steps, language, first), "collapsed"))

    def _send(self, batch: Batch, post: Post) -> None:
        chat = chat_of(self.lane.key)
        post.language = self.item.language
        if self.lane.key == chat:  # /reset voids what the chat's own turns have not yet delivered
            post.resets = self.lane.resets
        self.origin.place(post, chat, self.item)
        outbox.send(batch, chat, post)
