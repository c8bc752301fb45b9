"""/watches"""

import time
from zoneinfo import ZoneInfo

from bot.assistant.answers import arguments_of
from bot.display.blocks import Text, clip
from bot.service.exchange import Exchange, Refused
from bot.service.feature import Feature
from bot.service.watches.rules import Condition, next_run
from bot.store import watches
from bot.store.connection import Batch, Store
from bot.store.outbox import Button


class WatchList(Feature):
    def __init__(self, store: Store, timezone: ZoneInfo) -> None:
        self._store, self._timezone = store, timezone
        self.commands = {"watches": self._show}
        self.taps = dict.fromkeys(["pause", "resume", "unwatch"], self._change)

    async def forget(self, batch: Batch, person: int) -> None:
        for watch in await watches.every(self._store):
            if watch.creator == person:
                watches.delete(batch, watch)

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for watch in await watches.of_chat(self._store, old):
            watches.save(batch, watch.model_copy(update={"chat": new}))

    async def _show(self, exchange: Exchange) -> None:
        here = await watches.of_chat(self._store, exchange.chat.key)
        exchange.require(bool(here), "no_watches")
        entries, buttons = [], []
        for number, watch in enumerate(here, 1):
            mark = "⏸" if watch.paused else "⚠️" if watch.failing else "🔴" if watch.breached else "🟢"
            when = Condition.parse(watch.when).worded(exchange.incoming.language)
            check = clip(arguments_of(watch.check), 120)
            entries.append(Text(f"{number}. {mark} {watch.name}\n{watch.schedule} · {when}\n{check}"))
            toggle = "resume" if watch.paused else "pause"
            buttons.append(
                [
                    Button(exchange.words(toggle, n=number), f"{toggle}:{watch.id}"),
                    Button(exchange.words("delete", n=number), f"unwatch:{watch.id}"),
                ]
            )
        exchange.show(*entries, buttons=buttons)

    async def _change(self, exchange: Exchange) -> None:
        verb, watch = exchange.incoming.verb, await watches.find(self._store, exchange.incoming.text)
        if not watch or watch.chat != exchange.chat.key:
            raise Refused(exchange.words("already_gone"))
        exchange.require(exchange.person.operates or exchange.person.id == watch.creator, "needs_operator")
        if verb == "unwatch":
            watches.delete(exchange.batch, watch)
        else:
            watch.paused = verb == "pause"
            watch.due = next_run(watch.schedule, time.time(), self._timezone)
            watches.save(exchange.batch, watch)
        exchange.audit(verb, watch.name)
        exchange.show(Text(f"{exchange.words(f'did_{verb}')}: {watch.name}"))
