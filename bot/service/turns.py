"""The job `turn:<chat>`: begin or resume the chat's turn, and take it to an answer or to an approval."""

import asyncio
import itertools
import logging
import secrets
import time
from dataclasses import replace

from bot import metrics
from bot.agent.events import Answered, Waiting
from bot.agent.messages import Call, Message, Output, Question, Reply, split_turns, steps
from bot.agent.model import ModelError
from bot.agent.tools import NeedsApproval, ToolError
from bot.agent.window import without_last_turn
from bot.assistant import answers
from bot.display.blocks import Block, Text
from bot.display.texts import say
from bot.service import media
from bot.service.journal import Calls, Journal, Meter
from bot.service.services import Services
from bot.store import ledger
from bot.store.chats import Approval, Chat, Item, Turn, is_group
from bot.store.connection import Batch
from bot.store.outbox import Button
from bot.store.work import Lease

log = logging.getLogger(__name__)

MAX_CRASHES = 3  # in a row, with no step finished between them
MAX_AGE_SECONDS = 2 * 3600
APPROVAL_SECONDS = 15 * 60


async def take_turn(services: Services, lease: Lease) -> None:
    chat = await Chat.load(services.store, lease.subject)
    while not chat.turn and (items := _together(chat.inbox)) and items[-1].hold_until > time.time():
        await asyncio.sleep(0.1)
        chat = await Chat.load(services.store, lease.subject)
    if chat.turn:
        await _Turn(Journal(services, lease, chat, chat.turn)).resume()
    elif chat.inbox:
        await _Turn(Journal(services, lease, chat, Turn(items=_together(chat.inbox), began=time.time()))).begin()


def _together(inbox: list[Item]) -> list[Item]:
    """The first message, with those that its sender added straight after it. /sql and /run stand alone."""
    return list(itertools.takewhile(lambda item: item.sender == inbox[0].sender and not item.call, inbox)) or inbox[:1]


