"""Pairing, invitations and revocation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.tools import Person, Role
from bot.chat.exchange import Declined, Exchange, Incoming, reply
from bot.chat.feature import Feature
from bot.chat.messenger import Messenger
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.store import ledger, outbox
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from bot.store.people import People

PAIRING_MINUTES = 30
INVITE_HOURS = 24
USERS_PER_MESSAGE = 40
_INVITED_ROLES: dict[str, Role] = {"operator": "operator", "analyst": "analyst"}
_ROLE_NAMES = {"owner": "role_owner", "operator": "role_operator", "analyst": "role_analyst"}


@dataclass
class Team(Feature):
    store: Store
    people: People
    messenger: Messenger
    features: Sequence[Feature]  # each hears of a revocation, and of a group's move
    databases: Sequence[str]

    for_owner = ("invite", "users")

    def __post_init__(self) -> None:
        self.commands = {"invite": self._invite, "users": self._users}
        self.taps = {"revoke": self._revoke}

    async def pairing_link(self) -> str | None:
        """Whoever opens it becomes the owner. There is none once the bot has one."""
        if await self.people.owner():
            return None
        batch = Batch()
        code = self.people.invite(batch, Person(0, "owner"), PAIRING_MINUTES * 60)
        await self.store.commit(batch)
        return self.messenger.link(code)

    async def join(self, incoming: Incoming, batch: Batch) -> Person | None:
        """The sender with the rights that their code gives, if it is good."""
        assert incoming.sender
        person = await self.people.redeem(batch, incoming.text, incoming.sender, incoming.name)
        if not person:
            return None
        ledger.audit(batch, person.id, person.name, incoming.chat, "joined", _rights(person))
        reply(batch, incoming, Text(say(incoming.language, "joined", role=_role(person, incoming.language))))
        if owner := await self.people.owner():
            language = await self.people.language(owner)
            news = say(language, "invite_used", name=person.name, id=person.id, role=_role(person, language))
            outbox.send(batch, str(owner), Post(blocks=[Text(news)]))
        return person

    async def move_group(self, old: int, new: int) -> None:
        """Telegram gives a group a new id when it becomes a supergroup."""
        while await self.people.is_open(old):  # again, if something changed under the move
            batch = Batch()
            self.people.move(batch, old, new)
            for feature in self.features:
                await feature.move(batch, str(old), str(new))
            await self.store.commit(batch)

    async def _invite(self, exchange: Exchange) -> None:
        exchange.require_owner_in_private()
        word, *databases = re.split(r"[\s,，]+", exchange.incoming.text.lower())
        role = _INVITED_ROLES.get(word)
        if not role or (databases and role != "analyst"):
            raise Declined(exchange.words("usage_invite"))
        for name in databases:
            if name not in self.databases:
                raise Declined(exchange.words("unknown_database", name=name, known=", ".join(self.databases)))
        rights = Person(0, role, databases=tuple(databases))
        code = self.people.invite(exchange.batch, rights, INVITE_HOURS * 3600)
        exchange.audit("invited", _rights(rights))
        link = self.messenger.link(code)
        exchange.tell("invite", role=_role(rights, exchange.incoming.language), hours=INVITE_HOURS, link=link)

    async def _users(self, exchange: Exchange) -> None:
        exchange.require_owner_in_private()
        everyone = await self.people.everyone()
        for start in range(0, len(everyone), USERS_PER_MESSAGE):
            lines = []
            buttons = []
            for person in everyone[start : start + USERS_PER_MESSAGE]:
                parts = [person.name, str(person.id), _role(person, exchange.incoming.language), *person.databases]
                lines.append(" · ".join(part for part in parts if part))
                if person.role != "owner":
                    label = exchange.words("revoke", name=clip(person.name, 30) or person.id)
                    buttons.append([Button(label, f"revoke:{person.id}")])
            exchange.show(Text("\n".join(lines)), buttons=buttons)

    async def _revoke(self, exchange: Exchange) -> None:
        exchange.require_owner_in_private()
        exchange.require(exchange.incoming.text.isdecimal(), "already_gone")
        person = await self.people.find(int(exchange.incoming.text))
        if not person or person.role == "owner":
            raise Declined(exchange.words("already_gone"))
        self.people.revoke(exchange.batch, person.id)
        exchange.audit("revoked", f"{person.name} {person.id}".strip())
        exchange.tell("revoked", name=person.name or person.id)
        for feature in self.features:
            await feature.forget(exchange, person)


def _role(person: Person, language: str) -> str:
    return say(language, _ROLE_NAMES[person.role])


def _rights(person: Person) -> str:
    return " ".join([person.role, *person.databases])
