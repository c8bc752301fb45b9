"""Starts the turn that looks into an alert, or into a watch that fired."""

import secrets
from dataclasses import dataclass

from bot.agent.prompt import as_data
from bot.display.texts import say
from bot.masking import Secrets
from bot.store import findings
from bot.store.chats import Cause, Chat, Item, enqueue
from bot.store.connection import Batch, Store

_TASK = """Nobody typed this: an alert fired. Investigate it with your tools, then answer in the language "{language}":
the likely cause, the evidence, what you could not see, and the next step.
Say so if you found no cause, or could look only at another machine than the alert's.
If a listed action would fix it, write those findings and call it in the same reply; it waits for a person's tap."""


@dataclass(frozen=True)
class Investigations:
    store: Store
    secrets: Secrets
    per_hour: int

    async def start(
        self, batch: Batch, chat: str, person: int, language: str, cause: Cause, facts: str, asked: bool = False
    ) -> bool:
        """False if the hour's limit is spent. One that a person `asked` for is a question like any other."""
        if not (asked or await findings.take_allowance(self.store, cause.tag, self.per_hour)):
            return False
        text = self.secrets.mask(facts)
        name = say(language, "investigator")  # for the audit log
        item = Item(id=-secrets.randbits(48), sender=person, name=name, language=language, text=text, cause=cause)
        enqueue(batch, _lane(chat), item)
        return True

    async def is_under_way(self, chat: str, tag: str) -> bool:
        lane = await Chat.load(self.store, _lane(chat))
        return any(item.cause.tag == tag for item in [*lane.inbox, *(lane.turn.items if lane.turn else ())])

    def why_not(self, language: str) -> str:
        return say(language, "investigations_spent", limit=self.per_hour) if self.per_hour else ""


def task(language: str, facts: str) -> str:
    return f"{_TASK.format(language=language)}\n{as_data('Alert', facts)}"


def _lane(chat: str) -> str:
    return f"{chat}#investigations"
