"""Pairing, invitations, revocation and the audit log."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import Person, Role
from bot.chat.exchange import Exchange, Incoming, Refused, reply
from bot.chat.feature import Feature
from bot.chat.messenger import Messenger
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.store import ledger, outbox
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from bot.store.people import People

PAIRING_MINUTES, INVITE_HOURS = 30, 24
AUDIT_LINES = 20
USERS_PER_MESSAGE = 40
_ROLES: dict[str, Role] = {"operator": "operator", "analyst": "analyst"}


@dataclass
class Team(Feature):
    store: Store
    people: People
    messenger: Messenger
    features: Sequence[Feature]
    databases: Sequence[str]
    timezone: ZoneInfo

    def __post_init__(self) -> None:
        self.commands = {"invite": self._invite, "users": self._users, "audit": self._audit}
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
        assert incoming.sender
        people, language = self.people, incoming.language
        person = await people.redeem(batch, incoming.text, incoming.sender, incoming.name)
        if person:
            ledger.audit(batch, person.id, person.name, incoming.chat, "joined", _rights(person))
            reply(batch, incoming, Text(say(language, "joined", role=say(language, person.role))))
            if owner := await people.owner():
                theirs = await people.language(owner)
                news = say(theirs, "invite_used", name=person.name, id=person.id, role=say(theirs, person.role))
                outbox.send(batch, str(owner), Post(blocks=[Text(news)]))
        return person

    async def move_group(self, old: int, new: int) -> None:
        """Telegram gives a group a new id when it becomes a supergroup."""
        if not await self.people.is_open(old):
            return
        batch = Batch()
        self.people.close(batch, old)
        self.people.open(batch, new)
        for feature in self.features:
            await feature.move(batch, str(old), str(new))
        await self.store.commit(batch, once=f"moved:{old}")

    async def _invite(self, exchange: Exchange) -> None:
        _require_owner_in_private(exchange)
        word, *databases = re.split(r"[\s,，]+", exchange.incoming.text.lower())
        role = _ROLES.get(word)
        if not role or (databases and role != "analyst"):
            raise Refused(exchange.words("usage_invite"))
        if unknown := [name for name in databases if name not in self.databases]:
            raise Refused(exchange.words("unknown_database", name=unknown[0], known=", ".join(self.databases)))
        rights = Person(0, role, databases=tuple(databases))
        code = self.people.invite(exchange.batch, rights, INVITE_HOURS * 3600)
        exchange.audit("invited", _rights(rights))
        exchange.tell("invite", role=exchange.words(role), hours=INVITE_HOURS, link=self.messenger.link(code))

    async def _users(self, exchange: Exchange) -> None:
        _require_owner_in_private(exchange)
        everyone, words = await self.people.everyone(), exchange.words
        for start in range(0, len(everyone), USERS_PER_MESSAGE):
            page = everyone[start : start + USERS_PER_MESSAGE]
            lines = [" · ".join(filter(None, [p.name, str(p.id), words(p.role), *p.databases])) for p in page]
            others = [person for person in page if person.role != "owner"]
            buttons = [[Button(words("revoke", name=clip(p.name, 30) or p.id), f"revoke:{p.id}")] for p in others]
            exchange.show(Text("\n".join(lines)), buttons=buttons)

    async def _revoke(self, exchange: Exchange) -> None:
        _require_owner_in_private(exchange)
        person = await self.people.find(int(exchange.incoming.text)) if exchange.incoming.text.isdecimal() else None
        if not person or person.role == "owner":
            raise Refused(exchange.words("already_gone"))
        self.people.revoke(exchange.batch, person.id)
        exchange.audit("revoked", f"{person.name} {person.id}".strip())
        exchange.tell("revoked", name=person.name or person.id)
        for feature in self.features:
            await feature.forget(exchange, person)

    async def _audit(self, exchange: Exchange) -> None:
        _require_owner_in_private(exchange)
        count = exchange.incoming.text or str(AUDIT_LINES)
        if not count.isdecimal() or not 0 < int(count) <= ledger.KEPT_ENTRIES:
            raise Refused(exchange.words("usage_audit", limit=ledger.KEPT_ENTRIES))
        entries = await ledger.audit_entries(self.store, int(count))
        exchange.require(bool(entries), "audit_empty")
        lines = []
        for entry in entries:
            at, verb = datetime.fromtimestamp(entry.at, self.timezone), exchange.words(f"did_{entry.verb}")
            where = f" @ {entry.chat}" if is_group(entry.chat) else ""
            what = " ".join(entry.what.split())  # on one line, so that it cannot pass for another entry
            lines.append(f"{at:%m-%d %H:%M:%S} {entry.name} ({entry.person}){where}\n{verb}: {what}")
        exchange.show(Text("\n\n".join(lines)))


def _require_owner_in_private(exchange: Exchange) -> None:
    exchange.require(exchange.person.role == "owner", "needs_owner")
    exchange.require(not is_group(exchange.chat.key), "needs_private")


def _rights(person: Person) -> str:
    return " ".join([person.role, *person.databases])
