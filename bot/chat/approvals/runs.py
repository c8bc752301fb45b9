"""The job `approval:<id>`. It runs an approved call at most once, and gives every approval an outcome.

The outcome goes on the card, in the audit log, to the origin, and through the inbox to the parked turn.
"""

import asyncio
import time
from dataclasses import replace

from bot.agent.messages import Output
from bot.agent.tools import Approved, NeedsApproval, OutcomeUnknown, Result, TimedOut, ToolError
from bot.assistant import answers
from bot.assistant.toolbox import Toolbox
from bot.chat.access import Access
from bot.chat.approvals.card import Card, output_of, what
from bot.chat.feature import Feature
from bot.chat.origin import Origin, Origins
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.store import approvals, ledger
from bot.store.approvals import Approval, RunVerdict, Verdict
from bot.store.chats import LateOutput, enqueue
from bot.store.connection import Batch, Store
from bot.store.outbox import Post
from bot.store.work import Lease

STALE_SECONDS = 15 * 60  # a tap that is older no longer runs anything
SLOW_SECONDS = 2  # after which the card says that it is running
HAND_ON_SECONDS = 3  # for a process on the machine that asked to take the job
MAX_CAUSE_CHARS = 200
MAX_AUDITED_CHARS = 750

_NOT_RUN: dict[Verdict, str] = {
    "expired": "Error: not run: the approval request expired.",
    "cancelled": "Error: not run: the approval request was cancelled.",
    "denied": "Error: the person denied this, so it did not run. Do not try it again.",
}


class ApprovalRuns(Feature):
    def __init__(self, store: Store, access: Access, toolbox: Toolbox, origins: Origins, home: str) -> None:
        self._store = store
        self._access = access
        self._toolbox = toolbox
        self._origins = origins
        self._home = home
        self.jobs = {"approval": self._carry_on}

    async def _carry_on(self, lease: Lease) -> None:
        approval = await approvals.find(self._store, lease.subject)
        if not approval:
            return
        batch = Batch()
        now = time.time()
        if approval.state == "waiting" and now < approval.expires:
            await self._keep_waiting(batch, approval, now)
        elif approval.state == "waiting":
            await self._end_unrun(batch, approval, "expired")
        elif approval.state in ("denied", "cancelled"):
            await self._end_unrun(batch, approval, approval.state)
        elif approval.state == "started":  # by a process that has died
            await self._report(batch, approval, OutcomeUnknown())
        elif now > approval.decided + STALE_SECONDS:
            await self._report(batch, approval, ToolError("nothing ran: the bot was away for too long after the tap."))
        elif approval.home != self._home and now < approval.decided + HAND_ON_SECONDS:
            await asyncio.sleep(0.05)
            batch.wake(approval.job)
        else:
            began = time.monotonic()
            result = await self._start(lease, approval)
            latest = await approvals.find(self._store, approval.id)  # /stop may have come meanwhile
            await self._report(batch, latest or approval, result, time.monotonic() - began)
        await lease.write(batch, release=True)

    async def _keep_waiting(self, batch: Batch, approval: Approval, now: float) -> None:
        origin = self._origin(approval)
        warning_due = approval.expires - origin.warning_seconds
        if now < warning_due:
            batch.wake_at(approval.job, warning_due)
            return
        if not approval.warned:
            approval.warned = True
            approvals.save(batch, approval)
            await origin.approval_expiring(batch, approval)
        batch.wake_at(approval.job, approval.expires)

    async def _start(self, lease: Lease, approval: Approval) -> Result | ToolError:
        """The start is stored before the call is made, so that no other process can make it again."""
        batch = Batch()
        approval.state = "started"
        approvals.save(batch, approval)
        _audit(batch, approval, "started")
        await lease.write(batch)
        running = asyncio.create_task(self._run(approval))
        try:
            await asyncio.wait([running], timeout=SLOW_SECONDS)
            if not running.done():
                batch = Batch()
                self._card(approval).show_running(batch)
                await lease.write(batch)
            return await running
        finally:
            running.cancel()

    async def _run(self, approval: Approval) -> Result | ToolError:
        """With the asker's present rights, whoever approved it."""
        asker = approval.asker
        try:
            context = await self._access.context(approval.chat, asker.sender, asker.language, asker.name)
            grant = Approved(approval.id, approval.scope)
            return await self._toolbox.run(approval.call, replace(context, grant=grant))
        except NeedsApproval:
            return ToolError("nothing ran, since it has changed from what was approved. Ask again.")
        except ToolError as error:
            return error

    async def _report(self, batch: Batch, approval: Approval, ended: Result | ToolError, seconds: float = 0) -> None:
        """The bot itself says how an approved call ended."""
        language = approval.asker.language
        verdict = _verdict(ended)
        detail = _detail(ended, language)
        blocks: list[Block]
        if isinstance(ended, ToolError):
            result = Result(f"Error: {ended}", failed=True)
            blocks = [Text(result.text)]
            printed = ""
        else:
            result = ended
            blocks = answers.data(result, language)
            printed = output_of(approval, result)
        _audit(batch, approval, verdict, detail)

        card = self._card(approval)
        card.show_verdict(batch, verdict, detail, printed)
        if approval.stopped:
            late = [Text(say(language, "action_late")), Text(what(approval), "code")]
            card.tell_asker(batch, Post(blocks=[*late, *blocks]))
        elif approval.asker.call:
            card.tell_asker(batch, Post(blocks=blocks))
        for file in result.files:
            card.tell_asker(batch, Post(file=file))
        await self._end(batch, approval, verdict, result.output(approval.call, seconds))

    async def _end_unrun(self, batch: Batch, approval: Approval, verdict: Verdict) -> None:
        self._card(approval).show_verdict(batch, verdict)
        await self._end(batch, approval, verdict, Output(approval.call.id, _NOT_RUN[verdict], failed=True))

    async def _end(self, batch: Batch, approval: Approval, verdict: Verdict, output: Output) -> None:
        approvals.delete(batch, approval)
        await self._origin(approval).approval_ended(batch, approval, verdict, output)
        if approval.asker.call:  # a typed command has no turn to go on with
            return
        go_on = verdict not in ("expired", "cancelled") and not approval.stopped
        late = LateOutput(call=approval.call, output=output, go_on=go_on)
        enqueue(batch, approval.lane, approval.asker.model_copy(update={"outcome": late, "hold_until": 0}))

    def _origin(self, approval: Approval) -> Origin:
        return self._origins[approval.asker.cause.kind]

    def _card(self, approval: Approval) -> Card:
        return Card(approval, self._origin(approval))


def _verdict(ended: Result | ToolError) -> RunVerdict:
    if isinstance(ended, TimedOut):
        return "timed_out"
    if isinstance(ended, OutcomeUnknown):
        return "unknown"
    if isinstance(ended, ToolError) or ended.failed:
        return "failed"
    return "succeeded"


def _detail(ended: Result | ToolError, language: str) -> str:
    """What follows the verdict: the exit code, or why the call could not run."""
    if isinstance(ended, TimedOut | OutcomeUnknown):
        return ""
    if isinstance(ended, ToolError):
        return f" ({clip(str(ended), MAX_CAUSE_CHARS)})"
    if ended.exit_code:
        return say(language, "exit_code", code=ended.exit_code)
    return ""


def _audit(batch: Batch, approval: Approval, verb: ledger.CallVerb, detail: str = "") -> None:
    done = f"{approval.call.name} {clip(what(approval), MAX_AUDITED_CHARS)}{detail}"
    ledger.audit(batch, approval.asker.sender, approval.asker.name, approval.chat, verb, done)
