"""The only place that wires objects together."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bot import background
from bot.agent.tools import Tool
from bot.assistant.assistant import Assistant
from bot.assistant.toolbox import Toolbox
from bot.masking import Secrets
from bot.provider.provider import Provider
from bot.sandbox.launcher import Launcher
from bot.service import hosts, team
from bot.service.services import Services
from bot.service.turns import take_turn
from bot.service.uploads import Uploads
from bot.service.watches import run_watch, watch_tool
from bot.settings import Settings, SetupError
from bot.store.connection import Store
from bot.store.people import People
from bot.store.private_server import private_redis
from bot.store.work import Work, exclusively
from bot.telegram.client import new_bot, publish_menu, sign_in
from bot.telegram.messenger import TelegramMessenger
from bot.telegram.receive import poll
from bot.telegram.send import deliver
from bot.tools.charts.tool import chart_tool
from bot.tools.shell.toolset import Commands
from bot.tools.sql.databases import Databases
from bot.tools.sql.exports import export_tool

log = logging.getLogger(__name__)

STOP_SECONDS = 9


@contextlib.asynccontextmanager
async def assistant(settings: Settings, secrets: Secrets, extra_tools: Sequence[Tool]) -> AsyncIterator[Assistant]:
    async with machine(settings, secrets) as (databases, commands):
        for warning in [*await databases.start(), *commands.notices()]:
            log.warning("%s", warning)
        toolbox = Toolbox(settings, secrets)
        toolbox.add([*databases.tools, commands.tool, export_tool(databases), chart_tool(databases), *extra_tools])
        async with contextlib.aclosing(Provider(settings, secrets)) as provider:
            yield Assistant(settings, secrets, provider, toolbox, databases)


@contextlib.asynccontextmanager
async def machine(settings: Settings, secrets: Secrets) -> AsyncIterator[tuple[Databases, Commands]]:
    try:
        settings.pocketops_home.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the data folder: {error}. Set POCKETOPS_HOME to another place.") from None
    async with Launcher() as launcher:
        databases = Databases(settings, launcher)
        secrets.add(databases.secrets)
        try:
            yield databases, Commands(settings, launcher, [Path(".env"), settings.pocketops_home, *databases.files])
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(databases.close(), 1)


@contextlib.asynccontextmanager
async def store(settings: Settings, secrets: Secrets) -> AsyncIterator[Store]:
    server = (
        contextlib.nullcontext(settings.redis_url) if settings.redis_url else private_redis(settings.pocketops_home)
    )
    bot_id = settings.telegram_bot_token.partition(":")[0]  # it outlives a change of token
    async with server as url, contextlib.aclosing(Store(url, bot_id)) as opened:
        secrets.add_password_of(url)
        yield opened


async def serve(settings: Settings, secrets: Secrets, extra_tools: Sequence[Tool]) -> None:
    """Runs the bot until a signal tells it to stop."""
    running = asyncio.create_task(run_bot(settings, secrets, extra_tools))

    def stop() -> None:
        if not running.cancelling():
            running.cancel()
            signal.alarm(STOP_SECONDS)  # ends the process, whatever is stuck; the next start resumes its turns

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop)
    with contextlib.suppress(asyncio.CancelledError):
        await running


async def run_bot(settings: Settings, secrets: Secrets, extra_tools: Sequence[Tool]) -> None:
    """Until it is cancelled, or cannot go on."""
    async with contextlib.AsyncExitStack() as stack:
        helper = await stack.enter_async_context(assistant(settings, secrets, extra_tools))
        redis = await stack.enter_async_context(store(settings, secrets))
        bot = new_bot(settings)
        stack.push_async_callback(bot.request.shutdown)
        await redis.open()
        await sign_in(bot)

        people = People(redis, settings.telegram_allowed_users)
        await people.adopt_listed_owner()
        uploads = Uploads(redis, helper.databases.launcher, settings.pocketops_home)
        services = Services(helper, redis, people, uploads, TelegramMessenger(bot))
        helper.toolbox.add([watch_tool(services)])
        jobs = {
            "turn": partial(take_turn, services),
            "send": partial(deliver, services, bot),
            "watch": partial(run_watch, services),
        }
        duties = [Work(redis, jobs).run(), uploads.sweep_forever()]

        if settings.command_host == settings.host_name:
            duties.append(hosts.serve_others(services))
        elif settings.command_host:
            helper.toolbox.hand_over = partial(hosts.hand_over, services)
        if settings.telegram_webhook_url or settings.health_listen:
            from bot.telegram import web  # slow to import, and most bots open no port
        if settings.health_listen:
            duties.append(web.serve_health(redis, settings.health_listen))
        if settings.telegram_webhook_url:
            duties.append(web.serve_webhook(services, bot))
        else:
            duties.append(exclusively(redis, "poller", partial(poll, services, bot)))

        await _announce(services, bot.username)
        background.spawn(publish_menu(bot))
        await _until_one_fails(duties)


async def _announce(services: Services, username: str) -> None:
    settings = services.assistant.settings
    log.info("Running as @%s on %s, with %s", username, settings.host_name, settings.llm_model)
    if not settings.llm_api_key:
        log.warning("LLM_API_KEY is not set, so only /sql and /run will work. `pocketops setup` adds it.")
    if link := await team.pairing_link(services):
        minutes = team.PAIRING_MINUTES
        print(
            f"Open this link within {minutes} minutes to become the owner (a restart makes a new one):\n{link}",
            flush=True,
        )


async def _until_one_fails(duties: list[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for duty in duties:
                group.create_task(duty)
    except ExceptionGroup as errors:  # not `except*`, which on Python 3.11.2 would wrap it again
        raise errors.exceptions[0] from None
