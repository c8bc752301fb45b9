"""/teach and `remember`."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from bot.agent.tools import Context, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant.assistant import direct_call
from bot.chat.conversation import Conversation
from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.knowledge.library import Library, one_line
from bot.masking import Secrets
from bot.store.connection import Batch
from bot.store.knowledge import Entry

MAX_CHARS = 1000
_TYPED = re.compile(
    r"(?:[@＠]([\w.-]+?)(?:\.?[:：,，\s]+|$|(?=[^\x00-\x7f])))?(?:(?:replaces?|替换) ?[#＃](\d+)[:：,，\s]*)?(.*)"
)


class Facts(Toolset):
    def __init__(self, library: Library, fleet: Fleet, secrets: Secrets) -> None:
        self.library, self._fleet, self._secrets = library, fleet, secrets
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
    ) -> str:
        """Save a lasting fact for the team, when asked. Name its tables. `replaces`: an older fact's #number."""
        while True:
            new, old = await self.add(batch := Batch(), context, text, database, host, replaces)
            await self.library.ask(context, worded("fact_preview", context.language, new, old), old)
            if await self.library.shelf.store.commit(batch):
                return worded("fact_saved", context.language, new, old)

    async def add(
        self, batch: Batch, context: Context, text: str, database: str | None, host: str | None, replaces: str | None
    ) -> tuple[Entry, Entry | None]:
        """The new fact, and the one that it replaces."""
        if not 0 < len(text) <= MAX_CHARS or not one_line(text):
            raise ToolError(say(context.language, "fact_length", limit=MAX_CHARS))
        if database and host:
            raise ToolError("give either database or host.")
        new = Entry(text=self._secrets.mask(one_line(text)), host=self._host(host, context) if host else "")
        new.database = self.library.database(database, context) if database else ""
        facts = [each for each in await self.library.readable(context) if not each.report]
        older = [e for e in facts if (e.text, e.database, e.host) == (new.text, new.database, new.host)][:1]
        if wanted := (replaces or "").strip("# "):
            older = [e for e in facts if (str(e.id) == wanted if wanted.isdecimal() else wanted in e.text)]
            if len(older) != 1:
                raise ToolError(say(context.language, "no_such_fact"))
            if not (database or host):  # or a correction would reach more people than the mistake did
                new.database, new.host = older[0].database, older[0].host
        self.library.add(batch, context, new, old := next(iter(older), None))
        return new, old

    def _host(self, name: str, context: Context) -> str:
        with contextlib.suppress(ToolError):
            if context.person.operates and self._fleet.select(name):
                return one_line(name).lower()
        names = [*self.library.databases.names(context), *["/hosts"] * context.person.operates]
        raise ToolError(say(context.language, "no_such_subject", name=name[:60], names=", ".join(names)))


@dataclass
class Teach(Feature):
    facts: Facts
    conversation: Conversation

    def __post_init__(self) -> None:
        self.commands = {"teach": self._teach}

    async def _teach(self, exchange: Exchange) -> None:
        context = Context(exchange.person, language=exchange.incoming.language)
        subject, replaces, text = _TYPED.findall(one_line(exchange.incoming.text))[0]
        exchange.require(
            text[:1] not in ("", "@", "＠"), "usage_teach"
        )  # a subject that was missed would tell everyone
        is_database = subject.lower() in self.facts.library.databases.names(context)
        database, host = (subject, "") if is_database else ("", subject)
        about = {"database": database, "host": host, "replaces": replaces}
        try:
            new, old = await self.facts.add(
                exchange.batch if context.person.operates else Batch(), context, text, **about
            )
        except ToolError as error:
            raise Refused(str(error)) from None
        if context.person.operates:
            exchange.audit("taught", f"#{new.id} {new.text}")
            exchange.show(Text(worded("fact_saved", context.language, new, old)))
        else:
            self.conversation.enqueue(exchange, new.text, direct_call("remember", text=new.text, **about))


def worded(key: str, language: str, new: Entry, old: Entry | None) -> str:
    subject = new.database or new.host or say(language, "everything")
    replaced = say(language, "replaces_entry", id=old.id, by=old.by, text=old.text) if old else ""
    return say(language, key, id=new.id, subject=subject, text=new.text) + replaced
