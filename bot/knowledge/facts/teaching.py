"""/teach and `remember`."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant.assistant import direct_call
from bot.chat.conversation import Conversation
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.knowledge.library import Library, one_line
from bot.masking import Secrets
from bot.store.connection import Batch
from bot.store.knowledge import Fact

MAX_CHARS = 1000
_SUBJECT = r"[@＠](?P<subject>[\w.-]+?)(?:\.?[:：,，\s]+|$|(?=[^\x00-\x7f]))"
_REPLACES = r"(?:replaces?|替换) ?[#＃](?P<replaces>\d+)[:：,，\s]*"
_TYPED = re.compile(rf"(?:{_SUBJECT})?(?:{_REPLACES})?(?P<text>.*)")


@dataclass(frozen=True)
class Lesson:
    new: Fact
    old: Fact | None
    warning: str  # names the reports that may rest on the old one

    def preview(self, language: str) -> str:
        text = say(language, "fact_preview", subject=self._subject(language), text=self.new.text)
        return text + self._replaced(language)

    def receipt(self, language: str) -> str:
        text = say(language, "fact_saved", id=self.new.id, subject=self._subject(language), text=self.new.text)
        return text + self._replaced(language)

    def _subject(self, language: str) -> str:
        return self.new.database or self.new.host or say(language, "everything")

    def _replaced(self, language: str) -> str:
        if not self.old:
            return ""
        return say(language, "replaces_entry", id=self.old.id, by=self.old.by, text=self.old.text)


class Facts(Toolset):
    def __init__(self, library: Library, fleet: Fleet, secrets: Secrets) -> None:
        self.library = library
        self._fleet = fleet
        self._secrets = secrets
        self._tool = tool_of(self.remember)

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._fleet.offer(self.library.databases.offer(self._tool, context))]

    async def remember(
        self,
        context: Context,
        text: str,
        database: str | None = None,
        host: str | None = None,
        replaces: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None,
    ) -> Result:
        """Save a lasting fact for the team, when asked. Name its tables. `replaces`: an older fact's #number."""
        while True:
            batch = Batch()
            lesson = await self.add(batch, context, text, database, host, replaces)
            if not context.approval:
                preview = f"{lesson.preview(context.language)}\n\n{lesson.warning}".strip()
                await self.library.ask(context, preview, lesson.old)
            if await self.library.shelf.store.commit(batch):
                return Result(lesson.receipt(context.language), notice=lesson.warning)

    async def add(
        self, batch: Batch, context: Context, text: str, database: str | None, host: str | None, replaces: str | None
    ) -> Lesson:
        if len(text) > MAX_CHARS or not one_line(text):
            raise ToolError(say(context.language, "fact_length", limit=MAX_CHARS))
        if database and host:
            raise ToolError("give either database or host.")
        new = Fact(text=self._secrets.mask(one_line(text)))
        if database:
            new.database = self.library.database(database, context)
        if host:
            new.host = self._host(host, context)
        contents = await self.library.shelf.read()
        facts = self.library.within_rights(contents, context).facts
        old: Fact | None
        if wanted := (replaces or "").strip("# "):
            old = _the_one(wanted, facts, context.language)
        else:
            old = _the_same(new, facts)
        if old and not (database or host):  # or a correction would reach more people than the mistake did
            new.database = old.database
            new.host = old.host
        doubted = await self.library.add(batch, contents, context, new, old)
        return Lesson(new, old, self.library.doubt_warning(doubted, context))

    def _host(self, name: str, context: Context) -> str:
        names = list(self.library.databases.names(context))
        if context.person.operates:
            with contextlib.suppress(ToolError):
                self._fleet.select(name)
                return one_line(name).lower()
            names.append("/hosts")
        raise ToolError(say(context.language, "no_such_subject", name=name[:60], names=", ".join(names)))


def _the_one(wanted: str, facts: Sequence[Fact], language: str) -> Fact:
    """By its number, or by words that only it holds."""
    if wanted.isdecimal():
        found = [fact for fact in facts if str(fact.id) == wanted]
    else:
        found = [fact for fact in facts if wanted in fact.text]
    if len(found) != 1:
        raise ToolError(say(language, "no_such_fact"))
    return found[0]


def _the_same(new: Fact, facts: Sequence[Fact]) -> Fact | None:
    for fact in facts:
        if (fact.text, fact.database, fact.host) == (new.text, new.database, new.host):
            return fact
    return None


class Teach(Feature):
    def __init__(self, facts: Facts, conversation: Conversation) -> None:
        self._facts = facts
        self._conversation = conversation
        self.commands = {"teach": self._teach}

    async def _teach(self, exchange: Exchange) -> None:
        context = Context(exchange.person, language=exchange.incoming.language)
        typed = _TYPED.fullmatch(one_line(exchange.incoming.text))
        # A fact whose subject was missed would go to everyone.
        if not typed or not typed["text"] or typed["text"].startswith(("@", "＠")):
            raise Declined(exchange.words("usage_teach"))
        subject = typed["subject"] or ""
        about = {"database": "", "host": "", "replaces": typed["replaces"] or ""}
        if subject.lower() in self._facts.library.databases.names(context):
            about["database"] = subject
        else:
            about["host"] = subject
        # An analyst's fact is only tried here. It is saved once an operator has approved it.
        batch = exchange.batch if context.person.operates else Batch()
        try:
            lesson = await self._facts.add(batch, context, typed["text"], **about)
        except ToolError as error:
            raise Declined(str(error)) from None
        if context.person.operates:
            exchange.audit("taught", f"#{lesson.new.id} {lesson.new.text}")
            exchange.show(Text(f"{lesson.receipt(context.language)}\n\n{lesson.warning}".strip()))
        else:
            call = direct_call("remember", text=lesson.new.text, **about)
            self._conversation.enqueue(exchange, lesson.new.text, call)
