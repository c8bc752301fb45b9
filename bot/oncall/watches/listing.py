"""/watches, and the buttons of the list and of an alert."""

import time
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import Person
from bot.assistant.answers import arguments_of
from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.oncall.incidents.investigations import Investigations
from bot.oncall.watches.rules import Condition, next_run
from bot.store import outbox, watches
from bot.store.chats import Cause
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from bot.store.watches import Watch

SNOOZE_HOURS = 4, 24


class WatchList(Feature):
    def __init__(self, store: Store, investigations: Investigations, timezone: ZoneInfo) -> None:
        self._store, self._investigations, self._timezone = store, investigations, timezone
        self.commands = {"watches": self._show}
        self.taps = dict.fromkeys(["pause", "resume", "unwatch", "run_watch"], self._change)
        self.taps |= {"snooze": self._snooze, "look_into": self._investigate}

    async def forget(self, exchange: Exchange, person: Person) -> None:
        for watch in await watches.every(self._store):
            if watch.creator == person.id:
                watches.delete(exchange.batch, watch)

    async def move(self, batch: Batch, old: str, new: str) -> None:
        for watch in await watches.of_chat(self._store, old):
            watches.save(batch, watch.model_copy(update={"chat": new}))

    async def _show(self, exchange: Exchange) -> None:
        post = listing(
            await watches.of_chat(self._store, exchange.chat.key), exchange.incoming.language, self._timezone
        )
        exchange.show(*post.blocks, buttons=post.buttons)

    async def _change(self, exchange: Exchange) -> None:
        verb, watch = exchange.incoming.verb, await self._tapped(exchange)
        here = [watch if each.id == watch.id else each for each in await watches.of_chat(self._store, watch.chat)]
        if verb == "unwatch":
            watches.delete(exchange.batch, watch)
            here = [each for each in here if each is not watch]
        elif verb == "run_watch":
            watch.asked_from = _tag_tapped(exchange)
            watches.save(exchange.batch, watch)
            exchange.batch.wake(watch.job)
        else:
            watch.paused, watch.snoozed_until = verb == "pause", 0
            watch.due = next_run(watch.schedule, time.time(), self._timezone)
            watches.save(exchange.batch, watch)
        exchange.audit(verb, watch.name)
        exchange.toast = f"{exchange.words(f'did_{verb}')}: {watch.name}"
        post = listing(here, exchange.incoming.language, self._timezone)
        exchange.replace(*post.blocks, buttons=post.buttons)

    async def _snooze(self, exchange: Exchange) -> None:
        watch, hours = await self._tapped(exchange), exchange.incoming.text.partition(":")[2]
        exchange.require(hours in map(str, SNOOZE_HOURS), "already_gone")
        watch.snoozed_until = time.time() + int(hours) * 3600
        watches.save(exchange.batch, watch)
        exchange.audit("snooze", watch.name)
        until = exchange.words("watch_snoozed", until=clock(watch.snoozed_until, self._timezone))
        exchange.show(Text(f"{until}: {watch.name}"))

    async def _investigate(self, exchange: Exchange) -> None:
        """With the rights of whoever taps, like any question."""
        watch, person, tag = await self._tapped(exchange), exchange.person.id, _tag_tapped(exchange)
        exchange.require(not await self._investigations.is_under_way(watch.chat, tag), "investigation_waiting")
        facts, language = (await watches.memory_of(self._store, watch)).last_alert, exchange.incoming.language
        origin = origin_of(watch, tag)
        await self._investigations.start(exchange.batch, watch.chat, person, language, origin, facts, asked=True)
        exchange.toast = exchange.words("investigating")

    async def _tapped(self, exchange: Exchange) -> Watch:
        watch = await watches.find(self._store, exchange.incoming.text.partition(":")[0])
        if not watch or watch.chat != exchange.chat.key:
            raise Refused(exchange.words("already_gone"))
        exchange.require(exchange.person.operates or exchange.person.id == watch.creator, "needs_operator")
        watches.expect_unchanged(exchange.batch, watch)
        return watch


def listing(here: Sequence[Watch], language: str, zone: ZoneInfo, tag: str = "") -> Post:
    entries, buttons = [], []
    for number, watch in enumerate(here, 1):
        marks = "⏳" * bool(watch.asked_from) + "⏸" * watch.paused + "🔴" * watch.breached + "⚠️" * watch.failing
        lines = [
            f"{number}. {marks or '🟢'} {watch.name}",
            f"{watch.schedule} · {Condition.parse(watch.when).worded(language)}",
            clip(arguments_of(watch.check), 120),
        ]
        if watch.snoozed_until > time.time():
            lines.append(say(language, "watch_snoozed", until=clock(watch.snoozed_until, zone)))
        entries.append(Text("\n".join(lines)))
        toggle = "resume" if watch.paused else "pause"
        verbs = {toggle: toggle, "delete": "unwatch", "watch_run": "run_watch"}
        buttons.append([Button(say(language, key, n=number), f"{verb}:{watch.id}") for key, verb in verbs.items()])
    return Post(blocks=entries or [Text(say(language, "no_watches"))], buttons=buttons, tag=tag)


def alert_buttons(watch: Watch, snooze: bool) -> list[list[Button]]:
    rows = [[Button(say(watch.language, "watch_investigate"), f"look_into:{watch.id}")]]
    later = [Button(say(watch.language, "watch_snooze", hours=n), f"snooze:{watch.id}:{n}") for n in SNOOZE_HOURS]
    return [*rows, later] if snooze else rows


def origin_of(watch: Watch, tag: str) -> Cause:
    return Cause(kind="investigation", tag=tag, subject=f"watch {watch.name}")


def clock(at: float, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(at, zone):%m-%d %H:%M}"


def _tag_tapped(exchange: Exchange) -> str:
    outbox.tag(
        exchange.batch, exchange.chat.key, tag := f"tapped:{exchange.incoming.message}", exchange.incoming.message
    )
    return tag
