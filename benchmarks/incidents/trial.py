"""Puts one case to the whole bot: as a message in Telegram, or as an alert at its webhook."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from benchmarks.incidents.case import Case
from benchmarks.incidents.meter import Meter, metered
from benchmarks.incidents.world import HOSTS
from bot.store import approvals
from bot.store.chats import Chat
from bot.store.connection import Store
from bot.store.recordings import Recordings
from tests.alerting import Sender
from tests.stage import OWNER
from tests.stand_ins.telegram import TOKEN, buttons

RECORD_SECONDS = 4  # the first sample comes after about one period
FAULT_SECONDS = 10  # from a change to its alert
START_SECONDS = 90
PATIENCE = {"LLM_TIMEOUT": 900, "TURN_TIMEOUT": 3600}  # a slow model is not a wrong one
UNSET = dict.fromkeys(["LLM_API_KEY", "LLM_BASE_URL", "TIMEZONE"])  # the stage's own


@dataclass(frozen=True)
class Trial:
    case: Case
    meter: Meter
    seconds: float
    shown: list[str]  # in Telegram


async def put(world, stage, model, unstaged):
    """Each case meets a new bot with an empty Redis, so that none learns from an earlier one."""
    async with contextlib.AsyncExitStack() as exits:
        await exits.enter_async_context(world.staged(unstaged))
        await stage.redis.flushall()
        stage.telegram.chats.clear()
        settings = UNSET | PATIENCE | model | world.settings_for(unstaged)
        exits.push_async_callback(stage.stop)
        await stage.start(**settings, ALERT_LISTEN=world.values["alerts"], RECORD_SECONDS=RECORD_SECONDS)
        store = Store(stage.values["REDIS_URL"], TOKEN.partition(":")[0])
        exits.push_async_callback(store.aclose)
        await _until_surveyed(store)

        case = await exits.enter_async_context(world.changed(unstaged))
        changed = time.time()
        if case.change:
            await asyncio.sleep(FAULT_SECONDS)
        meter = exits.enter_context(metered())
        began = time.monotonic()
        if case.alert:
            await _send_alert(stage, case, changed)
        else:
            stage.telegram.write(OWNER, case.ask, language="en" if case.ask.isascii() else "zh-hans")
        await _until_answered(stage, store, case, meter)
        return Trial(case, meter, time.monotonic() - began, stage.telegram.texts(OWNER))


async def _until_surveyed(store):
    async with asyncio.timeout(START_SECONDS):
        for host in ("bot", *HOSTS):
            while not (await Recordings(store).state(host)).surveyed_at:
                await asyncio.sleep(0.05)


async def _send_alert(stage, case, changed):
    """As Alertmanager writes it."""
    alert = case.alert
    began = changed + 60 * (alert.began or 0)
    firing = {
        "status": "firing",
        "annotations": {"summary": case.ask},
        "startsAt": datetime.fromtimestamp(began, UTC).isoformat(),
    }
    labels = {"alertname": alert.name, "severity": "critical"}
    sender = await Sender.new(stage, language=alert.language)
    await sender.send(*(firing | {"labels": labels | {"instance": f"{host}:9100"}} for host in alert.on))


async def _until_answered(stage, store, case, meter):
    """No approval is given. An investigation that proposes an action with its findings has answered."""
    async with asyncio.timeout(START_SECONDS):
        while not meter.messages:
            await asyncio.sleep(0.02)
    lane = f"{OWNER}#investigations" if case.alert else str(OWNER)
    while not stage.task.done():
        await asyncio.sleep(0.05)
        # Read on both sides of the approvals, since a turn and its approval hand over to each other.
        was_busy = await _is_busy(store, lane)
        waiting = await approvals.every(store)
        if was_busy or await _is_busy(store, lane):
            continue
        if not waiting:
            return
        if case.alert and meter.answer and waiting[0].call.name == "run_command":
            return
        _deny_all(stage.telegram)


async def _is_busy(store, lane):
    chat = await Chat.load(store, lane)
    return bool(chat.turn or chat.inbox or chat.unsent)


def _deny_all(telegram):
    for shown in telegram.chats[OWNER]:
        for button in buttons(shown):
            if button.get("callback_data", "").startswith("deny:"):
                telegram.tap(OWNER, shown, button["text"])
                shown["reply_markup"] = {}
