"""Runs the bot: it opens what `wiring/` builds, signs in, and keeps its chores going until a signal stops it."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import Coroutine
from functools import partial
from typing import Any

from bot import background
from bot.chat.intake import Intake
from bot.chat.router import Router
from bot.chat.sentinel import Sentinel
from bot.chat.team import PAIRING_MINUTES, Team
from bot.hosts.relay import serve_others
from bot.masking import Secrets
from bot.service_status import tell_systemd
from bot.settings import Settings
from bot.store.format import open_data
from bot.store.knowledge import Shelf
from bot.store.outbox import resend_held
from bot.store.work import Work, exclusively
from bot.telegram.client import new_bot, publish_menu, sign_in
from bot.telegram.messenger import TelegramMessenger
from bot.telegram.receive import poll
from bot.telegram.send import deliver
from bot.tools.added import Functions
from bot.wiring.features import ChatParts, chat_features, chat_toolsets, record_hosts
from bot.wiring.machine import open_assistant, open_machine, open_store

log = logging.getLogger(__name__)

STOP_SECONDS = 9

Chore = Coroutine[Any, Any, None]  # it runs for as long as the bot does


async def serve(settings: Settings, secrets: Secrets, added: Functions) -> None:
    """Runs the bot until a signal tells it to stop."""
    running = asyncio.create_task(run_bot(settings, secrets, added))

    def stop() -> None:
        if not running.cancelling():
            running.cancel()
            signal.alarm(STOP_SECONDS)  # ends the process, whatever is stuck; the next start resumes its turns

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
    with contextlib.suppress(asyncio.CancelledError):
        await running


async def run_bot(settings: Settings, secrets: Secrets, added: Functions) -> None:
    """Until it is cancelled, or cannot go on."""
    async with contextlib.AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings, secrets))
        shelf = Shelf(store)
        machine = await stack.enter_async_context(open_machine(settings, secrets, store, shelf))
        bot = new_bot(settings)
        stack.push_async_callback(bot.request.shutdown)
        messenger = TelegramMessenger(bot, settings, secrets)
        parts = ChatParts(settings, secrets, store, shelf, machine, messenger)
        assistant = await stack.enter_async_context(open_assistant(settings, secrets, chat_toolsets(parts), added))
        features = chat_features(parts, assistant)
        team = Team(store, parts.people, messenger, features, list(machine.databases.sources))
        router = Router([*features, team], assistant.toolbox, assistant.is_demo)
        intake = Intake(store, parts.people, team, router)

        sentinel = Sentinel(store, parts.people, messenger, is_private=not settings.redis_url)
        stack.callback(background.spawn(sentinel.run()).cancel)  # first, since all that follows waits for Redis
        await open_data(store)
        await sign_in(bot)
        await parts.people.adopt_listed_owner()
        _announce(settings, bot.username, await team.pairing_link())
        background.spawn(publish_menu(bot, router.menu))

        jobs = {kind: job for feature in features for kind, job in feature.jobs.items()}
        jobs["send"] = partial(deliver, team, bot)
        jobs["resend"] = resend_held
        chores = [Work(store, jobs).run(), parts.uploads.sweep_forever(), *_optional_servers(parts)]
        if settings.record_seconds:
            chores.append(record_hosts(parts))
        if settings.telegram_webhook_url:
            from bot.telegram.webhook import serve_webhook

            chores.append(serve_webhook(settings, intake, bot))
        else:
            chores.append(exclusively(store, "poller", partial(poll, settings, intake, bot)))
        chores.append(parts.attendance.run())
        try:
            await _until_one_fails(chores)
        except asyncio.CancelledError:
            await parts.attendance.sign_off()
            raise


def _optional_servers(parts: ChatParts) -> list[Chore]:
    settings = parts.settings
    servers: list[Chore] = []
    if settings.command_host == settings.host_name:
        servers.append(serve_others(parts.store, parts.machine.local, parts.readers.run, parts.uploads.folder))
    if settings.alert_listen:
        from bot.web.alerts import serve_alerts

        servers.append(serve_alerts(parts.store, settings.alert_listen, parts.secrets.mask))
    if settings.health_listen:
        from bot.web.health import serve_health

        servers.append(serve_health(parts.store, settings.health_listen))
    if settings.heartbeat_url:
        from bot.oncall.liveness.outside import report_forever

        servers.append(report_forever(settings.heartbeat_url, settings.heartbeat_seconds, parts.store, parts.messenger))
    return servers


def _announce(settings: Settings, username: str, pairing_link: str | None) -> None:
    status = f"Running as @{username} on {settings.host_name}, with {settings.llm_model}"
    log.info("%s", status)
    tell_systemd(status)
    if not settings.llm_api_key:
        log.warning("LLM_API_KEY is not set, so only /sql and /run will work. `pocketops setup` adds it.")
    if pairing_link:
        invitation = f"Open this link within {PAIRING_MINUTES} minutes to become the owner (a restart makes a new one)"
        print(f"{invitation}:\n{pairing_link}", flush=True)


async def _until_one_fails(chores: list[Chore]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for chore in chores:
                group.create_task(chore)
    except ExceptionGroup as errors:  # not `except*`, which on Python 3.11.2 would wrap it again
        raise errors.exceptions[0] from None
