"""An approval's life: asked for, decided by a tap, run at most once, and always given an outcome.

Its turn is parked meanwhile, so the chat is free. The outcome reaches that turn through the chat's inbox.
"""

import asyncio
import secrets
import time
from dataclasses import replace

from bot.agent.events import Waiting
from bot.agent.messages import Output
from bot.agent.tools import Approved, NeedsApproval, OutcomeUnknown, Person, Result, TimedOut, ToolError
from bot.assistant import answers
from bot.assistant.toolbox import Toolbox
from bot.chat.access import Access
from bot.chat.approvals import card
from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.store import approvals, ledger, outbox
from bot.store.approvals import Approval
from bot.store.chats import Item, Outcome, chat_of, enqueue, is_group
from bot.store.connection import DAY, Batch, Store
from bot.store.outbox import Post
from bot.store.people import People
from bot.store.work import Lease

APPROVAL_SECONDS, SENT_ON_SECONDS = 15 * 60, DAY
SLOW_SECONDS = 2  # after which the card says that it is running
HAND_ON_SECONDS = 3  # for a process on the machine that asked to take the job
MAX_REASON_CHARS, MAX_CAUSE_CHARS = 600, 200
_NOT_RUN = {
    "waiting": "Error: not run: the approval request expired.",
    "cancelled": "Error: not run: the approval request was cancelled.",
    "denied": "Error: the person denied this, so it did not run. Do not try it again.",
}


class Approvals(Feature):
    def __init__(self, store: Store, people: People, access: Access, toolbox: Toolbox, home: str) -> None:
        self._store, self._people, self._access, self._toolbox, self._home = store, people, access, toolbox, home
        self.taps = {"approve": self._decide, "deny": self._decide}
        self.jobs = {"approval": self._carry_on}

    async def request(self, batch: Batch, lane: str, asker: Item, person: Person, waiting: Waiting, why: str) -> None:
        need, chat = waiting.need, chat_of(lane)
        sent_on = need.by_operator and not person.operates and not is_group(chat)  # nobody here could approve it
        seconds = SENT_ON_SECONDS if sent_on else APPROVAL_SECONDS
        approval = Approval(
            id=secrets.token_hex(8),
            lane=lane,
            shown_in=str(await self._people.owner()) if sent_on else chat,
            asker=asker,
            call=waiting.call,
            prompt=need.prompt,
            scope=need.scope,
            home=self._home,
            reason=clip(why.strip(), MAX_REASON_CHARS),
            by_operator=need.by_operator,
            expires=time.time() + seconds,
        )
        approvals.save(batch, approval)
        batch.wake_at(approval.job, approval.expires)
        card.ask(batch, approval, seconds)

    async def withdraw(self, batch: Batch, chat: str, sender: int | None, by: Person) -> bool:
        """For /stop and /reset: of one sender, or of all. Returns whether there were any."""
        here = [each for each in await approvals.every(self._store) if each.lane == each.shown_in == chat]
        theirs = [each for each in here if sender in (None, each.asker.sender) and not each.stopped]
        for approval in theirs:
            _withdraw(batch, approval, by.name)
        return bool(theirs)

    async def forget(self, batch: Batch, person: int) -> None:
        for approval in await approvals.every(self._store):
            if approval.asker.sender == person:
                _withdraw(batch, approval, say(approval.asker.language, "owner"))

    async def _decide(self, exchange: Exchange) -> None:
        approval = await approvals.find(self._store, exchange.incoming.text)
        here = approval and approval.shown_in == exchange.chat.key
        if not approval or not here or approval.state != "waiting" or approval.expires < time.time():
            exchange.spent = True
            raise Refused(exchange.words("approval_gone"))
        approves, person = exchange.incoming.verb == "approve", exchange.person
        is_theirs = person.id == approval.asker.sender and not (approves and approval.by_operator)
        exchange.require(person.operates or is_theirs, "needs_operator")
        approval.state = "approved" if approves else "denied"
        approval.decider, approval.decided = person.name, time.time()
        approvals.change(exchange.batch, approval)
        exchange.batch.restart(approval.job)
        outbox.tag(exchange.batch, approval.shown_in, approval.job, exchange.incoming.message)
        exchange.audit(approval.state, card.what(approval))
        exchange.toast, exchange.spent = exchange.words(approval.state), True

    async def _carry_on(self, lease: Lease) -> None:
        if not (approval := await approvals.find(self._store, lease.subject)):
            return
        batch = Batch()
        if approval.state == "waiting" and time.time() < approval.expires:
            batch.wake_at(approval.job, approval.expires)
        elif approval.state in _NOT_RUN:
            card.update(batch, approval)
            output = Output(approval.call.id, _NOT_RUN[approval.state], failed=True)
            _end(batch, approval, output, go_on=approval.state == "denied")
        elif approval.state == "started":  # by a process that has died
            _report(batch, approval, OutcomeUnknown(), 0)
        elif time.time() > approval.decided + APPROVAL_SECONDS:
            _report(batch, approval, ToolError("nothing ran: the bot was away for too long after the tap."), 0)
        elif approval.home != self._home and time.time() < approval.decided + HAND_ON_SECONDS:
            await asyncio.sleep(0.05)
            batch.wake(approval.job)
        else:
            began = time.monotonic()
            result = await self._start(lease, approval)
            approval = await approvals.find(self._store, approval.id) or approval  # /stop may have come
            _report(batch, approval, result, time.monotonic() - began)
        await lease.write(batch, release=True)

    async def _start(self, lease: Lease, approval: Approval) -> Result | ToolError:
        batch = Batch()
        approval.state = "started"
        approvals.save(batch, approval)
        _audit(batch, approval, "started")
        await lease.write(batch)
        running = asyncio.create_task(self._run(approval))
        try:
            if not (await asyncio.wait([running], timeout=SLOW_SECONDS))[0]:
                card.update(batch := Batch(), approval, say(approval.asker.language, "outcome_running"))
                await lease.write(batch)
            return await running
        finally:
            running.cancel()

    async def _run(self, approval: Approval) -> Result | ToolError:
        asker = approval.asker
        try:
            context = await self._access.context(approval.chat, asker.sender, asker.language, asker.name)
            context = replace(context, grant=Approved(approval.id, approval.scope))
            return await self._toolbox.run(approval.call, context)
        except NeedsApproval:
            return ToolError("nothing ran, since it has changed from what was approved. Ask again.")
        except ToolError as error:
            return error


