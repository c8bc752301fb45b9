"""One turn: ask the model, run its calls, and go round until it answers or meets a bound."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from bot.agent import window
from bot.agent.events import Answered, Emit, Outcome, Running, Waiting
from bot.agent.messages import Call, Cut, Message, Question, Reply, repaired, split_turns, steps
from bot.agent.model import Model, ModelError, ModelRequest
from bot.agent.prompt import WRAP_UP
from bot.agent.tools import NeedsApproval, Result, ToolError
from bot.display.blocks import Attachment

MAX_CALLS_PER_REPLY = 16
MAX_REPEATS = 3
WRAP_UP_SECONDS = 150


class History(Protocol):
    messages: list[Message]

    async def append(self, message: Message, files: Sequence[Attachment] = ()) -> None: ...
    async def rewrite(self, messages: list[Message]) -> None: ...


Run = Callable[[Call], Awaitable[Result]]  # raises nothing but ToolError and NeedsApproval


@dataclass(frozen=True)
class Limits:
    rounds: int
    seconds: float
    tokens: int


@dataclass
class Loop:
    history: History
    model: Model
    tools: list[dict[str, Any]]
    run_call: Run
    system: str
    limits: Limits
    emit: Emit
    first_tools: Collection[str] = ()  # the names of the tools that have `runs_first`

    async def run(self) -> Outcome:
        """Carries on the history's last turn, whether it is new, crashed or was waiting. May raise ModelError."""
        try:
            async with asyncio.timeout(self.limits.seconds):
                while True:
                    turn = split_turns(self.history.messages)[-1]
                    last = turn[-1]
                    if calls := self._due(turn):
                        if waiting := await self._run_calls(calls):
                            return waiting
                    elif isinstance(last, Reply):
                        return Answered(last.text, last.cut)
                    elif cut := self._bound_met(turn):
                        break
                    else:
                        reply = await self._ask(self.tools)
                        await self.history.append(self._checked(reply))
        except TimeoutError:
            cut = "time"
        return await self._wrap_up(cut)

    def _due(self, turn: list[Message]) -> list[Call]:
        """The calls to run together now. Those that change what others read come first, one at a time."""
        pending = [call for call, output in steps(turn) if output is None]
        if not pending:
            return []
        reply = next(message for message in reversed(turn) if isinstance(message, Reply))
        for call, output in steps(turn):
            if call.name not in self.first_tools or call not in reply.calls:
                continue
            if output is None:
                return [call]
            if output.failed:
                fault = f"not run: {call.name} in the same reply failed, so this might have read older data."
                return [replace(each, fault=fault) for each in pending]
        return pending

    async def _run_calls(self, calls: list[Call]) -> Waiting | None:
        self.emit(Running(tuple(calls)))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._run_call(call)) for call in calls]
        for task in tasks:
            if waiting := task.result():
                return waiting
        return None

    async def _run_call(self, call: Call) -> Waiting | None:
        began = time.monotonic()
        try:
            if call.fault:
                raise ToolError(call.fault)
            result = await self.run_call(call)
        except ToolError as error:
            result = Result(f"Error: {error}", failed=True)
        except NeedsApproval as need:
            return Waiting(call, need)
        await self.history.append(result.output(call, time.monotonic() - began), result.files)
        return None

    def _bound_met(self, turn: list[Message]) -> Cut | None:
        replies = [message for message in turn if isinstance(message, Reply)]
        repeats = Counter((call.name, call.arguments, output.text) for call, output in steps(turn) if output)
        if replies and len(replies[-1].calls) > MAX_CALLS_PER_REPLY:
            return "calls"
        if max(repeats.values(), default=0) >= MAX_REPEATS:
            return "repeats"
        if len(replies) >= self.limits.rounds:
            return "rounds"
        return None

    def _checked(self, reply: Reply) -> Reply:
        """Gives each call an id of its own, which outputs and approvals are bound to, and stops those past the cap."""
        taken = {"", *(call.id for call, _ in steps(self.history.messages))}
        calls: list[Call] = []
        for call in reply.calls:
            if call.id in taken:
                call = replace(call, id=f"call_{secrets.token_hex(8)}")
            if len(calls) >= MAX_CALLS_PER_REPLY:
                call = replace(call, fault=f"not run: one reply may make {MAX_CALLS_PER_REPLY} calls at most.")
            taken.add(call.id)
            calls.append(call)
        return replace(reply, calls=tuple(calls))

    async def _wrap_up(self, cut: Cut) -> Answered:
        try:
            async with asyncio.timeout(WRAP_UP_SECONDS):
                reply = await self._ask([], Question(WRAP_UP))
        except (ModelError, TimeoutError):
            return Answered("", cut)
        await self.history.append(replace(reply, calls=(), cut=cut))
        return Answered(reply.text, cut)

    async def _ask(self, tools: list[dict[str, Any]], *instruction: Question) -> Reply:
        request = ModelRequest(self.system, [], tools)
        budget = max(self.limits.tokens - window.overhead(request), self.limits.tokens // 4)
        if not window.fits(self.history.messages, budget):
            await self.history.rewrite(await window.compacted(self.history.messages, budget, self.model))
        messages = self.history.messages
        while True:
            request = replace(request, messages=[*repaired(messages), *instruction])
            try:
                reply = await self.model.reply(request, self.emit)
                break
            except ModelError as error:
                if error.kind != "overflow":
                    raise
                size = window.tokens(messages)  # the model's window is smaller than the budget
                messages = await window.compacted(messages, size * 2 // 3, self.model)
                if window.tokens(messages) >= size:
                    raise
        if messages is not self.history.messages:  # only now: a question that can never fit costs no history
            await self.history.rewrite(messages)
        return reply
