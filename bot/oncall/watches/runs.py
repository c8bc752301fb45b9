"""The job `watch:<id>`. No model takes part in a run."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot import background, metrics
from bot.agent.tools import Result, ToolError
from bot.assistant import answers
from bot.assistant.phone import on_phone
from bot.chat.access import Access
from bot.chat.feature import Feature
from bot.data.charts.drawing import draw
from bot.display.blocks import Attachment, Block, Table, Text, clip
from bot.display.texts import say
from bot.oncall.incidents.investigations import Investigations
from bot.oncall.watches.checks import Checks, Reading
from bot.oncall.watches.listing import alert_buttons, clock, listing, origin_of
from bot.oncall.watches.news import update
from bot.oncall.watches.rules import Condition, next_run
from bot.sandbox.launcher import Launcher
from bot.store import outbox, watches
from bot.store.connection import DAY, Batch, Store
from bot.store.outbox import Post
from bot.store.watches import Memory, Place, Watch
from bot.store.work import Lease

log = logging.getLogger(__name__)

MIN_CHART_VALUES, MAX_CHART_PLACES, MAX_FACT_CHARS = 5, 8, 6000
_FIRED = {"breach", "worse", "changed", "new_lines"}
_TROUBLE = {"breach", "worse", "lasting", "blind"}
News = dict[str, dict[str, Reading]]  # by kind, then by place


@dataclass
class WatchRuns(Feature):
    checks: Checks
    access: Access
    investigations: Investigations
    launcher: Launcher
    timezone: ZoneInfo

    def __post_init__(self) -> None:
        self.jobs = {"watch": self._run}

    async def _run(self, lease: Lease) -> None:
        watch, batch = await watches.find(lease.store, lease.subject), Batch()
        if not watch or (watch.paused and not watch.asked_from):
            return
        if watch.due > time.time() and not watch.asked_from:
            batch.wake_at(watch.job, watch.due)
            await lease.write(batch, release=True)
            return
        memory, tag = await watches.memory_of(lease.store, watch), f"{watch.job}:{time.time()}"
        if news := await self._look(watch, memory):
            await self._tell(batch, watch, memory, news, tag)
        if watch.due <= time.time():
            watch.due = next_run(watch.schedule, time.time(), self.timezone, watch.due)
        if asked_from := watch.asked_from:
            watch.asked_from = ""
            here = [watch if each.id == watch.id else each for each in await watches.of_chat(lease.store, watch.chat)]
            outbox.send(batch, watch.chat, listing(here, watch.language, self.timezone, asked_from))
        metrics.count("watch_runs", result="error" if watch.failing else "ok")
        watches.remember(batch, watch, memory)
        watches.save(batch, watch)
        await lease.write(batch, release=True)
        troubled = [name for kind in ("breach", "worse", "lasting") for name in news.get(kind, ())]
        places = {name: memory.places[name] for name in troubled[:MAX_CHART_PLACES]}
        if any(len(place.values) >= MIN_CHART_VALUES for place in places.values()):
            background.spawn(self._chart(lease.store, watch, places, tag))  # the alert does not wait for it

    async def _look(self, watch: Watch, memory: Memory) -> News:
        """Runs the check, and updates the watch and its memory."""
        condition, known = Condition.parse(watch.when), memory.places
        try:
            context = await self.access.context(watch.chat, watch.creator, watch.language)
            readings = await self.checks.read(watch.check, condition, context, known)
        except ToolError as error:
            readings = {"": Reading(blind=str(error))}
        except Exception as error:  # or it would be tried again and again, and stay green
            log.exception("%s failed", watch.job)
            readings = {"": Reading(blind=f"the bot failed with {type(error).__name__}. Its log has more.")}
        news: News = defaultdict(dict)
        for name in [] if "" in readings else known.keys() - readings:
            lately = not known[name].blind or any(time.time() < at + DAY for at, _ in known[name].values)
            if name and lately and watch.check.name == "query_metrics":  # a series that ends may be a host that is down
                readings[name] = Reading(blind=say(watch.language, "watch_series_gone"))
            elif known.pop(name).blind and not name:
                news["working"][""] = Reading()
        for name, reading in sorted(readings.items()):
            place = known.setdefault(name, Place())
            kinds = update(place, reading, condition, time.time(), watch.snoozed_until)
            if watch.asked_from and not kinds:
                kinds = ["blind" if place.blind else "lasting" if place.breached else "quiet"]
            for kind in kinds:
                news[kind][name] = reading
        watch.breached = any(place.breached for place in known.values())
        watch.failing = any(place.blind for place in known.values())
        return news

    async def _tell(self, batch: Batch, watch: Watch, memory: Memory, news: News, tag: str) -> None:
        language, condition = watch.language, Condition.parse(watch.when)
        blocks: list[Block] = []
        files: list[Attachment] = []
        for kind in sorted(news, key=lambda kind: (kind not in _FIRED, kind not in _TROUBLE)):
            since = clock(min(memory.places.get(name, Place()).since for name in news[kind]), self.timezone)
            count = sum(reading.new_lines for reading in news[kind].values())
            words = {"name": watch.name, "when": condition.worded(language), "since": since, "count": count}
            shown, attached = _body(kind, news[kind], watch)
            blocks += [Text(say(language, f"watch_{kind}", **words)), *shown]
            files += attached
        # The check travels with the alert, so that a reply to it gives the model a place to start.
        blocks.append(Text(answers.arguments_of(watch.check), "collapsed"))
        if alarming := (_FIRED | _TROUBLE) & news.keys():
            facts = [clip(each.text if isinstance(each, Text) else str(each), MAX_FACT_CHARS // 3) for each in blocks]
            memory.last_alert = clip(
                "\n".join([facts.pop(), clock(time.time(), self.timezone), *facts]), MAX_FACT_CHARS
            )
        if watch.investigate and _FIRED & news.keys():
            origin = origin_of(watch, tag)
            if not await self.investigations.start(
                batch, watch.chat, watch.creator, language, origin, memory.last_alert
            ):
                blocks += [Text(why, "italic") for why in [self.investigations.why_not(language)] if why]
        buttons = alert_buttons(watch, snooze=bool(alarming & _TROUBLE)) if alarming else []
        outbox.send(batch, watch.chat, Post(blocks=blocks, buttons=buttons, tag=tag if alarming else ""))
        for file in files:
            outbox.send(batch, watch.chat, Post(file=file, language=language))

    async def _chart(self, store: Store, watch: Watch, places: dict[str, Place], under: str) -> None:
        rows: list[list[str | None]] = [
            [datetime.fromtimestamp(at, self.timezone).isoformat(), name or watch.name, value]
            for name, place in places.items()
            for at, value in dict(place.values).items()  # of two runs in one second, the later
        ]
        post = Post(under=under, language=watch.language)
        try:
            table = Table(["time", "place", "value"], rows)
            post.file = (await draw(self.launcher, table, "line", title=watch.name, language=watch.language)).picture
        except (ToolError, OSError) as error:
            log.warning("%s has no chart: %s", watch.job, error)
            post.blocks = [Text(say(watch.language, "watch_no_chart"), "italic")]
        outbox.send(batch := Batch(), watch.chat, post)
        await store.commit(batch)


def _body(kind: str, readings: dict[str, Reading], watch: Watch) -> tuple[list[Block], list[Attachment]]:
    """Places with the same thing to show share it."""
    alike: dict[str, tuple[list[str], Result]] = {}
    for name, reading in readings.items():
        result = reading.result or Result("")
        result = Result(f"Error: {reading.blind}", host=result.host) if kind == "blind" else result
        alike.setdefault(result.text, ([], result))[0].append(name or result.host)
    blocks: list[Block] = []
    files: list[Attachment] = []
    for text, (names, result) in alike.items():
        where = ", ".join(name for name in names if name != "{}")  # a series with no labels
        if result.table is None and result.stdout is None:  # a number, or words
            blocks += [Text(line) for line in [" · ".join(filter(None, [text, where])), result.notice] if line]
        else:
            shown, attached = on_phone(result, watch.language, watch.name)
            blocks += shown if result.table else [Text(where, "italic"), *shown]
            files += attached
    return blocks, files
