"""The same conversation in a terminal, with its history in memory."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, astuple, dataclass, field, replace
from itertools import count
from pathlib import Path
from uuid import uuid4

from bot.agent.events import Answered, Event, Running
from bot.agent.messages import Call, Message, Reply, Step, Usage, split_turns, steps
from bot.agent.model import ModelError
from bot.agent.tools import Approved, Context, NeedsApproval, Person, Result, ToolError
from bot.agent.window import without_last_turn
from bot.assistant import answers, figures
from bot.assistant.assistant import Assistant, typed_call
from bot.display.blocks import Attachment, Block, Table, Text, well_formed
from bot.display.tables import layout, printable
from bot.display.texts import say
from bot.hosts.fleet import Fleet

Starting = AbstractAsyncContextManager[Assistant]


@dataclass
class Printout:
    blocks: list[Block]
    ok: bool
    turn: Sequence[Message] = ()

    @property
    def steps(self) -> list[Step]:
        return steps(self.turn)

    @property
    def usage(self) -> Usage:
        counts = [astuple(message.usage) for message in self.turn if isinstance(message, Reply)]
        return Usage(*map(sum, zip(*counts, strict=True)))


@dataclass
class TerminalChat:
    """The loop's History, for the one person at the keyboard."""

    assistant: Assistant
    interactive: bool
    messages: list[Message] = field(default_factory=list)
    files: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.language = os.environ.get("LC_ALL") or os.environ.get("LANG") or "en"
        self.context = Context(Person(0, "owner"), language=self.language)

    async def answer(self, line: str) -> Printout:
        command, _, text = line.partition(" ")
        if command.lower() in ("/sql", "/run"):
            return await self._answer_typed(command[1:].lower(), text.strip())
        self.messages.append(await self.assistant.question(self.context, line))
        try:
            loop = await self.assistant.loop(self.context, self, self.assistant.provider, self.run, _show_progress)
            outcome = await loop.run()
        except ModelError as error:
            turn = split_turns(self.messages)[-1]
            if error.blames_the_turn:
                self.messages = without_last_turn(self.messages)
            return Printout([Text(answers.advice(error, self.language))], False, turn)
        assert isinstance(outcome, Answered)  # approvals are settled in `run`
        blocks = answers.answer(outcome, self.messages, self.language, loop.system)
        return Printout(blocks, not outcome.cut, split_turns(self.messages)[-1])

    async def append(self, message: Message, files: Sequence[Attachment] = ()) -> None:
        self.messages.append(message)

    async def rewrite(self, messages: list[Message]) -> None:
        self.messages = messages

    async def run(self, call: Call) -> Result:
        try:
            result = await self.assistant.toolbox.run(call, self.context)
        except NeedsApproval as need:
            if not self._approves(answers.approved_text(need.prompt, need.scope.hosts)):
                raise ToolError("the person did not approve this, so it did not run. Do not try it again.") from None
            approved = replace(self.context, grant=Approved(uuid4().hex, need.scope))
            result = await self.assistant.toolbox.run(call, approved)
        for file in result.files:
            name = _save(file)
            self.files.append(name)
            print(say(self.language, "saved", name=printable(name)), file=sys.stderr)
        return result

    async def _answer_typed(self, command: str, text: str) -> Printout:
        if not text:
            return Printout([Text(say(self.language, "usage_sql" if command == "sql" else "usage_run"))], False)
        try:
            return Printout(answers.data(await self.run(typed_call(command, text)), self.language), True)
        except ToolError as error:
            return Printout([Text(f"Error: {error}")], False)

    def _approves(self, prompt: str) -> bool:
        if not self.interactive:
            return False
        try:
            typed = input(f"{printable(prompt)}\n{say(self.language, 'confirm')} ")
        except EOFError:
            return False
        return typed.strip().lower() in ("y", "yes")

    def show(self, answer: Printout, trace: bool) -> None:
        """The answer goes to stdout and its evidence to stderr, so that a pipe gets the answer alone."""
        if trace and answer.steps:
            first = figures.main_step(_plain(answer.blocks[:1]), answer.steps)
            print(printable(answers.trace(answer.steps, self.language, first)), end="\n\n")
        print(_plain(answer.blocks), file=sys.stdout if answer.ok or self.interactive else sys.stderr, flush=True)
        if footer := answers.footer(answer.steps, self.language, self.assistant.is_demo):
            print(_plain(footer), file=sys.stderr)


