"""Pairing, invitations, revocation and the audit log."""

import re
from datetime import datetime

from bot.agent.tools import Context, Person, Role
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.service.commands import end_work
from bot.service.services import Services
from bot.service.visit import Incoming, Refused, Visit, reply
from bot.store import ledger, outbox, watches
from bot.store.chats import Chat, chats_with_turn_of, is_group
from bot.store.connection import Batch
from bot.store.outbox import Button, Post

PAIRING_MINUTES, INVITE_HOURS = 30, 24
AUDIT_LINES = 20
USERS_PER_MESSAGE = 40
_ROLES: dict[str, Role] = {"operator": "operator", "analyst": "analyst"}


async def pairing_link(services: Services) -> str | None:
    """Whoever opens it becomes the owner. There is none once the bot has one."""
    if await services.people.owner():
        return None
    batch = Batch()
    code = services.people.invite(batch, Person(0, "owner"), PAIRING_MINUTES * 60)
    await services.store.commit(batch)
    return services.messenger.link(code)


async def join(services: Services, incoming: Incoming, batch: Batch) -> Person | None:
    assert incoming.sender
    people, language = services.people, incoming.language
    person = await people.redeem(batch, incoming.text, incoming.sender, incoming.name)
    if person:
        ledger.audit(batch, person, incoming.chat, "joined", _rights(person))
        reply(batch, incoming, Text(say(language, "joined", role=say(language, person.role))))
        if owner := await people.owner():
            theirs = await people.language(owner)
            news = say(theirs, "invite_used", name=person.name, id=person.id, role=say(theirs, person.role))
            outbox.send(batch, str(owner), Post(blocks=[Text(news)]))
    return person


async def invite(visit: Visit) -> None:
    _require_owner_in_private(visit)
    word, *databases = re.split(r"[\s,，]+", visit.incoming.text.lower())
    role = _ROLES.get(word)
    if not role or (databases and role != "analyst"):
        raise Refused(visit.words("usage_invite"))
    known = visit.services.assistant.databases.names(Context(visit.person))
    if unknown := [name for name in databases if name not in known]:
        raise Refused(visit.words("unknown_database", name=unknown[0], known=", ".join(known)))
    rights = Person(0, role, databases=tuple(databases))
    code = visit.services.people.invite(visit.batch, rights, INVITE_HOURS * 3600)
    visit.services.people.remember_language(visit.batch, visit.person.id, visit.incoming.language)
    visit.audit("invited", _rights(rights))
    visit.tell("invite", role=visit.words(role), hours=INVITE_HOURS, link=visit.services.messenger.link(code))


async def users(visit: Visit) -> None:
    _require_owner_in_private(visit)
    everyone = await visit.services.people.everyone()
    for start in range(0, len(everyone), USERS_PER_MESSAGE):
        page = everyone[start : start + USERS_PER_MESSAGE]
        lines = [" · ".join(filter(None, [p.name, str(p.id), visit.words(p.role), *p.databases])) for p in page]
        others = [person for person in page if person.role != "owner"]
        buttons = [[Button(visit.words("revoke", name=clip(p.name, 30) or p.id), f"revoke:{p.id}")] for p in others]
        visit.show(Text("\n".join(lines)), buttons=buttons)


async def revoke(visit: Visit) -> None:
    _require_owner_in_private(visit)
    services, batch = visit.services, visit.batch
    person = await services.people.find(int(visit.incoming.text)) if visit.incoming.text.isdecimal() else None
    if not person or person.role == "owner":
        raise Refused(visit.words("already_gone"))
    services.people.revoke(batch, person.id)
    for key in await chats_with_turn_of(services.store, person.id):
        end_work(batch, await Chat.load(services.store, key), person.id)
    for watch in await watches.every(services.store):
        if watch.creator == person.id:
            watches.delete(batch, watch)
    visit.audit("revoked", f"{person.name} {person.id}".strip())
    visit.tell("revoked", name=person.name or person.id)


async def audit(visit: Visit) -> None:
    _require_owner_in_private(visit)
    count = visit.incoming.text or str(AUDIT_LINES)
    if not count.isdecimal() or not 0 < int(count) <= ledger.KEPT_ENTRIES:
        raise Refused(visit.words("usage_audit", limit=ledger.KEPT_ENTRIES))
    entries = await ledger.audit_entries(visit.services.store, int(count))
    visit.require(bool(entries), "audit_empty")
    lines = []
    for entry in entries:
        at = datetime.fromtimestamp(entry.at, visit.services.assistant.settings.timezone)
        where = f" @ {entry.chat}" if is_group(entry.chat) else ""
        what = " ".join(entry.what.split())  # on one line, so that it cannot pass for another entry
        lines.append(
            f"{at:%m-%d %H:%M:%S} {entry.name} ({entry.person}){where}\n{visit.words(f'did_{entry.verb}')}: {what}"
        )
    visit.show(Text("\n\n".join(lines)))


async def move_group(services: Services, old: int, new: int) -> None:
    """Telegram gives a group a new id when it becomes a supergroup."""
    if not await services.people.is_open(old):
        return
    batch = Batch()
    services.people.close(batch, old)
    services.people.open(batch, new)
    before, after = await Chat.load(services.store, str(old)), await Chat.load(services.store, str(new))
    for id_, text in before.notes.items():
        after.add_note(batch, id_ - 2**32, text)  # message ids start again in the new chat
    after.set_trace(batch, before.trace)
    if not after.turn and not await services.transcript(after.key).messages():
        services.transcript(after.key).rewrite(batch, await services.transcript(before.key).messages())
    for watch in await watches.of_chat(services.store, before.key):
        watches.save(batch, watch.model_copy(update={"chat": after.key}))
    await services.store.commit(batch, once=f"moved:{old}")


def _require_owner_in_private(visit: Visit) -> None:
    visit.require(visit.person.role == "owner", "needs_owner")
    visit.require(not is_group(visit.chat.key), "needs_private")


def _rights(person: Person) -> str:
    return " ".join([person.role, *person.databases])
