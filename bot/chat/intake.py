"""The access check, and the way from an update to the command that it means."""

from collections.abc import Sequence
from dataclasses import replace

from bot import metrics
from bot.agent.tools import Context
from bot.assistant.toolbox import Toolbox
from bot.chat.exchange import Exchange, Incoming, Refused, reply
from bot.chat.feature import Feature
from bot.chat.team import Team
from bot.display.blocks import Text
from bot.display.texts import say
from bot.store.chats import Chat, address, is_group
from bot.store.connection import Batch, Store
from bot.store.people import People

_TAKEN_IN_A_CROWD = ("ask", "sql", "run", "stop", "reset")
_NOT_FOR_ANALYSTS = ("run", "hosts")  # only left out of /help; each command checks the right itself


class Intake:
    def __init__(
        self, store: Store, people: People, team: Team, features: Sequence[Feature], toolbox: Toolbox, is_demo: bool
    ) -> None:
        self._store, self._people, self.team, self._toolbox, self._is_demo = store, people, team, toolbox, is_demo
        everything = [*features, team]
        self.commands = {name: run for each in everything for name, run in each.commands.items()}
        self.commands["help"] = self._help
        self._taps = {verb: run for each in everything for verb, run in each.taps.items()}

    async def receive(self, incoming: Incoming) -> Exchange | None:
        """When this returns, the update's effects are in Redis, exactly once however often it is delivered."""
        while True:  # again, if another process changed what the decision rested on
            batch = Batch()
            exchange = await self._admit(incoming, batch)
            if exchange:
                await self._dispatch(exchange)
                if exchange.person.role == "owner" and incoming.message:  # for news that nobody asked for
                    self._people.remember_language(batch, exchange.person.id, incoming.language)
                if exchange.turned_away and await self._people.first_time(batch, f"crowded:{incoming.chat}", 60):
                    reply(batch, incoming, Text(exchange.words("crowded")))
            if await self._store.commit(batch, once=f"update:{incoming.update}"):
                metrics.count("updates", sender="known" if exchange else "other")
                return exchange

    async def _admit(self, incoming: Incoming, batch: Batch) -> Exchange | None:
        people, group = self._people, is_group(incoming.chat)

        def tell(key: str) -> None:
            reply(batch, incoming, Text(say(incoming.language, key, id=incoming.sender)))

        person = await people.find(incoming.sender) if incoming.sender else None
        if incoming.verb == "start" and incoming.text and not group and not (person and person.role == "owner"):
            person = await self.team.join(incoming, batch) or person
        if not person:
            heard = incoming.addressed and not incoming.tap
            if heard and (not group or await people.is_open(address(incoming.chat)[0])):
                if incoming.sender is None:
                    tell("anonymous")
                elif await people.first_time(batch, f"stranger:{incoming.sender}"):
                    tell("stranger")
            return None
        if group and not await people.is_open(group_id := address(incoming.chat)[0]):
            if not incoming.addressed or incoming.tap:
                return None
            if person.role != "owner":
                tell("group_closed")
                return None
            people.open(batch, group_id)
            tell("group_opened")
        chat = await Chat.load(self._store, incoming.chat)
        return Exchange(incoming, replace(person, name=incoming.name), chat, batch)

    async def _dispatch(self, exchange: Exchange) -> None:
        incoming, ask = exchange.incoming, self.commands["ask"]
        command = (self._taps if incoming.tap else self.commands | {"start": self._help}).get(incoming.verb)
        try:
            if command and exchange.crowded and incoming.verb not in _TAKEN_IN_A_CROWD:
                exchange.turned_away = True
            elif command:
                await command(exchange)
            elif not incoming.addressed:
                if not incoming.command and exchange.held_message:  # only its first part names the bot
                    await ask(exchange)
            elif incoming.tap or (incoming.command and not incoming.text):
                raise Refused(exchange.words("unknown_command"))
            else:
                if incoming.command:  # "/var is full, why?" is a question
                    exchange.incoming = replace(incoming, text=f"/{incoming.command} {incoming.text}")
                await ask(exchange)
        except Refused as refusal:
            if incoming.tap:
                exchange.toast = str(refusal)
            else:
                exchange.show(Text(str(refusal)))

    async def _help(self, exchange: Exchange) -> None:
        person = exchange.person
        hidden = {"help", *(() if person.role == "owner" else self.team.commands)}
        hidden.update(() if person.operates else _NOT_FOR_ANALYSTS)
        lines = [f"/{name} – {exchange.words(f'menu_{name}')}" for name in self.commands if name not in hidden]
        intro = exchange.words("help" if person.operates else "help_analyst")
        examples = self._toolbox.examples(Context(person, language=exchange.incoming.language))
        demo = exchange.words("help_demo") if self._is_demo else ""
        exchange.show(*map(Text, filter(None, [intro, examples, "\n".join(lines), demo])))
