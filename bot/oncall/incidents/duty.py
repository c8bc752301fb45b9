"""/oncall: who is paged when nobody takes an incident. There is one line, for all chats."""

import time
from dataclasses import dataclass

from bot.agent.tools import Person
from bot.chat.exchange import Exchange
from bot.chat.feature import Feature
from bot.chat.messenger import Messenger
from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.incidents.wording import duration
from bot.store import alerts, duty, incidents, outbox
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.duty import Responder
from bot.store.incidents import Happening
from bot.store.outbox import Post
from bot.store.people import People
from bot.store.work import Lease


async def on_call(store: Store, people: People) -> list[Responder]:
    """Those in line who are still operators."""
    line = []
    for responder in await duty.line(store):
        person = await people.find(responder.id)
        if person and person.operates:
            line.append(responder)
    return line


async def paging_order(store: Store, people: People) -> list[Responder]:
    """The owner comes last, unless nobody is on call."""
    line = await on_call(store, people)
    owner = await people.owner()
    if line and owner and all(responder.id != owner for responder in line):
        language = await people.language(owner)
        line.append(Responder(id=owner, name=say(language, "the_owner"), language=language))
    return line


@dataclass
class Duty(Feature):
    store: Store
    people: People
    messenger: Messenger
    escalate_seconds: float

    def __post_init__(self) -> None:
        self.commands = {"oncall": self._command}
        self.jobs = {"greet": self._greet}

    async def forget(self, exchange: Exchange, person: Person) -> None:
        name = person.name or str(person.id)
        if any(responder.id == person.id for responder in await duty.line(self.store)):
            duty.leave_line(exchange.batch, person.id)
            exchange.tell("oncall_revoked", name=name)
        for incident in await incidents.live(self.store, await alerts.alerted_chats(self.store)):
            if person.id in (incident.taker_id, *(responder.id for responder in incident.paged)):
                left = Happening(kind="left", who=name, person=person.id)
                incidents.remark(exchange.batch, incident.chat, incident.id, left)
            if person.id == incident.taker_id and not incident.ended:
                exchange.tell("taker_revoked", name=name, number=incident.number)

    async def _command(self, exchange: Exchange) -> None:
        person = exchange.person
        exchange.require(person.operates, "needs_operator")
        word = exchange.incoming.text.strip().lower()
        line = await on_call(self.store, self.people)
        others = [responder for responder in line if responder.id != person.id]
        if word in ("me", "我"):
            name = person.name or str(person.id)
            responder = Responder(id=person.id, name=name, language=exchange.incoming.language, since=time.time())
            duty.join_line(exchange.batch, responder)
            exchange.audit("oncall", name)
            line = [responder, *others]
            if is_group(exchange.chat.key):
                exchange.batch.wake(f"greet:{person.id} {exchange.chat.key}")
        elif word in ("off", "退出"):
            duty.leave_line(exchange.batch, person.id)
            exchange.audit("offcall", person.name)
            line = others
        else:
            exchange.require(not word, "usage_oncall")
        exchange.show(*self._in_words(exchange, line))

    async def _greet(self, lease: Lease) -> None:
        """Tries the private chat of somebody who went on call from a group."""
        person, _, chat = lease.subject.partition(" ")
        responder = next((each for each in await duty.line(self.store) if each.id == int(person)), None)
        if not responder:
            return
        if not await self.messenger.whisper(responder.id, [Text(say(responder.language, "oncall_greeting"))]):
            batch = Batch()
            warning = say(responder.language, "oncall_unreachable", name=responder.name)
            outbox.send(batch, chat, Post(blocks=[Text(warning)]))
            await lease.write(batch, release=True)

    def _in_words(self, exchange: Exchange, line: list[Responder]) -> list[Text]:
        if not line:
            return [Text(exchange.words("oncall_nobody")), Text(exchange.words("usage_oncall"), "italic")]
        names = "\n".join(f"{place}. {responder.name}" for place, responder in enumerate(line, 1))
        wait = duration(self.escalate_seconds, exchange.incoming.language)
        return [Text(exchange.words("oncall_line", names=names)), Text(exchange.words("oncall_rule", time=wait))]
