"""/watches and its buttons."""

import time
from collections.abc import Callable
from zoneinfo import ZoneInfo

from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.oncall.watches.alerts import source_of
from bot.oncall.watches.handover import take_over
from bot.oncall.watches.schedules import next_run
from bot.oncall.watches.screens import card, listing, numbered
from bot.oncall.watches.visibility import visible
from bot.store import outbox, watches
from bot.store.alerts import withdraw
from bot.store.connection import Batch, Store
from bot.store.ledger import WatchVerb
from bot.store.watches import Watch


class WatchList(Feature):
    def __init__(self, store: Store, mask: Callable[[str], str], zone: ZoneInfo) -> None:
        self._store = store
        self._mask = mask
        self._zone = zone
        self.commands = {"watches": self._show}
        self.taps = {
            "list_watches": self._back,
            "open_watch": self._open,
            "pause": self._pause,
            "resume": self._resume,
            "run_watch": self._run_now,
            "unwatch": self._delete,
            "take_watch": self._take,
        }

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for watch in await watches.of_chat(self._store, old):
            watch.chat = new
            watches.save(batch, watch)

    async def _show(self, exchange: Exchange) -> None:
        shown = listing(await self._here(exchange), exchange.incoming.language, self._mask)
        exchange.show(*shown.blocks, buttons=shown.buttons)

    async def _back(self, exchange: Exchange) -> None:
        shown = numbered(await self._here(exchange), exchange.incoming.language)
        exchange.replace(*shown.blocks, buttons=shown.buttons)

    async def _open(self, exchange: Exchange) -> None:
        await self._replace_with_card(exchange, await self._tapped(exchange))

    async def _pause(self, exchange: Exchange) -> None:
        watch = await self._to_change(exchange)
        watch.paused = True
        watches.save(exchange.batch, watch)
        withdraw(exchange.batch, source_of(watch), exchange.words("watch_was_paused"))
        _record(exchange, "pause", exchange.words("did_pause"), watch)
        await self._replace_with_card(exchange, watch)

    async def _resume(self, exchange: Exchange) -> None:
        watch = await self._to_change(exchange)
        exchange.require(not watch.orphaned, "watch_orphaned")
        watch.paused = False
        watch.due = next_run(watch.schedule, time.time(), self._zone)
        watches.save(exchange.batch, watch)
        _record(exchange, "resume", exchange.words("did_resume"), watch)
        await self._replace_with_card(exchange, watch)

    async def _run_now(self, exchange: Exchange) -> None:
        watch = await self._to_change(exchange)
        exchange.require(not watch.orphaned, "watch_orphaned")
        watch.asked_from = f"tapped:{exchange.incoming.message}"
        outbox.tag(exchange.batch, watch.chat, watch.asked_from, exchange.incoming.message)
        watches.save(exchange.batch, watch)
        exchange.batch.wake(watch.job)
        _record(exchange, "run_watch", exchange.words("did_run_watch"), watch)
        await self._replace_with_card(exchange, watch)

    async def _delete(self, exchange: Exchange) -> None:
        watch = await self._to_change(exchange)
        watches.delete(exchange.batch, watch)
        withdraw(exchange.batch, source_of(watch), exchange.words("watch_was_deleted"))
        _record(exchange, "unwatch", exchange.words("did_unwatch"), watch)
        # Not the card of a last one, whose Delete would come up under the finger that has just tapped.
        others = [each for each in await self._here(exchange) if each.id != watch.id]
        shown = numbered(others, exchange.incoming.language)
        exchange.replace(*shown.blocks, buttons=shown.buttons)

    async def _take(self, exchange: Exchange) -> None:
        watch = await self._tapped(exchange)
        exchange.require(exchange.person.operates, "needs_operator")
        exchange.require(watch.orphaned, "already_gone")
        take_over(exchange, watch, self._zone)
        await self._replace_with_card(exchange, watch)

    async def _here(self, exchange: Exchange) -> list[Watch]:
        return visible(await watches.of_chat(self._store, exchange.chat.key), exchange.person)

    async def _tapped(self, exchange: Exchange) -> Watch:
        watch = await watches.find(self._store, exchange.incoming.text)
        if not watch or watch.chat != exchange.chat.key:
            raise Declined(exchange.words("already_gone"))
        exchange.require(bool(visible([watch], exchange.person)), "needs_operator")
        return watch

    async def _to_change(self, exchange: Exchange) -> Watch:
        watch = await self._tapped(exchange)
        exchange.require(exchange.person.operates or exchange.person.id == watch.creator, "needs_operator")
        watches.expect_unchanged(exchange.batch, watch)
        return watch

    async def _replace_with_card(self, exchange: Exchange, watch: Watch) -> None:
        has_others = len(await self._here(exchange)) > 1
        shown = card(watch, exchange.incoming.language, self._mask, has_others)
        exchange.replace(*shown.blocks, buttons=shown.buttons)


def _record(exchange: Exchange, verb: WatchVerb, done: str, watch: Watch) -> None:
    exchange.audit(verb, watch.name)
    exchange.toast = f"{done}: {watch.name}"