class _Turn:
    def __init__(self, journal: Journal) -> None:
        self.journal, self.services, self.assistant = journal, journal.services, journal.services.assistant
        self.chat, self.turn, self.first = journal.chat, journal.turn, journal.turn.items[0]
        self.language = self.first.language

    async def begin(self) -> None:
        batch = Batch()
        self.chat.dequeue(batch, self.turn.items)
        await self.journal.save(batch)
        await self._run()

    async def resume(self) -> None:
        approval = self.turn.approval
        if self.turn.waiting and time.time() < self.turn.waiting.expires:
            batch = Batch()
            batch.wake_at(self.chat.job, self.turn.waiting.expires)
            await self.journal.lease.write(batch, release=True)
        elif approval and approval.state in ("waiting", "cancelled"):
            await self._drop_approval(approval)
        elif time.time() - self.turn.began > MAX_AGE_SECONDS:
            await self._give_up("turn_old")
        elif self.journal.lease.after_crash and self.turn.crashes >= MAX_CRASHES:
            await self._give_up("turn_crashing")
        else:
            self.turn.crashes += self.journal.lease.after_crash
            await self.journal.save(Batch())
            await self._run()

    async def _run(self) -> None:
        try:
            with self.services.messenger.progress(self.journal.lease, self.language) as emit:
                if not (context := await self.services.context(self.chat.key, self.turn.sender, self.language)):
                    return await self._end(Batch(), "revoked")
                if any(item.media and not item.reading for item in self.turn.items):
                    await self._read_media()
                    context = replace(context, uploads=await self.services.uploads.folder(self.chat.key))
                calls = Calls(self.journal, context, self.assistant.specs(context))
                if self.first.call:
                    return await self._run_typed(self.first.call, calls)
                self.journal.messages = await self.services.transcript(self.chat.key).messages()
                if not (self.turn.asked or await self._ask()):
                    return await self._end(Batch(), "no_question")
                notes = list(self.chat.notes.values())
                outcome = await self.assistant.loop(
                    self.journal, Meter(self.journal), calls, context, emit, notes
                ).run()
            if isinstance(outcome, Waiting):
                await self._await_approval(outcome)
            else:
                await self._answer(outcome)
        except ModelError as error:
            await self._fail(error)
        except Exception:
            log.exception("The turn in %s failed", self.chat.key)
            await self._give_up("turn_broke")

    async def _read_media(self) -> None:
        """Each file is a step of its own. A caption whose own file is refused is not asked without it."""
        for item in list(self.turn.items):
            if item.media and not item.reading:
                batch = Batch()
                try:
                    item.reading, shown = await media.read(
                        self.services, batch, self.chat.key, item.media, self.language
                    )
                except media.MediaError as error:
                    item.text, shown = item.text if item.media.quoted else "", str(error)
                    item.media = None
                if shown:
                    self.journal.post(batch, Text(self.assistant.secrets.mask_known(shown)))
                await self.journal.save(batch)

    async def _ask(self) -> bool:
        """Puts the question in the history. False if there is nothing to answer, as for a file with no caption."""
        items = self.turn.items
        parts = [part for item in items for part in (item.reading and item.reading.told, item.text) if part]
        images = [item.reading.image for item in items if item.reading and item.reading.image]
        if not parts and not images:
            return False
        speaker = self.first.name if is_group(self.chat.key) else ""
        question = self.assistant.question("\n".join(parts), speaker, images)
        asks = any(item.text or (item.media and item.media.kind != "document") for item in items)
        messages: list[Message] = [question] if asks else [question, Reply("Received.")]
        batch = Batch()
        self.services.transcript(self.chat.key).append(batch, *messages)
        if asks:
            ledger.begin_turn(batch, self.chat.key)
        self.turn.asked = True
        self.turn.items = [self.first.model_copy(update={"media": None, "reading": None})]
        await self.journal.save(batch)
        self.journal.messages += messages
        return asks

    async def _run_typed(self, call: Call, calls: Calls) -> None:
        batch = Batch()
        try:
            blocks = answers.data(await calls.run(call), self.language)
            if self.assistant.databases.is_demo and answers.reads_main_database(call):
                blocks.append(Text(say(self.language, "demo_data"), "italic"))
        except NeedsApproval as need:
            return await self._await_approval(Waiting(call, str(need)))
        except ToolError as error:
            denied = self.turn.approval and self.turn.approval.state == "denied"
            blocks = [self.journal.text("not_run") if denied else Text(f"Error: {error}")]
        self.journal.post(batch, *blocks)
        return await self._end(batch, "typed")

    async def _await_approval(self, waiting: Waiting) -> None:
        expires, id_ = time.time() + APPROVAL_SECONDS, secrets.token_hex(8)
        self.turn.approval = Approval(id=id_, call_id=waiting.call.id, prompt=waiting.prompt, expires=expires)
        self.turn.began = time.time()
        batch = Batch()
        batch.wake_at(self.chat.job, expires)
        buttons = [Button(say(self.language, verb), f"{verb}:{id_}") for verb in ("approve", "deny")]
        heading = self.journal.text("approval", minutes=APPROVAL_SECONDS // 60)
        self.journal.post(batch, heading, Text(waiting.prompt, "code"), buttons=buttons)
        await self.journal.save(batch, release=True)

    async def _drop_approval(self, approval: Approval) -> None:
        reason = "cancelled" if approval.state == "cancelled" else "expired"
        batch = Batch()
        if self.turn.asked:
            output = Output(approval.call_id, f"Error: not run: the approval request was {reason}.", failed=True)
            self.services.transcript(self.chat.key).append(batch, output)
        self.journal.post(batch, self.journal.text(f"approval_{reason}"), Text(approval.prompt, "code"))
        await self._end(batch, reason)

    async def _answer(self, outcome: Answered) -> None:
        await self._conclude(Batch(), answers.answer(outcome, self.language), "cut" if outcome.cut else "answered")

    async def _fail(self, error: ModelError) -> None:
        batch, blocks = Batch(), answers.failure(error, self.language)
        if error.kind == "rejected" and any(
            isinstance(each, Question) and each.images for each in self.journal.messages
        ):
            blocks.append(self.journal.text("model_blind"))
        if error.blames_the_turn:
            self.services.transcript(self.chat.key).rewrite(batch, without_last_turn(self.journal.messages))
        await self._conclude(batch, blocks, "failed")

    async def _give_up(self, reason: str) -> None:
        batch = Batch()
        blocks = [self.journal.text(reason), Text(self.first.text[-200:], "collapsed")]
        if self.turn.approval and self.turn.approval.state == "started":
            blocks += [self.journal.text("action_unknown"), Text(self.turn.approval.prompt, "code")]
        self.journal.post(batch, *blocks)
        await self._end(batch, "abandoned")

    async def _conclude(self, batch: Batch, blocks: list[Block], how: str) -> None:
        if record := steps(split_turns(self.journal.messages)[-1]):
            trace = answers.trace(record, self.language)
            self.services.transcript(self.chat.key).keep_trace(batch, self.first.id, trace)
            footer = answers.footer(record, self.language, self.assistant.databases.is_demo)
            button = Button(say(self.language, "steps"), f"steps:{self.first.id}")
            self.journal.post(batch, *blocks, *footer, buttons=[button])
            if self.chat.trace:
                self.journal.post(batch, Text(trace, "collapsed"))
        else:
            self.journal.post(batch, *blocks)
        await self._end(batch, how)

    async def _end(self, batch: Batch, how: str) -> None:
        self.chat.end_turn(batch)
        if self.chat.inbox:
            batch.wake(self.chat.job)
        await self.journal.lease.write(batch, release=True)
        metrics.count("turns", outcome=how)
        log.debug("The turn in %s ended: %s, after %.2f s", self.chat.key, how, time.time() - self.turn.began)
