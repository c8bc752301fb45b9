"""The origin of a turn that looks into an alert."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.agent.messages import Output
from bot.chat.origin import Answer, Failure, Opening, Origin, Start
from bot.display.blocks import Block, Text
from bot.display.texts import say
from bot.oncall.incidents import recollection
from bot.oncall.incidents.investigations import task
from bot.store.approvals import Approval, Verdict
from bot.store.chats import Item
from bot.store.connection import Batch, Store


@dataclass(frozen=True)
class Investigation(Origin):
    store: Store
    timezone: ZoneInfo

    calls_at_once = 2  # leaves some of the chat's slots for a question
    reason_on_card = False  # the reason is its findings, which a card would cut short

    async def opening(self, batch: Batch, start: Start) -> Opening:
        item = start.item
        text = task(item.language, item.text)
        if earlier := await recollection.last_time(self.store, start.chat, item.cause.subject, self.timezone):
            text = f"{earlier}\n{text}"
        return Opening(text, topics=[item.cause.subject, item.text])

    async def answered(self, batch: Batch, chat: str, item: Item, answer: Answer) -> None:
        await recollection.keep(self.store, batch, chat, item.cause.subject, answer)

    async def approval_ended(self, batch: Batch, approval: Approval, verdict: Verdict, output: Output) -> None:
        await recollection.add_outcome(self.store, batch, approval.chat, approval.asker.cause.subject, output.text)

    async def failed(self, batch: Batch, chat: str, item: Item, failure: Failure) -> list[Block]:
        if failure.kind == "revoked":
            return [Text(say(item.language, "investigation_revoked"))]
        return [Text(say(item.language, "investigation_failed")), Text(failure.advice)]
