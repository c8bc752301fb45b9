"""The job `turn:<chat>`: begin or resume the chat's turn, and take it to an answer or to an approval."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from bot import metrics
from bot.agent.events import Emit, Waiting, ignore
from bot.agent.messages import Call, Message, Output, Question, Reply, split_turns, steps, with_output
from bot.agent.model import ModelError
from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.agent.window import without_last_turn
from bot.assistant import answers
from bot.assistant.assistant import Assistant
from bot.assistant.phone import on_phone
from bot.chat.access import Access, Revoked
from bot.chat.approvals.approvals import Approvals
from bot.chat.feature import Feature
from bot.chat.media import MediaError, MediaReader
from bot.chat.messenger import Messenger
from bot.chat.pictures import SeeingModel, leave_out_excess, make_room
from bot.chat.turns import recollection
from bot.chat.turns.guards import AuditedTools, BudgetedModel
from bot.chat.turns.history import TurnHistory
from bot.display.blocks import Block, Text
from bot.display.texts import say
from bot.store import ledger
from bot.store.chats import Chat, Item, Outcome, Transcripts, Turn, chat_of, is_group
from bot.store.connection import Batch, NoRoom
from bot.store.outbox import Button
from bot.store.work import Lease

log = logging.getLogger(__name__)

MAX_CRASHES = 3  # in a row, with no step finished between them
MAX_AGE_SECONDS = 2 * 3600
PARKED = "Not run yet: it waits for the person to tap Approve or Deny. Do not ask for it again."


@dataclass
class Turns(Feature):
    assistant: Assistant
    access: Access
    approvals: Approvals
    media: MediaReader
    messenger: Messenger
    transcripts: Transcripts
    result_buttons: Callable[[Batch, Call, Result, Context], list[Button]]

    def __post_init__(self) -> None:
        self.jobs = {"turn": self._take}

    async def _take(self, lease: Lease) -> None:
        chat = await Chat.load(lease.store, lease.subject)
        while not chat.turn and (items := _together(chat.inbox)) and items[-1].hold_until > time.time():
            await asyncio.sleep(0.1)
            chat = await Chat.load(lease.store, lease.subject)
        if chat.turn or chat.inbox:
            turn = chat.turn or Turn(items=_together(chat.inbox), began=time.time())
            first = turn.items[0]  # each investigation has a history of its own
            transcript = self.transcripts(chat.key if first.origin.kind == "message" else f"{chat.key}:{first.id}")
            await _Turn(self, TurnHistory(lease, transcript, chat, turn)).take()


def _together(inbox: list[Item]) -> list[Item]:
    """The first message, with those that its sender added straight after it. All else stands alone."""
    more = itertools.takewhile(lambda item: item.sender == inbox[0].sender and item.is_question, inbox)
    return list(more) or inbox[:1]


class _Turn:
    def __init__(self, turns: Turns, history: TurnHistory) -> None:
        self.assistant, self.access, self.approvals = turns.assistant, turns.access, turns.approvals
        self.media, self.messenger, self.transcripts = turns.media, turns.messenger, turns.transcripts
        self.result_buttons = turns.result_buttons
        self.history, self.lease, self.lane, self.turn = history, history.lease, history.chat, history.turn
        self.first, self.chat = self.turn.items[0], chat_of(self.lane.key)
        self.language, self.is_demo = self.first.language, not turns.assistant.settings.database_urls
        self.investigates = self.first.origin.kind != "message"

    async def take(self) -> None:
        batch = Batch()
        if not self.lane.turn:
            self.lane.dequeue(batch, self.turn.items)
        elif time.time() - self.turn.began > MAX_AGE_SECONDS:
            return await self._give_up("turn_old")
        elif self.lease.after_crash and self.turn.crashes >= MAX_CRASHES:
            return await self._give_up("turn_crashing")
        else:
            self.turn.crashes += self.lease.after_crash
        self.lane.save_turn(batch, self.turn)
        if self.lease.after_crash:  # counted before it can crash again
            await self.lease.write(batch)
        else:
            self.lease.defer(batch)
        return await self._run()

    async def _run(self) -> None:
        unseen = contextlib.nullcontext(ignore)
        progress = unseen if self.investigates else self.messenger.progress(self.lease, self.language)
        try:
            with progress as emit:
                await self._work(emit)
        except Revoked:
            batch = Batch()
            if self.investigates:
                self.history.post(batch, Text(self._words("investigation_revoked")))
            await self._end(batch, "revoked")
        except NoRoom:
            await self._give_up("turn_no_room")
        except ModelError as error:
            await self._fail(error)
        except Exception:
            log.exception("The turn in %s failed", self.lane.key)
            await self._give_up("turn_broke")

    async def _work(self, emit: Emit) -> None:
        await self._read_media()
        context = await self.access.context(self.chat, self.first.sender, self.language, self.first.name)
        pace = asyncio.Semaphore(2) if self.investigates else None  # leaves some of the chat's slots for a question
        tools = AuditedTools(self.assistant.toolbox, self.access, self.assistant.secrets, self.lease, context, pace)
        if self.first.call:
            return await self._run_typed(self.first.call, tools)
        self.history.messages = await self.history.transcript.messages()
        if not self.turn.asked:
            go_on = await (self._unpark(self.first.outcome) if self.first.outcome else self._ask(context))
            if not go_on:
                return await self._end(Batch(), "no_question")
        seeing = SeeingModel(self.assistant.provider, self.lease.store, self.lane.key)
        model = BudgetedModel(seeing, self.assistant.settings, self.lease, context)
        loop = await self.assistant.loop(context, self.history, model, tools.run, emit)
        outcome = await loop.run()
        if isinstance(outcome, Waiting):
            return await self._park(outcome, context)
        blocks = answers.answer(outcome, self.history.messages, self.language)
        await self._keep_findings(batch := Batch())
        return await self._conclude(batch, blocks, "cut" if outcome.cut else "answered")

    async def _read_media(self) -> None:
        """Each file is a step of its own. A caption whose own file is refused is not asked without it."""
        if notice := leave_out_excess(self.turn.items, self.language):
            self.history.post(batch := Batch(), Text(notice))
            await self.history.save(batch)
        for item in self.turn.items:
            if item.media and not item.reading:
                batch = Batch()
                try:
                    item.reading, shown = await self.media.read(batch, self.chat, item.media, self.language)
                except MediaError as error:
                    item.text, shown = item.text if item.media.quoted else "", str(error)
                    item.media = None
                if shown:
                    self.history.post(batch, Text(self.assistant.secrets.mask_known(shown)))
                await self.history.save(batch)

    async def _ask(self, context: Context) -> bool:
        """Puts the question in the history. False if there is nothing to answer, as for a file with no caption."""
        items = self.turn.items
        parts = [part for item in items for part in (item.reading and item.reading.told, item.text) if part]
        images = [item.reading.image for item in items if item.reading and item.reading.image]
        if not parts and not images:
            return False
        speaker = self.first.name if is_group(self.chat) else ""
        batch, store = Batch(), self.lease.store
        earlier = [] if self.investigates else await recollection.untold(store, batch, self.lane)
        if self.investigates:
            zone = self.assistant.settings.timezone
            parts[:0] = filter(None, [await recollection.last_time(store, self.chat, self.first.origin.subject, zone)])
        facts = self.first.text.rpartition("\n")[2]  # an investigation's last line, after the usual instructions
        about = (self.first.origin.subject, facts) if self.investigates else ()
        question = await self.assistant.question(context, "\n".join(parts), speaker, images, about)
        asks = any(item.text or (item.media and item.media.kind != "document") for item in items)
        messages: list[Message] = [*earlier, question] if asks else [*earlier, question, Reply("Received.")]
        if lighter := await make_room(store, batch, self.lane.key, self.history.messages, images):
            self.history.messages = lighter
            self.history.transcript.rewrite(batch, lighter)
            self.history.post(batch, Text(self._words("pictures_dropped"), "italic"))
        self.history.transcript.append(batch, *messages)
        if asks:
            ledger.begin_turn(batch, self.chat)
        self.history.messages += messages
        await self._mark_asked(batch)
        return asks

    async def _park(self, waiting: Waiting, context: Context) -> None:
        batch, why = Batch(), ""
        if not self.first.call:
            self.history.transcript.append(batch, parked := Output(waiting.call.id, PARKED))
            self.history.messages.append(parked)
            why = next(each.text for each in reversed(self.history.messages) if isinstance(each, Reply))
        if self.investigates and why.strip():  # its findings, which the card would cut short
            self._show(batch, [Text(why, "markdown")])
            why = ""
        await self._keep_findings(batch)
        await self.approvals.request(batch, self.lane.key, self.turn.items[0], context.person, waiting, why)
        await self._end(batch, "parked")

    async def _unpark(self, outcome: Outcome) -> bool:
        """Gives a parked turn its call's result. False if it is not to go on."""
        batch = Batch()
        messages = with_output(self.history.messages, outcome.call, outcome.output, to_end=outcome.go_on)
        if messages:
            self.history.transcript.rewrite(batch, messages)
            self.history.messages = messages
            await self._keep_findings(batch)
        elif outcome.go_on:  # it has left the history meanwhile
            self.history.post(batch, Text(outcome.output.text, "code"))
        if go_on := bool(messages and outcome.go_on):
            await self._mark_asked(batch)
        else:
            self.lane.end_turn(batch)
            await self.lease.write(batch)
        return go_on

    async def _mark_asked(self, batch: Batch) -> None:
        self.turn.asked = True
        self.turn.items = [self.first.model_copy(update={"media": None, "reading": None, "outcome": None})]
        await self.history.save(batch)

    async def _run_typed(self, call: Call, tools: AuditedTools) -> None:
        batch = Batch()
        try:
            result = await tools.run(call)
        except NeedsApproval as need:
            return await self._park(Waiting(call, need), tools.context)
        except ToolError as error:
            self.history.post(batch, Text(f"Error: {error}"))
        else:
            demo = [Text(self._words("demo_data"), "italic")] if self.is_demo and answers.reads_main(call) else []
            blocks, files = on_phone(result, self.language)
            if blocks or demo:
                buttons = self.result_buttons(batch, call, result, tools.context)
                self.history.post(batch, *blocks, *demo, buttons=buttons)
            for file in files:
                self.history.post(batch, file=file)
        return await self._end(batch, "typed")

    async def _fail(self, error: ModelError) -> None:
        batch, blocks, messages = Batch(), answers.failure(error, self.language), self.history.messages
        if error.kind == "rejected" and any(isinstance(each, Question) and each.images for each in messages):
            blocks.append(Text(self._words("model_blind")))
        if self.investigates:
            blocks.insert(0, Text(self._words("investigation_failed")))
        if error.blames_the_turn:
            self.history.transcript.rewrite(batch, without_last_turn(messages))
        await self._conclude(batch, blocks, "failed")

    async def _give_up(self, reason: str) -> None:
        batch = Batch()
        blocks = [Text(self._words(reason)), Text(self.first.text[-200:], "collapsed")]
        self.history.post(batch, *([Text(self._words("investigation_failed"))] if self.investigates else blocks))
        await self._end(batch, "abandoned")

    async def _keep_findings(self, batch: Batch) -> None:
        if self.investigates:
            store, subject = self.lease.store, self.first.origin.subject
            await recollection.keep(store, batch, self.chat, subject, self.history.messages)

    async def _conclude(self, batch: Batch, blocks: list[Block], how: str) -> None:
        self._show(batch, blocks)
        await self._end(batch, how)

    def _show(self, batch: Batch, blocks: list[Block]) -> None:
        if record := steps(split_turns(self.history.messages)[-1]):
            trace = answers.trace(record, self.language)
            self.transcripts(self.chat).keep_trace(batch, self.first.id, trace)
            footer = answers.footer(record, self.language, self.is_demo)
            self.history.post(batch, *blocks, *footer, buttons=[Button(self._words("steps"), f"steps:{self.first.id}")])
            if self.lane.trace:
                self.history.post(batch, Text(trace, "collapsed"))
        else:
            self.history.post(batch, *blocks)

    async def _end(self, batch: Batch, how: str) -> None:
        self.lane.end_turn(batch)
        if self.lane.inbox:
            batch.wake(self.lane.job)
        await self.lease.write(batch, release=True)
        metrics.count("turns", outcome=how)
        log.debug("The turn in %s ended: %s, after %.2f s", self.lane.key, how, time.time() - self.turn.began)

    def _words(self, key: str) -> str:
        return say(self.language, key)
