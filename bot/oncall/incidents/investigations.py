"""Queues the turn that looks into an incident."""

import secrets
from dataclasses import dataclass

from bot.agent.prompt import as_data
from bot.display.texts import say
from bot.store import findings
from bot.store.alerts import Source
from bot.store.chats import Cause, Chat, Item, enqueue
from bot.store.connection import Batch, Store
from bot.store.incidents import Incident

_TASK = """Nobody typed this: an alert fired. Investigate it with your tools, then answer in the language "{language}":
the likely cause, the evidence, what you could not see, and the next step.
Say so if you found no cause, or could look only at another machine than the alert's.
If a listed action would fix it, write those findings and call it in the same reply; it waits for a person's tap.
Propose no action for an alert that is already over."""


@dataclass(frozen=True)
class Investigations:
    store: Store
    per_hour: int

    async def start_unasked(self, batch: Batch, incident: Incident, source: Source) -> bool:
        """False if the hour's limit is spent."""
        is_critical = incident.severity == "critical"
        if not await findings.take_allowance(self.store, incident.id, self.per_hour, is_critical):
            return False
        _enqueue(batch, incident, source.creator, source.language, "unasked")
        return True

    def start_asked(self, batch: Batch, incident: Incident, person: int, language: str) -> None:
        """It is a question like any other, so the limit does not hold."""
        _enqueue(batch, incident, person, language, "asked")

    async def is_under_way(self, chat: str, tag: str) -> bool:
        lane = await Chat.load(self.store, _lane(chat))
        running = lane.turn.items if lane.turn else []
        return any(item.cause.tag == tag for item in [*lane.inbox, *running])


def task(language: str, facts: str) -> str:
    return f"{_TASK.format(language=language)}\n{as_data('Alert', facts)}"


def _enqueue(batch: Batch, incident: Incident, person: int, language: str, subject: str) -> None:
    """The item holds no facts: the turn reads them when it starts."""
    cause = Cause(kind="investigation", tag=incident.id, subject=subject)
    name = say(language, "investigator")  # for the audit log
    item = Item(id=-secrets.randbits(48), sender=person, name=name, language=language, text="", cause=cause)
    enqueue(batch, _lane(incident.chat), item)


def _lane(chat: str) -> str:
    return f"{chat}#investigations"
