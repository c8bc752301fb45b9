"""/monitor: turns the standard checks on and off for a chat, and shows what they cover."""

import time
from collections import defaultdict
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot.agent.tools import Person
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.monitor import coverage, tuning
from bot.oncall.monitor.places import Places
from bot.oncall.monitor.standard import BY_NAME
from bot.oncall.monitor.summary import next_morning
from bot.store import monitoring
from bot.store.alerts import withdraw
from bot.store.chats import is_group
from bot.store.connection import Batch, Store
from bot.store.monitoring import SERVICES_JOB, Subscription
from bot.store.outbox import Button
from bot.store.work import Lease

STRAGGLER_SECONDS = 15
MAX_TUNINGS_SHOWN = 20


def on_button(language: str) -> Button:
    return Button(say(language, "monitor_button"), "monitor_on:", "primary")


@dataclass
class Monitor(Feature):
    store: Store
    places: Places
    zone: ZoneInfo

    for_operators = ("monitor",)

    def __post_init__(self) -> None:
        self.commands = {"monitor": self._command}
        self.taps = {"monitor_on": self._tap_on}
        self.jobs = {"monitor_off": self._end_stragglers}

    async def offers(self, exchange: Exchange) -> list[Button]:
        if not exchange.person.operates or await monitoring.subscriptions(self.store):
            return []
        return [on_button(exchange.incoming.language)]

    async def forget(self, exchange: Exchange, person: Person) -> None:
        """The checks hold no words of theirs, so a group's can go on under the owner."""
        for subscription in await monitoring.subscriptions(self.store):
            if subscription.creator != person.id:
                continue
            if is_group(subscription.chat):
                monitoring.subscribe(exchange.batch, subscription.model_copy(update={"creator": exchange.person.id}))
                exchange.tell("monitor_inherited", name=person.name or person.id)
            else:
                await self._unsubscribe(exchange.batch, subscription)
                exchange.tell("monitor_orphaned", name=person.name or person.id)

    async def move(self, batch: Batch, old: str, new: str) -> None:
        if subscription := await self._subscription(old):
            monitoring.unsubscribe(batch, old)
            monitoring.subscribe(batch, subscription.model_copy(update={"chat": new}))

    async def _command(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        words = exchange.incoming.text.split()
        word = exchange.incoming.text.strip().lower()
        if not words:
            await self._show(exchange)
        elif word in ("on", "开", "开启"):
            self._turn_on(exchange)
        elif word in ("off", "关", "关闭"):
            await self._turn_off(exchange)
        elif len(words) >= 3:
            await tuning.tune(exchange, self.store, self.places, words)
        else:
            raise Declined(exchange.words("usage_monitor"))

    async def _tap_on(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        exchange.spent = True
        self._turn_on(exchange)

    def _turn_on(self, exchange: Exchange) -> None:
        language = exchange.incoming.language
        batch = exchange.batch
        monitoring.subscribe(batch, Subscription(chat=exchange.chat.key, creator=exchange.person.id, language=language))
        monitoring.plan_summary(batch, next_morning(time.time(), self.zone))
        batch.wake(SERVICES_JOB)
        exchange.audit("monitor_on", "")
        lines = [exchange.words("monitor_on"), *coverage.covered(self.places, language)]
        exchange.show(Text("\n".join(lines)), Text(exchange.words("monitor_explained")))

    async def _turn_off(self, exchange: Exchange) -> None:
        if subscription := await self._subscription(exchange.chat.key):
            await self._unsubscribe(exchange.batch, subscription)
            exchange.audit("monitor_off", "")
        exchange.tell("monitor_off")

    async def _unsubscribe(self, batch: Batch, subscription: Subscription) -> None:
        monitoring.unsubscribe(batch, subscription.chat)
        withdraw(batch, subscription.source)
        batch.wake_at(f"monitor_off:{subscription.chat}", time.time() + STRAGGLER_SECONDS)
        if len(await monitoring.subscriptions(self.store)) == 1:
            monitoring.forget_all(batch)

    async def _end_stragglers(self, lease: Lease) -> None:
        """A round that was under way may have raised an alert after the chat had left, which nothing would end."""
        batch = Batch()
        if not await self._subscription(lease.subject):
            withdraw(batch, Subscription(chat=lease.subject, creator=0, language="en").source)
        await lease.write(batch, release=True)

    async def _show(self, exchange: Exchange) -> None:
        language = exchange.incoming.language
        is_on = await self._subscription(exchange.chat.key) is not None
        state = [exchange.words("monitor_on" if is_on else "monitor_off"), *coverage.covered(self.places, language)]
        sections = [state, await coverage.blind_spots(self.store, self.places, language), await self._tuned(language)]
        blocks = [Text("\n".join(lines)) for lines in sections if lines]
        blocks.append(Text(exchange.words("usage_monitor")))
        blocks.append(Text(_catalogue(language), "collapsed"))
        exchange.show(*blocks, buttons=[] if is_on else [[on_button(language)]])

    async def _tuned(self, language: str) -> list[str]:
        alike = defaultdict(list)
        for each in await monitoring.tunings(self.store):
            alike[each.check, each.off, each.limit].append(each)
        lines = sorted(tuning.tuning_line(same[0], [each.place for each in same], language) for same in alike.values())
        if len(lines) > MAX_TUNINGS_SHOWN:
            lines[MAX_TUNINGS_SHOWN:] = [say(language, "alerts_more", count=len(lines) - MAX_TUNINGS_SHOWN)]
        return [say(language, "monitor_tunings"), *lines] if lines else []

    async def _subscription(self, chat: str) -> Subscription | None:
        return next((each for each in await monitoring.subscriptions(self.store) if each.chat == chat), None)


def _catalogue(language: str) -> str:
    lines = []
    for check in BY_NAME.values():
        line = f"{check.name} · {check.title.worded(language)}"
        if check.limit:
            line += f" · {tuning.amount(check.limit, check.limit.usual)}"
        lines.append(line)
    return "\n".join(lines)
