"""One turn, from its opening to an answer, an approval or a failure."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from bot import metrics
from bot.agent.events import Answered, Emit, Waiting
from bot.agent.messages import Call, Message, Output, Question, Reply, Step, evidence, with_output
from bot.agent.model import Model, ModelError
from bot.agent.prompt import briefed
from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.agent.window import without_last_turn
from bot.assistant import answers
from bot.assistant.assistant import Assistant
from bot.assistant.phone import on_phone
from bot.chat.access import Access, Revoked
from bot.chat.approvals.approvals import Approvals
from bot.chat.media import MediaError, MediaReader
from bot.chat.origin import Answer, Failure, Opening, Origins, Start
from bot.chat.pictures import SeeingModel, leave_out_excess, make_room
from bot.chat.turns.guards import AuditedTools, BudgetedModel, DiscreetModel
from bot.chat.turns.history import TurnHistory
from bot.chat.turns.voice import Voice
from bot.display.blocks import Text
from bot.display.texts import say
from bot.store import ledger
from bot.store.chats import Chat, LateOutput, Transcripts, Turn, chat_of, is_group
from bot.store.connection import Batch, NoRoom
from bot.store.outbox import Button
from bot.store.work import Lease

log = logging.getLogger(__name__)

MAX_CRASHES = 3  # in a row, with no step finished between them
MAX_AGE_SECONDS = 2 * 3600
PARKED = "Not run yet: it waits for the person to tap Approve or Deny. Do not ask for it again."


@dataclass(frozen=True)
class Means:
    """What every turn works with."""

    assistant: Assistant
    access: Access
    approvals: Approvals
    media: MediaReader
    origins: Origins
    transcripts: Transcripts
    result_buttons: Callable[[Batch, Call, Result, Context], list[Button]]  # under the result of a typed call


class RunningTurn:
    def __init__(self, means: Means, lease: Lease, lane: Chat, turn: Turn) -> None:
        self._means = means
        self._assistant = means.assistant
        self._lease = lease
        self._lane = lane
        self._turn = turn
        self._item = turn.items[0]
        self._chat = chat_of(lane.key)
        self._language = self._item.language
        self._origin = means.origins[self._item.cause.kind]
        self._voice = Voice(self._origin, lane, self._item, means.transcripts(self._chat), self._assistant.is_demo)
        transcript = means.transcripts(lane.history_key(self._item))
        self._history = TurnHistory(lease, transcript, lane, turn, self._voice)

    async def begin(self) -> None:
        batch = Batch()
        self._lane.dequeue(batch, self._turn.items)
        await self._carry_on(batch)

    async def resume(self) -> None:
        if time.time() - self._turn.began > MAX_AGE_SECONDS:
            await self._abandon(say(self._language, "turn_old"))
        elif not self._lease.after_crash:
            await self._carry_on(Batch())
        elif self._turn.crashes >= MAX_CRASHES:
            await self._abandon(say(self._language, "turn_crashing"))
        else:
            self._turn.crashes += 1
            await self._carry_on(Batch())

    async def _carry_on(self, batch: Batch) -> None:
        self._lane.save_turn(batch, self._turn)
        if self._lease.after_crash:
            await self._lease.write(batch)  # so that the crash is counted before the turn can crash again
        else:
            self._lease.defer(batch)
        await self._run()

    async def _run(self) -> None:
        try:
            with self._origin.progress(self._lease, self._item) as emit:
                await self._work(emit)
        except Revoked as error:
            await self._fail(Batch(), Failure("revoked", str(error), self._steps()), "revoked")
        except NoRoom:
            await self._abandon(say(self._language, "turn_no_room"))
        except ModelError as error:
            await self._model_failed(error)
        except Exception:
            log.exception("The turn in %s failed", self._lane.key)
            await self._abandon(say(self._language, "turn_broke"))

    async def _work(self, emit: Emit) -> None:
        await self._read_media()
        access = self._means.access
        context = await access.context(self._chat, self._item.sender, self._language, self._item.name)
        tools = AuditedTools(self._assistant, access, self._lease, context, self._origin.calls_at_once)
        if self._item.call:
            return await self._run_typed(self._item.call, tools)

        self._history.messages = await self._history.transcript.messages()
        if not self._turn.asked:
            batch = Batch()
            if self._item.outcome:
                goes_on = self._unpark(batch, self._item.outcome)
            else:
                goes_on = await self._open(batch, tools)
            if not goes_on:
                return await self._end(batch, "no_question")
            await self._mark_asked(batch)

        needless = self._origin.needless_tools
        loop = await self._assistant.loop(context, self._history, self._model(context), tools.run, emit, needless)
        outcome = await loop.run()
        if isinstance(outcome, Waiting):
            return await self._park(outcome, context)
        return await self._answer(outcome, loop.system)

    def _model(self, context: Context) -> Model:
        model: Model = SeeingModel(self._assistant.provider, self._lease.store, self._lane.key)
        if is_group(self._chat) and not context.person.operates:
            model = DiscreetModel(model, context.person.id)
        return BudgetedModel(model, self._assistant.settings, self._lease, context)

    async def _read_media(self) -> None:
        """Each file is saved as it is read, so that a crash repeats only one."""
        if notice := leave_out_excess(self._turn.items, self._language):
            batch = Batch()
            self._voice.say(batch, Text(notice))
            await self._history.save(batch)
        for item in self._turn.items:
            if not item.media or item.reading:
                continue
            batch = Batch()
            try:
                item.reading, shown = await self._means.media.read(batch, self._chat, item.media, self._language)
            except MediaError as error:
                shown = str(error)
                if not item.media.quoted:
                    item.text = ""  # a caption means nothing without its own file
                item.media = None
            if shown:
                self._voice.say(batch, Text(self._assistant.secrets.mask_known(shown)))
            await self._history.save(batch)

    async def _open(self, batch: Batch, tools: AuditedTools) -> bool:
        """Puts the origin's opening in the history. Returns whether the model is to answer it."""
        start = Start(self._lane, self._chat, self._turn.items, tools.context, tools.step)
        opening = await self._origin.opening(batch, start)
        if not opening:
            return False
        messages: list[Message] = [*opening.earlier, await self._question(opening, tools.context)]
        if opening.needs_answer:
            ledger.begin_turn(batch, self._chat)
        else:
            messages.append(Reply("Received."))

        history = self._history
        if lighter := await make_room(self._lease.store, batch, self._lane.key, history.messages, opening.images):
            history.replace(batch, lighter)
            self._voice.say(batch, Text(say(self._language, "pictures_dropped"), "italic"))
        history.add(batch, *messages)
        return opening.needs_answer

    async def _question(self, opening: Opening, context: Context) -> Question:
        text = briefed(opening.text, opening.steps)
        topics = tuple(opening.topics or [opening.text])
        question = await self._assistant.question(context, text, opening.speaker, opening.images, topics)
        return replace(question, steps=tuple(opening.steps), asker=context.person.id, public=opening.public)

    def _unpark(self, batch: Batch, late: LateOutput) -> bool:
        """Gives a parked turn its call's output. Returns whether the turn is to go on."""
        messages = with_output(self._history.messages, late.call, late.output, to_end=late.go_on)
        if messages:
            self._history.replace(batch, messages)
            return late.go_on
        if late.go_on:  # the turn has left the history meanwhile, so only the person can be told
            self._voice.say(batch, Text(late.output.text, "code"))
        return False

    async def _mark_asked(self, batch: Batch) -> None:
        self._turn.asked = True
        self._turn.items = [self._item.model_copy(update={"media": None, "reading": None, "outcome": None})]
        await self._history.save(batch)

    async def _run_typed(self, call: Call, tools: AuditedTools) -> None:
        """For /sql, /run and the like, which use no model."""
        batch = Batch()
        try:
            result = await tools.run(call)
        except NeedsApproval as need:
            await self._ask_approval(batch, Waiting(call, need), tools.context, reason="")
            return
        except ToolError as error:
            self._voice.say(batch, Text(f"Error: {error}"))
        else:
            blocks, files = on_phone(result, self._language)
            if self._assistant.is_demo and answers.reads_main(call):
                blocks.append(Text(say(self._language, "demo_data"), "italic"))
            if blocks:
                buttons = self._means.result_buttons(batch, call, result, tools.context)
                self._voice.say(batch, *blocks, buttons=buttons)
            for file in files:
                self._voice.send_file(batch, file)
        await self._end(batch, "typed")

    async def _answer(self, outcome: Answered, system: str) -> None:
        batch = Batch()
        blocks = answers.answer(outcome, self._history.messages, self._language, system)
        self._voice.conclude(batch, blocks, self._steps(), outcome.text)
        await self._tell_origin(batch, outcome.text, waits=False)
        await self._end(batch, "cut" if outcome.cut else "answered")

    async def _park(self, waiting: Waiting, context: Context) -> None:
        batch = Batch()
        self._history.add(batch, Output(waiting.call.id, PARKED))
        reason = self._replies()[-1].text
        await self._tell_origin(batch, reason, waits=True)
        if reason.strip() and not self._origin.reason_on_card:
            blocks = answers.answer(Answered(reason), self._history.messages, self._language)
            self._voice.conclude(batch, blocks, self._steps(), reason)
            reason = ""
        await self._ask_approval(batch, waiting, context, reason)

    async def _ask_approval(self, batch: Batch, waiting: Waiting, context: Context, reason: str) -> None:
        asker = self._turn.items[0]
        await self._means.approvals.request(batch, self._lane.key, asker, context.person, waiting, reason)
        await self._end(batch, "parked")

    async def _tell_origin(self, batch: Batch, text: str, waits: bool) -> None:
        said = "\n".join(reply.text for reply in self._replies() if reply.text)
        answer = Answer(text, said, self._history.current[0].text, self._steps(), waits)
        await self._origin.answered(batch, self._chat, self._item, answer)

    async def _model_failed(self, error: ModelError) -> None:
        batch = Batch()
        messages = self._history.messages
        advice = answers.advice(error, self._language)
        if error.kind == "rejected" and any(isinstance(each, Question) and each.images for each in messages):
            advice += f"\n\n{say(self._language, 'model_blind')}"
        failure = Failure("model", advice, self._steps(), refused=not self._replies())
        if error.blames_the_turn:
            self._history.replace(batch, without_last_turn(messages))
        await self._fail(batch, failure, "failed")

    async def _abandon(self, advice: str) -> None:
        await self._fail(Batch(), Failure("abandoned", advice, self._steps()), "abandoned")

    async def _fail(self, batch: Batch, failure: Failure, how: str) -> None:
        if blocks := await self._origin.failed(batch, self._chat, self._item, failure):
            self._voice.conclude(batch, blocks, failure.steps)
        await self._end(batch, how)

    async def _end(self, batch: Batch, how: str) -> None:
        self._lane.end_turn(batch)
        if self._lane.inbox:
            batch.wake(self._lane.job)
        await self._lease.write(batch, release=True)
        metrics.count("turns", outcome=how)
        log.debug("The turn in %s ended: %s, after %.2f s", self._lane.key, how, time.time() - self._turn.began)

    def _steps(self) -> list[Step]:
        return evidence(self._history.current)

    def _replies(self) -> list[Reply]:
        return [message for message in self._history.current if isinstance(message, Reply)]