def _withdraw(batch: Batch, approval: Approval, by: str) -> None:
    approval.stopped = True  # half an action is worse than a whole one, so a started one runs on
    if approval.state in ("waiting", "approved"):
        approval.state, approval.decider = "cancelled", by
        batch.restart(approval.job)
    approvals.change(batch, approval)


def _report(batch: Batch, approval: Approval, result: Result | ToolError, seconds: float) -> None:
    """The bot itself says how a started call ended, on its card and in the audit log."""
    language = approval.asker.language
    if isinstance(result, ToolError):
        verb = {TimedOut: "timed_out", OutcomeUnknown: "unknown"}.get(type(result), "failed")
        detail = f" ({clip(str(result), MAX_CAUSE_CHARS)})" if verb == "failed" else ""
        result = Result(f"Error: {result}", failed=True)
        blocks: list[Block] = [Text(result.text)]
    else:
        verb, blocks = "failed" if result.failed else "succeeded", answers.data(result, language)
        detail = say(language, "exit_code", code=result.exit_code) if result.exit_code else ""
    _audit(batch, approval, verb, detail)
    card.update(batch, approval, say(language, f"outcome_{verb}") + detail)
    if approval.asker.call or approval.stopped:
        late = [Text(say(language, "action_late")), Text(card.what(approval), "code")] if approval.stopped else []
        card.tell(batch, approval, Post(blocks=[*late, *blocks]))
    for file in result.files:
        card.tell(batch, approval, Post(file=file))
    _end(batch, approval, result.output(approval.call, seconds), go_on=True)


def _end(batch: Batch, approval: Approval, output: Output, go_on: bool) -> None:
    approvals.delete(batch, approval)
    if not approval.asker.call:  # a typed command has no turn to go on with
        outcome = Outcome(call=approval.call, output=output, go_on=go_on and not approval.stopped)
        enqueue(batch, approval.lane, approval.asker.model_copy(update={"outcome": outcome, "hold_until": 0}))


def _audit(batch: Batch, approval: Approval, verb: str, detail: str = "") -> None:
    what = f"{approval.call.name} {clip(card.what(approval), 750)}{detail}"
    ledger.audit(batch, approval.asker.sender, approval.asker.name, approval.chat, verb, what)
