"""What stands between a chat's turn and the model, and between the model and the tools."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import datetime

from bot import metrics
from bot.agent.events import Emit
from bot.agent.messages import Call, Reply
from bot.agent.model import Model, ModelError, Request
from bot.agent.tools import Context, Result
from bot.assistant.answers import arguments_of
from bot.assistant.toolbox import Toolbox
from bot.chat.access import Access
from bot.masking import Secrets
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

    async def reply(self, request: Request, emit: Emit) -> Reply:
        account = self.context.chat, self.context.person.id, datetime.now(self.settings.timezone).date()
        if budget := self.settings.daily_token_budget:
            _, spent, _ = await ledger.usage(self.lease.store, *account)
            if spent.input + spent.output >= budget:
                raise ModelError("budget", f"{budget:,}")
        reply = await self.model.reply(request, emit)
        metrics.count("tokens", reply.usage.input, kind="input")
        metrics.count("tokens", reply.usage.output, kind="output")
        batch = Batch()
        ledger.count(batch, reply.usage, *account)
        self.lease.defer(batch)
        return reply


@dataclass
class AuditedTools:
    """Each call is put in the audit log, and then runs with the asker's present rights."""

    toolbox: Toolbox
    access: Access
    secrets: Secrets
    lease: Lease
    context: Context
    pace: asyncio.Semaphore | None = None  # held for each call

    async def run(self, call: Call) -> Result:
        chat, person = self.context.chat, self.context.person
        async with self.pace or contextlib.nullcontext():
            context = await self.access.context(chat, person.id, self.context.language, person.name)
            verb = "called" if call.name in self.toolbox.offered(context) else "refused"
            what = self.secrets.mask(f"{call.name} {arguments_of(call)}".strip())
            ledger.audit(batch := Batch(), person.id, person.name, chat, verb, what)
            await self.lease.write(batch)
            return await self.toolbox.run(call, context)
