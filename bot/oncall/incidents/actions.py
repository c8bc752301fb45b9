"""Actions in an incident's record: those that its investigation proposed, and those that people asked for."""

from dataclasses import dataclass

from bot.agent.messages import Output
from bot.chat.approvals import card
from bot.chat.questions import Questions
from bot.display.blocks import both_ends, clip
from bot.oncall.incidents.rechecks import RAN
from bot.store import incidents
from bot.store.approvals import Approval, Verdict
from bot.store.connection import Batch, Store
from bot.store.incidents import Deed, Happening, Incident

ACTION_CHARS = 1000
_NO_ACTIONS = (*card.SAVING_TOOLS, "probe")  # they need a tap, but change nothing on a host


def happening_of(approval: Approval, kind: Deed) -> Happening:
    what = clip(card.what(approval), ACTION_CHARS)
    return Happening(kind=kind, who=approval.decider, text=what, until=approval.expires, tag=approval.job)


def decision_of(approval: Approval) -> Happening:
    return happening_of(approval, "approved" if approval.state == "approved" else "denied")


def outcome_of(approval: Approval, verdict: Verdict, output: Output) -> Happening:
    acted = happening_of(approval, "acted")
    acted.verdict = verdict
    acted.output = both_ends(output.text, ACTION_CHARS)
    return acted


@dataclass(frozen=True)
class QuestionsOnCall(Questions):
    """The origin of what people type. An action counts for the incident that they replied to, and for its hosts'."""

    store: Store

    async def approval_decided(self, batch: Batch, approval: Approval) -> None:
        await self._remark(batch, approval, decision_of(approval))

    async def approval_ended(self, batch: Batch, approval: Approval, verdict: Verdict, output: Output) -> None:
        if verdict in RAN:
            await self._remark(batch, approval, outcome_of(approval, verdict, output))

    async def _remark(self, batch: Batch, approval: Approval, happening: Happening) -> None:
        if approval.call.name in _NO_ACTIONS:
            return
        found = await incidents.load(self.store, filter(None, [approval.asker.cause.subject]))
        found += [each for each in await incidents.live(self.store, [approval.chat]) if _is_on_host(each, approval)]
        for id_, chat in {incident.id: incident.chat for incident in found}.items():
            incidents.remark(batch, chat, id_, happening)


def _is_on_host(incident: Incident, approval: Approval) -> bool:
    """Of an alert that was open at the tap. The action itself may have ended it since."""
    hosts = {host.lower() for host in approval.scope.hosts}
    were_open = [member for member in incident.members.values() if member.is_open or member.ended > approval.decided]
    return any(not hosts.isdisjoint(member.hosts) for member in were_open)
