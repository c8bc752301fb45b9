"""A revoked person's watches. Those of a group are stopped and kept, so that an operator can take them over."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from zoneinfo import ZoneInfo

from bot.agent.tools import Person
from bot.assistant.answers import arguments_of
from bot.chat.exchange import Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Block, Text
from bot.display.texts import say
from bot.oncall.watches.alerts import source_of
from bot.oncall.watches.schedules import next_run
from bot.oncall.watches.screens import terms
from bot.store import outbox, watches
from bot.store.alerts import withdraw
from bot.store.chats import is_group
from bot.store.connection import Store
from bot.store.outbox import Button, Post
from bot.store.watches import Watch


class Handover(Feature):
    def __init__(self, store: Store, mask: Callable[[str], str], zone: ZoneInfo) -> None:
        self._store = store
        self._mask = mask
        self._zone = zone
        self.taps = {"take_watches": self._take_all}

    async def forget(self, exchange: Exchange, person: Person) -> None:
        by_chat = defaultdict(list)
        for watch in await watches.every(self._store):
            if watch.creator == person.id and not watch.orphaned:
                by_chat[watch.chat].append(watch)
        for chat, theirs in by_chat.items():
            if is_group(chat):
                _orphan(exchange, person, theirs)
                self._offer(exchange, person, theirs)
            else:
                _delete(exchange, theirs)

    def _offer(self, exchange: Exchange, person: Person, theirs: Sequence[Watch]) -> None:
        """Shows each check whole, since it would run with the rights of whoever taps."""
        blocks: list[Block] = [Text(exchange.words("watches_offered", name=person.name or person.id))]
        for watch in theirs:
            blocks.append(Text(f"{watch.name} · {terms(watch, exchange.incoming.language)}"))
            blocks.append(Text(self._mask(arguments_of(watch.check)), "collapsed"))
        take = Button(exchange.words("watches_take_over"), f"take_watches:{person.id} {theirs[0].chat}")
        exchange.show(*blocks, buttons=[[take]])

    async def _take_all(self, exchange: Exchange) -> None:
        exchange.require_owner_in_private()
        creator, _, chat = exchange.incoming.text.partition(" ")
        here = await watches.of_chat(self._store, chat)
        offered = [watch for watch in here if watch.orphaned and str(watch.creator) == creator]
        exchange.spent = True
        exchange.require(bool(offered), "already_gone")
        for watch in offered:
            take_over(exchange, watch, self._zone)
        exchange.tell("watches_taken", names=_names(offered))
        news = say(offered[0].language, "watches_taken_by", name=exchange.person.name, names=_names(offered))
        outbox.send(exchange.batch, chat, Post(blocks=[Text(news)], silent=True))


def take_over(exchange: Exchange, watch: Watch, zone: ZoneInfo) -> None:
    """It carries on from its last run, with the rights of whoever tapped."""
    watches.expect_unchanged(exchange.batch, watch)
    watch.creator = exchange.person.id
    watch.orphaned = False
    watch.due = next_run(watch.schedule, time.time(), zone)
    watches.save(exchange.batch, watch)
    exchange.audit("take_watch", watch.name)
    exchange.toast = exchange.words("did_take_watch")


def _orphan(exchange: Exchange, person: Person, theirs: Sequence[Watch]) -> None:
    for watch in theirs:
        watch.orphaned = True
        watch.asked_from = ""
        watches.save(exchange.batch, watch)
        withdraw(exchange.batch, source_of(watch), say(watch.language, "watch_was_stopped"))
    news = say(theirs[0].language, "watches_stopped", name=person.name or person.id, names=_names(theirs))
    outbox.send(exchange.batch, theirs[0].chat, Post(blocks=[Text(news)]))


def _delete(exchange: Exchange, theirs: Sequence[Watch]) -> None:
    for watch in theirs:
        watches.delete(exchange.batch, watch)
        withdraw(exchange.batch, source_of(watch))
    exchange.tell("watches_deleted", names=_names(theirs))


def _names(some: Sequence[Watch]) -> str:
    return ", ".join(watch.name for watch in some)