async def ask(starting: Starting, question: str, trace: bool, as_json: bool) -> int:
    async with starting as assistant:
        conversation = TerminalChat(assistant, interactive=False)
        answer = await conversation.answer(well_formed(question))
    if as_json:
        record = [_as_json(step) for step in answer.steps]
        report = {"ok": answer.ok, "answer": _plain(answer.blocks), "steps": record, "files": conversation.files}
        print(well_formed(json.dumps(report | {"usage": asdict(answer.usage)}, ensure_ascii=False)))
    else:
        conversation.show(answer, trace)
    return 0 if answer.ok else 1


def _as_json(step: Step) -> dict[str, object]:
    record = {"tool": step.call.name, "arguments": json.loads(step.call.arguments)}
    if step.output:
        record |= {"result": step.output.text, "failed": step.output.failed, "seconds": round(step.output.seconds, 3)}
    return record


def chat(starting: Starting) -> int:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (gives `input` line editing)
    # The event loop runs only during a turn, so that Ctrl-C stops the turn and not the chat.
    with asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        try:
            _converse(runner, TerminalChat(runner.run(stack.enter_async_context(starting)), interactive=True))
        except EOFError:
            print()
        finally:
            runner.run(stack.aclose())
    return 0


def _converse(runner: asyncio.Runner, conversation: TerminalChat) -> None:
    def tell(key: str) -> None:
        print(say(conversation.language, key))

    tell("help_terminal")
    if examples := conversation.assistant.toolbox.examples(conversation.context):
        print(examples)
    if conversation.assistant.is_demo:
        tell("help_demo")
    trace = False
    while True:
        line = well_formed(input("> ")).strip()
        match line.lower().split():
            case []:
                pass
            case ["/exit" | "/quit"]:
                return
            case ["/reset"]:
                conversation.messages = []
                tell("reset_terminal")
            case ["/hosts"]:
                fleets = [each for each in conversation.assistant.toolbox.toolsets if isinstance(each, Fleet)]
                print(fleets[0].listing(conversation.language))
            case ["/trace", *choice] if choice in ([], ["on"], ["off"]):
                trace = choice == ["on"] if choice else not trace
                tell("trace_on" if trace else "trace_off")
            case [word] if word[0] == "/" and word[1:].isalpha() and word not in ("/sql", "/run"):
                tell("help_terminal")
            case _:
                try:
                    conversation.show(runner.run(conversation.answer(line)), trace)
                except KeyboardInterrupt:
                    tell("stopped")


def _show_progress(event: Event) -> None:
    if isinstance(event, Running) and sys.stderr.isatty():
        print("…", ", ".join(call.name for call in event.calls), file=sys.stderr)


def _plain(blocks: Sequence[Block]) -> str:
    width = shutil.get_terminal_size().columns
    texts = (layout(block, width) if isinstance(block, Table) else block.text for block in blocks)
    return printable("\n\n".join(filter(None, texts)))


def _save(file: Attachment) -> str:
    """Into the working folder, and never over another file."""
    wanted = Path(Path(file.name).name)
    names = (wanted.with_stem(f"{wanted.stem}-{number}") if number > 1 else wanted for number in count(1))
    path = next(name for name in names if not os.path.lexists(name))
    try:
        with open(path, "xb") as out:
            out.write(file.data)
    except OSError as error:
        raise ToolError(f"the file could not be saved in the working folder: {error.strerror}.") from None
    return str(path)
