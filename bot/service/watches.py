"""The tool that creates a watch, and the job `watch:<id>` that runs it. No model takes part in a run."""

import time
from datetime import datetime

from bot import metrics
from bot.agent.messages import Call
from bot.agent.tools import Context, NeedsApproval, Result, Tool, ToolError
from bot.assistant import answers
from bot.assistant.assistant import direct_call
from bot.display.blocks import Block, Text, clip
from bot.display.texts import say
from bot.service.services import Services
from bot.service.watch_rules import Condition, digest, next_run, require_sound, shortest_gap, the_number
from bot.store import outbox, watches
from bot.store.connection import Batch
from bot.store.outbox import Post
from bot.store.watches import Watch
from bot.store.work import Lease

MAX_PER_CHAT, MAX_NAME_CHARS, MAX_CHECK_CHARS = 20, 80, 8000


def watch_tool(services: Services) -> Tool:
    settings = services.assistant.settings

    async def create_watch(
        name: str,
        schedule: str,
        when: str,
        context: Context,
        sql: str | None = None,
        command: str | None = None,
        database: str | None = None,
    ) -> str:
        """Save a recurring check (sql or command) that alerts this chat; the person approves it first.
        schedule: cron in local time, or `every 90s`, `every 5m`, `every 2h`.
        when: `above N` or `below N` (the result must be one number), `not_empty`, `changed`, `always` (a report)."""
        name = " ".join(name.split())
        if bool(sql) == bool(command):
            raise ToolError("give either sql or command.")
        if not 0 < len(name) <= MAX_NAME_CHARS or len(sql or command or "") > MAX_CHECK_CHARS:
            raise ToolError(
                f"the name needs 1 to {MAX_NAME_CHARS} characters, and the check {MAX_CHECK_CHARS} at most."
            )
        if shortest_gap(schedule, time.time(), settings.timezone) < settings.watch_min_seconds:
            raise ToolError(f"runs must be at least {settings.watch_min_seconds:g} s apart. Use a longer interval.")
        if len(await watches.of_chat(services.store, context.chat)) >= MAX_PER_CHAT:
            raise ToolError(f"this chat has {MAX_PER_CHAT} watches, the limit. The person can delete one in /watches.")
        check = (
            direct_call("query_db", sql=sql, database=database) if sql else direct_call("run_command", command=command)
        )
        condition = Condition.parse(when)
        result = await _check(services, check, Context(context.person, context.chat, uploads=context.uploads))
        condition.breached(result)  # refuses a result that it cannot judge
        value = the_number(result) if condition.numeric else clip(result.text, 600)
        watch = Watch(
            id=context.approval,
            chat=context.chat,
            creator=context.person.id,
            language=context.language,
            name=name,
            schedule=schedule.strip(),
            when=when.strip(),
            check=check,
            due=next_run(schedule, time.time(), settings.timezone),
            digest=digest(result),
        )
        first = f"{datetime.fromtimestamp(watch.due, settings.timezone):%Y-%m-%d %H:%M} {settings.timezone}"
        if not context.approval:
            value += f" ({result.host})" if result.host and not value.endswith(f"{result.host})") else ""
            fields = {"check": answers.arguments_of(check), "first": first, "value": value}
            fields["when"] = condition.worded(context.language)
            raise NeedsApproval(say(context.language, "watch_preview", name=name, schedule=schedule, **fields))
        batch = Batch()
        watches.save(batch, watch)
        await services.store.commit(batch)
        return f"Saved. First run: {first}. Now: {value}"

    return Tool(create_watch, for_analysts=True)


async def run_watch(services: Services, lease: Lease) -> None:
    watch = await watches.find(services.store, lease.subject)
    if not watch or watch.paused:
        return
    batch = Batch()
    if watch.due <= time.time():
        if blocks := await _news(services, watch):
            outbox.send(batch, watch.chat, Post(blocks=blocks))
        watch.due = next_run(watch.schedule, time.time(), services.assistant.settings.timezone, watch.due)
        metrics.count("watch_runs", result="error" if watch.failing else "ok")
    watches.save(batch, watch)
    await lease.write(batch, release=True)


async def _news(services: Services, watch: Watch) -> list[Block]:
    """Runs the check and updates the watch. Only a change is news, unless the watch is a report."""
    condition, was_failing, was_breached, was = Condition.parse(watch.when), watch.failing, watch.breached, watch.digest

    def heading(key: str) -> Text:
        return Text(say(watch.language, key, name=watch.name, when=condition.worded(watch.language)))

    try:
        if not (context := await services.context(watch.chat, watch.creator, watch.language)):
            raise ToolError("its creator may no longer use the bot.")
        result = await _check(services, watch.check, context)
        watch.breached, watch.digest, watch.failing = condition.breached(result), digest(result), False
    except ToolError as error:
        watch.failing = True
        return [] if was_failing else [heading("watch_failing"), Text(f"Error: {error}")]

    if watch.breached != was_breached:
        key = "watch_breach" if watch.breached else "watch_recovered"
    elif condition.kind == "always" or (condition.kind == "changed" and watch.digest != was):
        key = f"watch_{condition.kind}"
    elif was_failing:
        key = "watch_working"
    else:
        return []
    shown = answers.data(result, watch.language)
    if condition.numeric:
        shown = [Text(" · ".join(filter(None, [the_number(result), result.host])))]
    # The check travels with the alert, so that a reply to it gives the model a place to start.
    return [heading(key), *shown, Text(answers.arguments_of(watch.check), "collapsed")]


async def _check(services: Services, check: Call, context: Context) -> Result:
    try:
        result = await services.assistant.toolbox.run(check, context)
    except NeedsApproval:
        raise ToolError("a watch never runs an action. Use a read-only command.") from None
    require_sound(result)
    return result
