"""The job `turn:<lane>`: resume the lane's turn, or begin one with what is next in its inbox."""

import asyncio
import itertools
import time

from bot.chat.feature import Feature
from bot.chat.turns.running import Means, RunningTurn
from bot.store.chats import Chat, Item, Turn, chat_of
from bot.store.work import Lease

HOLD_POLL_SECONDS = 0.1


class Turns(Feature):
    def __init__(self, means: Means) -> None:
        self._means = means
        self.jobs = {"turn": self._take}

    async def _take(self, lease: Lease) -> None:
        while True:
            lane = await Chat.load(lease.store, lease.subject)
            if lane.turn:
                return await RunningTurn(self._means, lease, lane, lane.turn).resume()
            if not lane.inbox:
                return None
            items = await self._next_items(lane)
            if items[-1].hold_until <= time.time():
                return await RunningTurn(self._means, lease, lane, Turn(items=items, began=time.time())).begin()
            await asyncio.sleep(HOLD_POLL_SECONDS)  # the rest of a paste or an album may follow

    async def _next_items(self, lane: Chat) -> list[Item]:
        """The most urgent item. A question comes with those that its sender added straight after it."""
        chat = chat_of(lane.key)
        urgencies = [await self._means.origins[item.cause.kind].urgency(chat, item) for item in lane.inbox]
        first, *later = lane.inbox[urgencies.index(max(urgencies)) :]
        if not first.is_question:
            return [first]
        added = itertools.takewhile(lambda item: item.is_question and item.sender == first.sender, later)
        return [first, *added]
