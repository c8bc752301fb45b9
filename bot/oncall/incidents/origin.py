"""The origin of a turn that looks into an incident. All that it does goes into the incident's timeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.agent.messages import Output
from bot.assistant.answers import abridged
from bot.chat.approvals import card
from bot.chat.origin import Answer, Failure, Opening, Origin, Start
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.masking import Secrets
from bot.oncall.incidents import briefing, dossier, recollection, ringing
from bot.oncall.incidents.actions import decision_of, happening_of, outcome_of
from bot.oncall.incidents.investigations import task
from bot.store import findings, incidents
from bot.store.approvals import Approval, Verdict
from bot.store.chats import Item
from bot.store.connection import Batch, Store
from bot.store.incidents import Happening
from bot.store.outbox import Post

FINDINGS_CHARS = 6000


@dataclass(frozen=True)
class Investigation(Origin):
    store: Store
    secrets: Secrets
    timezone: ZoneInfo
    known_name: Callable[[str], str | None]  # of the host that a label is about
    peers_of: Callable[[Sequence[str]], list[str]]

    calls_at_once = 2  # leaves some of the chat's slots for a question
    needless_tools = ("export_query", "copy_query", "save_report", "create_watch", "remember")
    reason_on_card = False  # the reason is its findings, which a card would cut short
    warning_seconds = 300

    async def urgency(self, chat: str, item: Item) -> int:
        incident = await incidents.find(self.store, item.cause.tag)
        return ringing.level_of(incident) if incident else 0

    async def opening(self, batch: Batch, start: Start) -> Opening | None:
        item = start.item
        incident = await incidents.find(self.store, item.cause.tag)
        if not incident:
            return Opening(task(item.language, self.secrets.mask(item.text)), topics=[item.text])
        is_open = any(member.is_open for member in incident.members.values())
        is_unwanted = incident.closer or (is_open and not ringing.level_of(incident))
        if is_unwanted and item.cause.subject == "unasked":  # it was closed or silenced while it waited
            findings.return_allowance(batch, incident.id)
            incidents.remark(batch, start.chat, incident.id, Happening(kind="skipped"))
            return None
        found = briefing.Briefing()
        if start.context.person.operates:
            found = await briefing.gather(incident, self.known_name, self.peers_of, start.run)
        past = await dossier.past(self.store, incident, self.timezone)
        facts = await dossier.facts(self.store, incident, self.timezone, self.known_name)
        text = "\n".join([*found.remarks, *past, task(item.language, facts)])
        return Opening(text, topics=dossier.topics(incident), steps=found.steps)

    def place(self, post: Post, chat: str, item: Item) -> None:
        post.under = item.cause.tag
        post.about = item.cause.tag
        post.silent = True
        post.creator = item.sender

    async def answered(self, batch: Batch, chat: str, item: Item, answer: Answer) -> None:
        found = Happening(kind="found", text=clip(answer.text, FINDINGS_CHARS), steps=abridged(answer.steps))
        incidents.remark(batch, chat, item.cause.tag, found)
        await recollection.keep(self.store, batch, chat, answer)

    async def failed(self, batch: Batch, chat: str, item: Item, failure: Failure) -> list[Block]:
        if failure.refused and item.cause.subject == "unasked":
            findings.return_allowance(batch, item.cause.tag)
        blocks: list[Block] = [Text(say(item.language, "investigation_failed")), Text(failure.advice)]
        blocks += briefing.main_lines(failure.steps, item.language)
        why = failure.advice
        if failure.kind == "revoked":
            why = say(item.language, "investigation_revoked")
            blocks = [Text(why)]
        incidents.remark(batch, chat, item.cause.tag, Happening(kind="failed", text=why, steps=abridged(failure.steps)))
        return blocks

    async def approval_asked(self, batch: Batch, approval: Approval) -> None:
        _remark(batch, approval, happening_of(approval, "proposed"))

    async def approval_decided(self, batch: Batch, approval: Approval) -> None:
        _remark(batch, approval, decision_of(approval))

    async def approval_expiring(self, batch: Batch, approval: Approval) -> None:
        _remark(batch, approval, happening_of(approval, "expiring"))

    async def approval_ended(self, batch: Batch, approval: Approval, verdict: Verdict, output: Output) -> None:
        await recollection.keep_outcome(self.store, batch, approval.chat, card.what(approval), output.text)
        if verdict != "denied":  # which its tap has recorded
            _remark(batch, approval, outcome_of(approval, verdict, output))


def _remark(batch: Batch, approval: Approval, happening: Happening) -> None:
    incidents.remark(batch, approval.chat, approval.asker.cause.tag, happening)
