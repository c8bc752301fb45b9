"""The job `watch:<id>`: run the check, raise what is true, and plan the next run. No model takes part."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot import background, metrics
from bot.agent.tools import ToolError
from bot.assistant.answers import arguments_of
from bot.chat.access import Access
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.display.texts import say
from bot.oncall.watches import posts
from bot.oncall.watches.alerts import WatchAlerts, source_of
from bot.oncall.watches.charts import Charts
from bot.oncall.watches.checks import Checks, Readings, with_approval_of
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.outages import Quieted, quieted
from bot.oncall.watches.places import Judged, judge_places
from bot.oncall.watches.readings import ONLY_PLACE, Reading
from bot.oncall.watches.schedules import next_run
from bot.oncall.watches.screens import card
from bot.store import outbox, watches
from bot.store.alerts import raise_alerts, withdraw
from bot.store.connection import Batch, Store
from bot.store.watches import Memory, PlaceMemory, Watch
from bot.store.work import Lease

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Conclusion:
    batch: Batch  # all that follows from a run: alerts, posts and the new memory
    with_news: dict[str, PlaceMemory]  # the places whose breach has begun or worsened


@dataclass
class WatchRuns(Feature):
    checks: Checks
    access: Access
    charts: Charts
    mask: Callable[[str], str]
    zone: ZoneInfo
    record_seconds: float

    def __post_init__(self) -> None:
        self.jobs = {"watch": self._run, "recheck_watch": self._recheck}

    async def _recheck(self, lease: Lease) -> None:
        """An incident asks for this after an action, to learn whether the action helped."""
        watch = await watches.find(lease.store, lease.subject)
        batch = Batch()
        if watch and not watch.paused:
            watches.ask_recheck(batch, watch)
        await lease.write(batch, release=True)

    async def _run(self, lease: Lease) -> None:
        watch = await watches.find(lease.store, lease.subject)
        if not watch or watch.orphaned or (watch.paused and not watch.asked_from):
            return
        is_recheck = await watches.wants_recheck(lease.store, watch)
        if watch.due > time.time() and not watch.asked_from and not is_recheck:
            batch = Batch()
            batch.wake_at(watch.job, watch.due)
            await lease.write(batch, release=True)
            return

        conclusion = await self._look(lease.store, watch)
        batch = conclusion.batch
        if watch.due <= time.time():
            watch.due = next_run(watch.schedule, time.time(), self.zone, watch.due)
        if is_recheck:
            watches.end_recheck(batch, watch)
        if watch.asked_from:
            await self._refresh_card(lease, batch, watch)
        metrics.count("watch_runs", result="error" if watch.failing else "ok")
        watches.save(batch, watch)
        await lease.write(batch, release=True)
        if conclusion.with_news:  # an alert does not wait for its chart
            background.spawn(self.charts.send(lease.store, watch, conclusion.with_news))

    async def _look(self, store: Store, watch: Watch) -> _Conclusion:
        try:
            memory = await watches.memory_of(store, watch)
            context = await self.access.context(watch.chat, watch.creator, watch.language)
            context = with_approval_of(watch.check, context)
            condition = Condition.parse(watch.when)
            heard = Quieted(await self.checks.read(watch.check, condition, context, memory))
            if condition.kind != "always" and not watch.asked_from:  # a report that is awaited says what it lacks
                heard = await quieted(store, heard.readings, memory, self.record_seconds)
            conclusion = await asyncio.to_thread(self._conclude, watch, memory, heard.readings)
            if heard.look_again:
                conclusion.batch.wake_at(watch.recheck_job, heard.look_again)
            return conclusion
        except ToolError as error:
            why = str(error)
        except Exception as error:  # or it would be tried again and again, and stay green
            log.exception("%s failed", watch.job)
            why = say(watch.language, "watch_bot_failed", error=type(error).__name__)
        untouched = await watches.memory_of(store, watch)
        return self._conclude(watch, untouched, {ONLY_PLACE: Reading(blind=why)})

    def _conclude(self, watch: Watch, memory: Memory, readings: Readings) -> _Conclusion:
        batch = Batch()
        if all(reading.unfollowable for reading in readings.values()):
            _stop_unfollowable(batch, watch, next(iter(readings.values())))
            return _Conclusion(batch, {})
        judged = judge_places(watch, memory, readings, time.time())
        watches.remember(batch, watch, memory)
        alerts = WatchAlerts(watch, Condition.parse(watch.when), self.mask(arguments_of(watch.check)))
        with_news = {}
        if not watch.paused:  # a paused watch that is run once would never say that its alert is over
            _raise_lasting(batch, alerts, judged)
            with_news = {name: memory.places[name] for name, verdict in judged.verdicts.items() if verdict.is_news}
        had_events = _send_events(batch, alerts, judged)
        if watch.asked_from and not had_events:
            posts.post_standing(batch, alerts, judged.verdicts)
        return _Conclusion(batch, with_news)

    async def _refresh_card(self, lease: Lease, batch: Batch, watch: Watch) -> None:
        """The card on which "run now" was tapped."""
        tag = watch.asked_from
        watch.asked_from = ""
        has_others = len(await watches.of_chat(lease.store, watch.chat)) > 1
        shown = card(watch, watch.language, self.mask, has_others)
        outbox.send(batch, watch.chat, shown.model_copy(update={"tag": tag}))


def _raise_lasting(batch: Batch, alerts: WatchAlerts, judged: Judged) -> None:
    raised = [alerts.withdrawn(name) for name in judged.dropped]
    for name, verdict in judged.verdicts.items():
        alert = alerts.lasting(name, verdict)
        if alert:
            raised.append(alert)
    raise_alerts(batch, source_of(alerts.watch), raised)


def _send_events(batch: Batch, alerts: WatchAlerts, judged: Judged) -> bool:
    """New lines, changes and reports. Returns whether there were any."""
    watch = alerts.watch
    events = {name: verdict for name, verdict in judged.verdicts.items() if verdict.has_event}
    if not events:
        return False
    if alerts.condition.kind != "always":
        raise_alerts(batch, source_of(watch), [alerts.one_off(name, verdict) for name, verdict in events.items()])
    elif watch.investigate:
        raise_alerts(batch, source_of(watch), [alerts.report(list(events.values()))])
    else:
        posts.post_report(batch, watch, alerts.check, list(events.values()))
    return True


def _stop_unfollowable(batch: Batch, watch: Watch, reading: Reading) -> None:
    """No later run could do better, so it is said once."""
    watch.paused = True
    watch.failing = True
    withdraw(batch, source_of(watch))
    posts.post(batch, watch, [Text(say(watch.language, "watch_unfollowable", name=watch.name, why=reading.blind))])
