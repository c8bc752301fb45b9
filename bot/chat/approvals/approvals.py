"""An approval up to its decision: it is asked for, and then approved, denied or withdrawn.

Its turn is parked meanwhile, so the chat is free. What follows the decision is the job in `runs.py`.
"""

import secrets
import time
from typing import Literal

from bot.agent.events import Waiting
from bot.agent.tools import Person
from bot.chat.approvals.card import Card, what
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.chat.origin import Origins
from bot.display.blocks import clip
from bot.display.texts import say
from bot.store import approvals, outbox
from bot.store.approvals import Approval
from bot.store.chats import Item, chat_of, is_group, moved_lane
from bot.store.connection import DAY, Batch, Store
from bot.store.people import People

APPROVAL_SECONDS = 15 * 60
SENT_ON_SECONDS = DAY
MAX_REASON_CHARS = 600


class Approvals(Feature):
    def __init__(self, store: Store, people: People, origins: Origins, home: str) -> None:
        self._store = store
        self._people = people
        self._origins = origins
        self._home = home
        self.taps = {"approve": self._approve, "deny": self._deny}

    async def request(
        self, batch: Batch, lane: str, asker: Item, person: Person, waiting: Waiting, reason: str
    ) -> None:
        need = waiting.need
        shown_in = chat_of(lane)
        seconds = APPROVAL_SECONDS
        if need.by_operator and not person.operates and not is_group(shown_in):  # nobody there could approve it
            shown_in = str(await self._people.owner())
            seconds = SENT_ON_SECONDS
        approval = Approval(
            id=secrets.token_hex(8),
            lane=lane,
            shown_in=shown_in,
            asker=asker,
            call=waiting.call,
            scope=need.scope,
            prompt=need.prompt,
            home=self._home,
            reason=clip(reason.strip(), MAX_REASON_CHARS),
            by_operator=need.by_operator,
            expires=time.time() + seconds,
        )
        origin = self._origins[asker.cause.kind]
        approvals.save(batch, approval)
        batch.wake_at(approval.job, approval.expires - origin.warning_seconds)
        Card(approval, origin).ask(batch, seconds)
        await origin.approval_asked(batch, approval)

    async def withdraw(self, batch: Batch, chat: str, sender: int | None, by: Person) -> bool:
        """For /stop and /reset: those of one sender, or of all. Returns whether there were any."""
        found = False
        for approval in await approvals.every(self._store):
            is_here = approval.lane == chat and approval.shown_in == chat
            if is_here and sender in (None, approval.asker.sender) and not approval.stopped:
                _withdraw(batch, approval, by.name)
                found = True
        return found

    async def forget(self, exchange: Exchange, person: Person) -> None:
        for approval in await approvals.every(self._store):
            if approval.asker.sender == person.id:
                _withdraw(exchange.batch, approval, say(approval.asker.language, "role_owner"))

    async def move(self, batch: Batch, old: str, new: str) -> None:
        """The old chat's buttons are dead, so a card that still waits is posted again."""
        for approval in await approvals.every(self._store):
            if approval.chat != old or approval.state == "started":
                continue
            approval.lane = moved_lane(approval.lane, new)
            approval.shown_in = new
            approvals.change(batch, approval)
            batch.restart(approval.job)
            if approval.state == "waiting":
                card = Card(approval, self._origins[approval.asker.cause.kind])
                card.ask(batch, max(0, approval.expires - time.time()))

    async def _approve(self, exchange: Exchange) -> None:
        approval = await self._tapped(exchange)
        if approval.by_operator:
            exchange.require(exchange.person.operates, "needs_operator")
        await self._record(exchange, approval, "approved")
        exchange.toast = exchange.words("approved")

    async def _deny(self, exchange: Exchange) -> None:
        approval = await self._tapped(exchange)
        await self._record(exchange, approval, "denied")
        exchange.toast = exchange.words("denied")

    async def _tapped(self, exchange: Exchange) -> Approval:
        """Refuses unless it still waits, and the person is an operator or its asker."""
        approval = await approvals.find(self._store, exchange.incoming.text)
        if not approval or not _is_open_to(approval, exchange):
            exchange.spent = True
            raise Declined(exchange.words("approval_gone"))
        person = exchange.person
        exchange.require(person.operates or person.id == approval.asker.sender, "needs_operator")
        return approval

    async def _record(self, exchange: Exchange, approval: Approval, decision: Literal["approved", "denied"]) -> None:
        batch = exchange.batch
        approval.state = decision
        approval.decider = exchange.person.name
        approval.decided = time.time()
        approval.shown_in = exchange.chat.key
        approvals.change(batch, approval)
        batch.restart(approval.job)
        outbox.tag(batch, approval.shown_in, approval.job, exchange.incoming.message)
        exchange.audit(decision, what(approval))
        exchange.spent = True
        await self._origins[approval.asker.cause.kind].approval_decided(batch, approval)


def _is_open_to(approval: Approval, exchange: Exchange) -> bool:
    if approval.state != "waiting" or time.time() > approval.expires:
        return False
    if approval.shown_in == exchange.chat.key:
        return True
    # A card that goes under another post follows it to another chat when its own chat is closed to the bot.
    return bool(approval.asker.cause.tag) and exchange.person.operates


def _withdraw(batch: Batch, approval: Approval, by: str) -> None:
    """A call that has started runs on, since half an action is worse than a whole one."""
    approval.stopped = True
    if approval.state in ("waiting", "approved"):
        approval.state = "cancelled"
        approval.decider = by
        batch.restart(approval.job)
    approvals.change(batch, approval)
