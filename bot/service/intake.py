"""The access check, and the way from an update to the command that it means."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from bot import metrics
from bot.display.blocks import Text
from bot.display.texts import say
from bot.service import commands, notes, team, watch_list
from bot.service.services import Services
from bot.service.visit import Incoming, Refused, Visit, reply
from bot.store.chats import Chat, address, is_group
from bot.store.connection import Batch

Command = Callable[[Visit], Awaitable[None]]

COMMANDS: dict[str, Command] = {  # in the order of the menu
    "ask": commands.ask,
    "stop": commands.stop,
    "reset": commands.reset,
    "trace": commands.trace,
    "sql": commands.typed,
    "run": commands.typed,
    "note": notes.add,
    "notes": notes.show,
    "watches": watch_list.show,
    "usage": commands.usage,
    "invite": team.invite,
    "users": team.users,
    "audit": team.audit,
    "help": commands.help_,
}
TAPS: dict[str, Command] = {
    "approve": commands.decide,
    "deny": commands.decide,
    "steps": commands.steps,
    "unnote": notes.delete,
    "pause": watch_list.change,
    "resume": watch_list.change,
    "unwatch": watch_list.change,
    "revoke": team.revoke,
}


async def receive(services: Services, incoming: Incoming) -> Visit | None:
    """When this returns, the update's effects are in Redis, exactly once however often it is delivered."""
    while True:  # again, if another process changed what the decision rested on
        batch = Batch()
        visit = await _admit(services, incoming, batch)
        if visit:
            await _dispatch(visit)
        if await services.store.commit(batch, once=f"update:{incoming.update}"):
            metrics.count("updates", sender="known" if visit else "other")
            return visit


async def _admit(services: Services, incoming: Incoming, batch: Batch) -> Visit | None:
    people, group = services.people, is_group(incoming.chat)

    def tell(key: str) -> None:
        reply(batch, incoming, Text(say(incoming.language, key, id=incoming.sender)))

    person = await people.find(incoming.sender) if incoming.sender else None
    if incoming.verb == "start" and incoming.text and not group and not (person and person.role == "owner"):
        person = await team.join(services, incoming, batch) or person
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
    chat = await Chat.load(services.store, incoming.chat)
    return Visit(services, incoming, replace(person, name=incoming.name), chat, batch)


async def _dispatch(visit: Visit) -> None:
    incoming = visit.incoming
    command = (TAPS if incoming.tap else COMMANDS | {"start": commands.help_}).get(incoming.verb)
    try:
        if command:
            await command(visit)
        elif not incoming.addressed:
            if not incoming.command and commands.held_message(visit):  # only its first part names the bot
                await commands.ask(visit)
        elif incoming.tap or (incoming.command and not incoming.text):
            raise Refused(visit.words("unknown_command"))
        else:  # "/var is full, why?" is a question
            visit.incoming = (
                replace(incoming, text=f"/{incoming.command} {incoming.text}") if incoming.command else incoming
            )
            await commands.ask(visit)
    except Refused as refusal:
        if incoming.tap:
            visit.toast = str(refusal)
        else:
            visit.show(Text(str(refusal)))
