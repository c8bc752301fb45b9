"""A running turn's side of Redis. Every write goes through the lease, so a worker that lost it writes nothing."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bot import background, metrics
from bot.agent.events import Emit
from bot.agent.messages import Call, Message, Output, Reply
from bot.agent.model import ModelError, Request
from bot.agent.tools import Context, Result, ToolError
from bot.assistant.answers import arguments_of
from bot.assistant.toolbox import UNKNOWN_OUTCOME
from bot.display.blocks import Attachment, Block, Text
from bot.display.texts import say
from bot.service.services import Services
from bot.store import ledger, outbox
from bot.store.chats import Approval, Chat, Turn, is_group
from bot.store.connection import Batch
from bot.store.outbox import Button, Post
from bot.store.work import Lease


@dataclass
class Journal:
    """The loop's History, and what the turn says in the chat."""

    services: Services
    lease: Lease
    chat: Chat
    turn: Turn
    messages: list[Message] = field(default_factory=list)

    async def append(self, message: Message, files: Sequence[Attachment] = ()) -> None:
        batch = Batch()
        self.services.transcript(self.chat.key).append(batch, message)
        for file in files:
            self.post(batch, file=file)
        if isinstance(message, Output) and self.turn.approval and self.turn.approval.call_id == message.call_id:
            self.turn.approval = None
            self.chat.save_turn(batch, self.turn)
        if self.turn.crashes:
            self.turn.crashes = 0
            self.chat.save_turn(batch, self.turn)
        await self.lease.write(batch)
        self.messages.append(message)

    async def rewrite(self, messages: list[Message]) -> None:
        batch = Batch()
        self.services.transcript(self.chat.key).rewrite(batch, messages)
        await self.lease.write(batch)
        self.messages = messages

    async def save(self, batch: Batch, release: bool = False) -> None:
        self.chat.save_turn(batch, self.turn)
        await self.lease.write(batch, release)

    def post(
        self, batch: Batch, *blocks: Block, buttons: Sequence[Button] = (), file: Attachment | None = None
    ) -> None:
        reply_to = self.turn.items[0].id if is_group(self.chat.key) else None
        rows = [buttons] if buttons else []
        post = Post(blocks=blocks, buttons=rows, file=file, reply_to=reply_to, resets=self.chat.resets)
        outbox.send(batch, self.chat.key, post)

    def text(self, key: str, **values: object) -> Text:
        return Text(say(self.turn.items[0].language, key, **values))


@dataclass
class Meter:
    """The loop's Model: the provider, within the asker's daily budget."""

    journal: Journal

    async def reply(self, request: Request, emit: Emit) -> Reply:
        services, chat, person = self.journal.services, self.journal.chat.key, self.journal.turn.sender
        today = services.assistant.now().date()
        if budget := services.assistant.settings.daily_token_budget:
            _, spent, _ = await ledger.usage(services.store, chat, person, today)
            if spent.input + spent.output >= budget:
                raise ModelError("budget", f"{budget:,}")
        reply = await services.assistant.provider.reply(request, emit)
        metrics.count("tokens", reply.usage.input, kind="input")
        metrics.count("tokens", reply.usage.output, kind="output")
        batch = Batch()
        ledger.count(batch, reply.usage, chat, person, today)
        await self.journal.lease.write(batch)
        return reply


@dataclass
class Calls:
    """The loop's Tools: each call is checked against the asker's present rights, audited, and held to its approval."""

    journal: Journal
    context: Context
    specs: list[dict[str, Any]]

    async def run(self, call: Call) -> Result:
        services, approval = self.journal.services, self.journal.turn.approval
        if not (person := await services.people.find(self.context.person.id)):
            raise ToolError("this person may no longer use the bot.")
        context = replace(self.context, person=replace(person, name=self.journal.turn.items[0].name))
        if approval and approval.call_id == call.id:
            return await self._run_decided(call, context, approval)
        verb = "called" if call.name in services.assistant.toolbox.offered(person) else "refused"
        await self.journal.lease.write(self._audit(context, verb, call))
        return await services.assistant.toolbox.run(call, context)

    async def _run_decided(self, call: Call, context: Context, approval: Approval) -> Result:
        if approval.state == "started":
            batch = self._audit(context, "unknown", call)
            self.journal.post(batch, self.journal.text("action_unknown"), Text(approval.prompt, "code"))
            await self.journal.lease.write(batch)
            raise ToolError(UNKNOWN_OUTCOME)
        if approval.state != "approved":
            raise ToolError("the person denied this, so it did not run. Do not try it again.")
        approval.state = "started"
        await self.journal.save(self._audit(context, "started", call))
        running = background.spawn(
            self.journal.services.assistant.toolbox.run(call, replace(context, approval=approval.id))
        )
        try:
            result = await asyncio.shield(running)  # half an action is worse than a whole one
            await self.journal.lease.write(self._audit(context, "finished", call))  # fails if /stop just came
            return result
        except asyncio.CancelledError:
            background.spawn(self._report_late(running, approval))
            raise

    async def _report_late(self, running: asyncio.Task[Result], approval: Approval) -> None:
        try:
            text = (await running).text
        except ToolError as error:
            text = f"Error: {error}"
        batch = Batch()
        self.journal.post(batch, self.journal.text("action_late"), Text(approval.prompt, "code"), Text(text, "code"))
        await self.journal.services.store.commit(batch)

    def _audit(self, context: Context, verb: str, call: Call) -> Batch:
        batch = Batch()
        what = self.journal.services.assistant.secrets.mask(f"{call.name} {arguments_of(call)}".strip())
        ledger.audit(batch, context.person, context.chat, verb, what)
        return batch
