"""The job `watch:<id>`. No model takes part in a run."""

import time
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot import metrics
from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, Result, ToolError
from bot.assistant import answers
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import Block, Text
from bot.display.texts import say
from bot.service.access import Access
from bot.service.feature import Feature
from bot.service.watches.rules import Condition, digest, has_changed, next_run, require_sound, the_number
from bot.store import outbox, watches
from bot.store.connection import Batch
from bot.store.outbox import Post
from bot.store.watches import Watch
from bot.store.work import Lease


@dataclass
class WatchRuns(Feature):
    readers: Toolbox
    access: Access
    timezone: ZoneInfo

    def __post_init__(self) -> None:
        self.jobs = {"watch": self._run}

    async def _run(self, lease: Lease) -> None:
        watch = await watches.find(lease.store, lease.subject)
        if not watch or watch.paused:
            return
        batch = Batch()
        if watch.due <= time.time():
            if blocks := await self._news(watch):
                outbox.send(batch, watch.chat, Post(blocks=blocks))
            watch.due = next_run(watch.schedule, time.time(), self.timezone, watch.due)
            metrics.count("watch_runs", result="error" if watch.failing else "ok")
        watches.save(batch, watch)
        await lease.write(batch, release=True)

    async def _news(self, watch: Watch) -> list[Block]:
        """Runs the check and updates the watch. Only a change is news, unless the watch is a report."""
        condition, was = Condition.parse(watch.when), watch.model_copy()

        def heading(key: str) -> Text:
            return Text(say(watch.language, key, name=watch.name, when=condition.worded(watch.language)))

        try:
            context = await self.access.context(watch.chat, watch.creator, watch.language)
            result = await run_check(self.readers, watch.check, context)
            watch.breached, watch.digest, watch.failing = condition.breached(result), digest(result), False
        except ToolError as error:
            watch.failing = True
            return [] if was.failing else [heading("watch_failing"), Text(f"Error: {error}")]

        if watch.breached != was.breached:
            key = "watch_breach" if watch.breached else "watch_recovered"
        elif condition.kind == "always" or (condition.kind == "changed" and has_changed(was.digest, result)):
            key = f"watch_{condition.kind}"
        elif was.failing:
            key = "watch_working"
        else:
            return []
        shown = answers.data(result, watch.language)
        if condition.numeric:
            shown = [Text(" · ".join(filter(None, [the_number(result), result.host])))]
        # The check travels with the alert, so that a reply to it gives the model a place to start.
        return [heading(key), *shown, Text(answers.arguments_of(watch.check), "collapsed")]


async def run_check(readers: Toolbox, check: Call, context: Context) -> Result:
    try:
        result = await readers.run(check, context)
    except NeedsApproval:
        raise ToolError("a watch never runs an action. Use a read-only command.") from None
    require_sound(result)
    return result
