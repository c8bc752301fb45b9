"""What stands between a chat's turn and the model, and between the model and the tools."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, replace
from datetime import datetime

from bot import metrics
from bot.agent.events import Emit
from bot.agent.messages import Call, Message, Output, Question, Reply, Step, split_turns
from bot.agent.model import Model, ModelError, ModelRequest
from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.assistant.answers import arguments_of
from bot.assistant.assistant import Assistant
from bot.chat.access import Access
from bot.settings import Settings
from bot.store import ledger
from bot.store.connection import Batch
from bot.store.work import Lease


@dataclass
class BudgetedModel:
    """The provider, within the asker's daily budget."""

    model: Model
    settings: Settings
    lease: Lease
    context: Context

    async def reply(self, request: ModelRequest, emit: Emit) -> Reply:
        chat = self.context.chat
        person = self.context.person.id
        today = datetime.now(self.settings.timezone).date()
        if budget := self.settings.daily_token_budget:
            spent = (await ledger.usage(self.lease.store, chat, person, today)).today
            if spent.input + spent.output >= budget:
                raise ModelError("budget", f"{budget:,}")
        reply = await self.model.reply(request, emit)
        metrics.count("tokens", reply.usage.input, kind="input")
        metrics.count("tokens", reply.usage.output, kind="output")
        batch = Batch()
        ledger.count(batch, reply.usage, chat, person, today)
        self.lease.defer(batch)
        return reply


@dataclass(frozen=True)
class DiscreetModel:
    """For an analyst in a group. Others' turns ran with other rights, so the model gets only what the group saw."""

    model: Model
    analyst: int

    async def reply(self, request: ModelRequest, emit: Emit) -> Reply:
        *earlier, current = split_turns(request.messages)
        messages = [message for turn in earlier for message in self._allowed(turn)]
        return await self.model.reply(replace(request, messages=[*messages, *current]), emit)

    def _allowed(self, turn: list[Message]) -> list[Message]:
        question = turn[0]
        if not isinstance(question, Question):  # a summary mixes everybody's results
            return []
        if question.asker == self.analyst:
            return turn
        answers = [each for each in turn if isinstance(each, Reply) and not each.calls]
        if not answers:
            return []
        asked = Question(question.public or "(Somebody else's question.)", question.images)
        return [asked, Reply(answers[-1].text)]


class AuditedTools:
    """Each call is put in the audit log, and then runs with the asker's present rights."""

    def __init__(
        self, assistant: Assistant, access: Access, lease: Lease, context: Context, at_once: int | None
    ) -> None:
        self.context = context
        self._toolbox = assistant.toolbox
        self._secrets = assistant.secrets
        self._access = access
        self._lease = lease
        self._pace = asyncio.Semaphore(at_once) if at_once else contextlib.nullcontext()

    async def run(self, call: Call) -> Result:
        async with self._pace:
            return await self._run(call)

    async def step(self, call: Call) -> Step:
        """For a call that the bot makes by itself. It is not paced, since the turn's opening waits for it."""
        began = time.monotonic()
        try:
            result = await self._run(call)
        except ToolError as error:
            return Step(call, Output(call.id, f"Error: {error}", failed=True, seconds=time.monotonic() - began))
        except NeedsApproval:
            return Step(call, Output(call.id, "Error: not run, since it needs an approval.", failed=True))
        return Step(call, result.output(call, time.monotonic() - began))

    async def _run(self, call: Call) -> Result:
        chat = self.context.chat
        person = self.context.person
        context = await self._access.context(chat, person.id, self.context.language, person.name)
        verb: ledger.CallVerb = "called" if call.name in self._toolbox.offered(context) else "refused"
        what = self._secrets.mask(f"{call.name} {arguments_of(call)}".strip())
        batch = Batch()
        ledger.audit(batch, person.id, person.name, chat, verb, what)
        await self._lease.write(batch)
        return await self._toolbox.run(call, context)
