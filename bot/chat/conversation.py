"""Questions, and the commands that steer a conversation. None of them waits for a running turn."""

import time
from dataclasses import dataclass, replace

from bot import background
from bot.agent.messages import Call
from bot.agent.tools import Person
from bot.assistant import answers
from bot.assistant.assistant import typed_call
from bot.chat import media
from bot.chat.approvals.approvals import Approvals
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.chat.uploads import Uploads
from bot.display.blocks import Text
from bot.masking import Secrets
from bot.settings import Settings
from bot.store import outbox, uploads
from bot.store.chats import Cause, Chat, Item, Transcripts, chat_of, chats_with_turn_of, enqueue
from bot.store.connection import Batch, Store

MAX_WAITING = 50
MAX_UNSENT = 100


@dataclass
class Conversation(Feature):
    settings: Settings
    secrets: Secrets
    store: Store
    transcripts: Transcripts
    approvals: Approvals
    uploads: Uploads

    for_operators = ("run",)

    def __post_init__(self) -> None:
        self.commands = {
            "ask": self.ask,
            "stop": self._stop,
            "reset": self._reset,
            "trace": self._trace,
            "sql": self._sql,
            "run": self._run,
        }
        self.taps = {"steps": self._steps}

    async def ask(self, exchange: Exchange) -> None:
        incoming = exchange.incoming
        exchange.require(not incoming.unsupported, "unsupported")
        text = "\n".join(part for part in (incoming.quoted, incoming.text) if part)
        if incoming.media and (refusal := media.refusal(incoming.media, self.settings, incoming.language)):
            if not (incoming.media.quoted and text):
                raise Declined(refusal)
            exchange.show(Text(refusal))  # an alert's words are worth an answer without its picture
            exchange.incoming = replace(incoming, media=None)
        exchange.require(bool(text or incoming.media), "usage_ask")

        held = exchange.held_message
        if held and held.call and not incoming.quoted and not incoming.media:
            # This is the rest of a pasted /sql or /run. Half a query would give a wrong figure.
            exchange.chat.dequeue(exchange.batch, [held])
            whole = f"{held.text}\n{text}"
            command = "run" if held.call.name == "run_command" else "sql"
            self.enqueue(exchange, whole, typed_call(command, whole))
        else:
            self.enqueue(exchange, text)

    def enqueue(self, exchange: Exchange, text: str, call: Call | None = None) -> None:
        """A question for the model, or a call that runs without it."""
        incoming = exchange.incoming
        if len(exchange.chat.inbox) >= MAX_WAITING or exchange.chat.unsent >= MAX_UNSENT:
            exchange.turned_away = True
            return
        item = Item(
            id=incoming.message,
            sender=exchange.person.id,
            name=incoming.name,
            language=incoming.language,
            text=self.secrets.mask_known(text),
            media=None if call else incoming.media,
            call=call,
            hold_until=time.time() + incoming.hold if incoming.hold else 0,
            cause=Cause(subject=incoming.about),
        )
        enqueue(exchange.batch, exchange.chat.key, item)

    async def forget(self, exchange: Exchange, person: Person) -> None:
        for key in await chats_with_turn_of(self.store, person.id):
            lane = await Chat.load(self.store, key)
            if key == chat_of(key):
                _end_work(exchange.batch, lane, person.id)
            else:  # it will find its rights gone, and tell its origin
                exchange.batch.restart(lane.job)

    async def move(self, batch: Batch, old: str, new: str) -> None:
        before = await Chat.load(self.store, old)
        after = await Chat.load(self.store, new)
        after.set_trace(batch, before.trace)
        if not after.turn and not await self.transcripts(new).messages():
            before.move_to(batch, after)

    async def _sql(self, exchange: Exchange) -> None:
        text = exchange.incoming.text
        exchange.require(bool(text), "usage_sql")
        self.enqueue(exchange, text, typed_call("sql", text))

    async def _run(self, exchange: Exchange) -> None:
        text = exchange.incoming.text
        exchange.require(exchange.person.operates, "needs_operator")
        exchange.require(bool(text), "usage_run")
        self.enqueue(exchange, text, typed_call("run", text))

    async def _stop(self, exchange: Exchange) -> None:
        chat = exchange.chat
        sender = None if exchange.steers_chat else exchange.person.id
        if chat.turn and not exchange.incoming.message:  # the native stop button tells no language
            exchange.incoming = replace(exchange.incoming, language=chat.turn.items[0].language)
        withdrew = await self.approvals.withdraw(exchange.batch, chat.key, sender, exchange.person)
        ended = _end_work(exchange.batch, chat, sender)
        if ended or withdrew:
            exchange.tell("stopped")
        elif chat.turn or chat.inbox:
            exchange.tell("needs_operator")
        else:
            exchange.tell("nothing_running")

    async def _reset(self, exchange: Exchange) -> None:
        exchange.require_operator_in_groups()
        batch = exchange.batch
        chat = exchange.chat
        await self.approvals.withdraw(batch, chat.key, None, exchange.person)
        _end_work(batch, chat, None)
        chat.reset(batch)
        outbox.interrupt(batch, chat.key)
        uploads.delete(batch, chat.key)
        background.spawn(self.uploads.forget(chat.key))
        exchange.tell("reset")

    async def _trace(self, exchange: Exchange) -> None:
        exchange.require_operator_in_groups()  # it would show an analyst everybody's results
        choices = {"": not exchange.chat.trace, "on": True, "开": True, "off": False, "关": False}
        on = choices.get(exchange.incoming.text.lower())
        exchange.require(on is not None, "usage_trace")
        exchange.chat.set_trace(exchange.batch, bool(on))
        exchange.tell("trace_on" if on else "trace_off")

    async def _steps(self, exchange: Exchange) -> None:
        trace = await self.transcripts(exchange.chat.key).steps_of(exchange.incoming.text)
        if not trace:
            raise Declined(exchange.words("steps_gone"))
        if trace.asker != exchange.person.id:  # they were made with somebody else's rights
            exchange.require_operator_in_groups()
        exchange.show(Text(answers.trace(trace.steps, exchange.incoming.language, trace.first), "collapsed"))


def _end_work(batch: Batch, chat: Chat, sender: int | None) -> bool:
    """Ends the turn and the queued messages of one sender, or of all. Returns whether there were any."""
    queued = [item for item in chat.inbox if sender in (None, item.sender)]
    running = chat.turn is not None and sender in (None, chat.turn.sender)
    if sender is not None:
        chat.expect_same_turn(batch)
    chat.dequeue(batch, queued)
    for item in queued:
        if item.outcome:  # the history must still learn that the call ran
            item.outcome.go_on = False
            enqueue(batch, chat.key, item)
    if running or not chat.turn:
        chat.end_turn(batch)
        batch.restart(chat.job)
    return running or bool(queued)
