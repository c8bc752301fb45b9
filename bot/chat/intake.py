"""The access check. No update reaches a command unless its sender may use the bot in that chat."""

from dataclasses import replace

from bot import metrics
from bot.agent.tools import Person
from bot.chat.exchange import Exchange, Incoming, reply
from bot.chat.router import Router
from bot.chat.team import Team
from bot.display.blocks import Text
from bot.display.texts import say
from bot.store import outbox
from bot.store.chats import Chat, chat_id, is_group
from bot.store.connection import Batch, Store
from bot.store.people import People

CROWD_NOTICE_SECONDS = 60


class Intake:
    def __init__(self, store: Store, people: People, team: Team, router: Router) -> None:
        self._store = store
        self._people = people
        self._router = router
        self.team = team

    async def receive(self, incoming: Incoming) -> Exchange | None:
        """When this returns, the update's effects are in Redis, exactly once however often it is delivered."""
        while True:
            batch = Batch()
            exchange = await self._admit(incoming, batch)
            if exchange:
                await self._serve(exchange)
            # The write fails if another process has changed what a decision rested on. Then all is decided afresh.
            if await self._store.commit(batch, once=f"update:{incoming.update}"):
                metrics.count("updates", sender="known" if exchange else "other")
                return exchange

    async def _admit(self, incoming: Incoming, batch: Batch) -> Exchange | None:
        person = await self._identify(incoming, batch)
        if not person:
            await self._turn_away(incoming, batch)
            return None
        if not await self._is_open(incoming.chat) and not self._open_group(incoming, person, batch):
            return None
        if incoming.replied_to:
            incoming = replace(incoming, about=await outbox.about(self._store, incoming.chat, incoming.replied_to))
        chat = await Chat.load(self._store, incoming.chat)
        return Exchange(incoming, replace(person, name=incoming.name), chat, batch)

    async def _identify(self, incoming: Incoming, batch: Batch) -> Person | None:
        """An invitation makes a stranger a member, or changes the role of any member but the owner."""
        if incoming.sender is None:
            return None
        person = await self._people.find(incoming.sender)
        if person and person.role == "owner":
            return person
        brings_a_code = incoming.verb == "start" and incoming.text and not is_group(incoming.chat)
        if brings_a_code:
            return await self.team.join(incoming, batch) or person
        return person

    async def _turn_away(self, incoming: Incoming, batch: Batch) -> None:
        """A stranger is told once, and only if they wrote to the bot in a chat where it works."""
        if incoming.tap or not incoming.addressed or not await self._is_open(incoming.chat):
            return
        if incoming.sender is None:
            reply(batch, incoming, Text(say(incoming.language, "anonymous")))
        elif await self._people.first_time(batch, f"stranger:{incoming.sender}"):
            reply(batch, incoming, Text(say(incoming.language, "stranger", id=incoming.sender)))

    async def _is_open(self, chat: str) -> bool:
        return not is_group(chat) or await self._people.is_open(chat_id(chat))

    def _open_group(self, incoming: Incoming, person: Person, batch: Batch) -> bool:
        """Only the owner opens a group, by addressing the bot there. Returns whether this update does so."""
        if incoming.tap or not incoming.addressed:
            return False
        if person.role != "owner":
            reply(batch, incoming, Text(say(incoming.language, "group_closed")))
            return False
        self._people.open(batch, chat_id(incoming.chat))
        reply(batch, incoming, Text(say(incoming.language, "group_opened")))
        return True

    async def _serve(self, exchange: Exchange) -> None:
        incoming = exchange.incoming
        batch = exchange.batch
        await self._router.dispatch(exchange)
        if exchange.person.role == "owner" and incoming.message:  # for news that nobody asked for
            self._people.remember_language(batch, exchange.person.id, incoming.language)
        if not exchange.turned_away:
            return
        if await self._people.first_time(batch, f"crowded:{incoming.chat}", CROWD_NOTICE_SECONDS):
            reply(batch, incoming, Text(exchange.words("crowded")))
