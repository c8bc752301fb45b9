"""The only place that wires objects together."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bot import background
from bot.agent.toolset import Toolset
from bot.assistant.assistant import Assistant
from bot.assistant.toolbox import Toolbox
from bot.chat.access import Access
from bot.chat.approvals.approvals import Approvals
from bot.chat.approvals.runs import ApprovalRuns
from bot.chat.audit import AuditLog
from bot.chat.conversation import Conversation
from bot.chat.feature import Feature
from bot.chat.hosts import HostList
from bot.chat.intake import Intake
from bot.chat.media import MediaReader
from bot.chat.origin import Origins
from bot.chat.questions import Questions
from bot.chat.router import Router
from bot.chat.sentinel import Sentinel
from bot.chat.team import PAIRING_MINUTES, Team
from bot.chat.turns.running import Means
from bot.chat.turns.turns import Turns
from bot.chat.uploads import Uploads
from bot.chat.usage import UsageReport
from bot.data.charts.tool import chart_tool
from bot.data.copies.toolset import Copies
from bot.data.sql.databases import Databases
from bot.data.sql.toolset import DatabaseTools, Sql
from bot.hosts.config import local_config
from bot.hosts.fleet import Fleet
from bot.hosts.host import Home
from bot.hosts.local import LocalHost
from bot.hosts.relay import RelayHost, serve_others
from bot.knowledge.facts.notes import Notes
from bot.knowledge.facts.teaching import Facts, Teach
from bot.knowledge.library import Library
from bot.knowledge.listing import Listing
from bot.knowledge.recall.toolset import Recall
from bot.knowledge.reports.chat import ReportCommands
from bot.knowledge.reports.toolset import Reports
from bot.knowledge.runbooks.folder import KnowledgeFolder, databases_ever_named
from bot.masking import Secrets
from bot.oncall.incidents import recollection
from bot.oncall.incidents.buttons import IncidentButtons
from bot.oncall.incidents.duty import Duty
from bot.oncall.incidents.investigations import Investigations
from bot.oncall.incidents.keeper import Keeper
from bot.oncall.incidents.listing import IncidentList, IncidentTools
from bot.oncall.incidents.origin import Investigation
from bot.oncall.incidents.silences import Silences
from bot.oncall.watches.charts import Charts
from bot.oncall.watches.checks import Checks
from bot.oncall.watches.handover import Handover
from bot.oncall.watches.listing import WatchList
from bot.oncall.watches.runs import WatchRuns
from bot.oncall.watches.toolset import WatchTools
from bot.oncall.webhooks.addresses import Addresses
from bot.outpost.outpost import Outpost
from bot.provider.provider import Provider
from bot.sandbox.launcher import Launcher
from bot.service_status import tell_systemd
from bot.settings import Settings, SetupError
from bot.store.chats import Transcript
from bot.store.connection import DAY, Store
from bot.store.format import open_data
from bot.store.knowledge import Shelf
from bot.store.outbox import resend_held
from bot.store.people import People
from bot.store.private_server import private_redis
from bot.store.work import Work, exclusively
from bot.telegram.client import new_bot, publish_menu, sign_in
from bot.telegram.messenger import TelegramMessenger
from bot.telegram.receive import poll
from bot.telegram.send import deliver
from bot.tools.added import Added, Functions
from bot.tools.probes.toolset import Probes
from bot.tools.shell.toolset import Shell

log = logging.getLogger(__name__)

STOP_SECONDS = 9


@dataclass(frozen=True)
class Machine:
    """What the chat, the terminal and `doctor` all have."""

    launcher: Launcher
    databases: Databases
    local: LocalHost
    home: Home
    fleet: Fleet
    toolsets: Sequence[Toolset]


@contextlib.asynccontextmanager
async def machine(
    settings: Settings, secrets: Secrets, store: Store | None = None, shelf: Shelf | None = None
) -> AsyncIterator[Machine]:
    _make_home(settings)
    async with Launcher() as launcher, contextlib.AsyncExitStack() as stack:
        databases = Databases(settings, launcher, secrets)
        protected = [Path(".env"), settings.pocketops_home, *databases.files, *filter(None, [settings.mcp_config])]
        config = local_config(settings, protected)
        outpost = Outpost(config, launcher)
        local = LocalHost(settings.host_name, outpost)
        home = RelayHost(settings, store) if store and settings.command_host not in ("", local.name) else local
        fleet = Fleet(settings, secrets, home)
        database_names = databases_ever_named(settings.pocketops_home, databases.sources)
        folder = None
        if settings.knowledge_dir:
            folder = KnowledgeFolder(settings.knowledge_dir, database_names, secrets.mask)
        recall = Recall(databases, shelf, folder, settings.timezone)
        toolsets: list[Toolset] = [
            Sql(databases, home, settings, launcher, secrets.mask, recall.about_tables),
            Shell(fleet, outpost),
            fleet,
            Probes(fleet, settings.probe_targets),
            DatabaseTools(databases, home, chart_tool(databases, launcher)),
        ]
        if settings.metrics_url:
            from bot.tools.metrics.toolset import Metrics

            headers = settings.metrics_headers
            toolsets.append(Metrics(settings.metrics_url, settings.tool_timeout, launcher, settings.timezone, headers))
        if settings.powershell:
            from bot.tools.powershell.toolset import PowerShell

            toolsets.append(PowerShell(settings.powershell, settings.powershell_cmdlets, config))
        if settings.mcp_config:
            from bot.tools.mcp.toolset import McpServers

            servers = McpServers(settings.mcp_config, settings.tool_timeout, settings.action_timeout)
            toolsets.insert(0, servers)  # first, so that none of theirs replaces a built-in tool
        toolsets.append(recall)
        for toolset in toolsets:
            secrets.add(toolset.secrets)
            stack.push_async_callback(toolset.stop)
        yield Machine(launcher, databases, local, home, fleet, toolsets)


@contextlib.asynccontextmanager
async def assistant(settings: Settings, secrets: Secrets, toolsets: Sequence[Toolset]) -> AsyncIterator[Assistant]:
    for toolset in toolsets:
        await toolset.start()
    async with contextlib.aclosing(Provider(settings, secrets)) as provider:
        yield Assistant(settings, secrets, provider, Toolbox(settings, secrets, toolsets))


@contextlib.asynccontextmanager
async def terminal_assistant(settings: Settings, secrets: Secrets, added: Functions) -> AsyncIterator[Assistant]:
    async with (
        machine(settings, secrets) as here,
        assistant(settings, secrets, [*here.toolsets, Added(added)]) as ready,
    ):
        yield ready


@contextlib.asynccontextmanager
async def store(settings: Settings, secrets: Secrets) -> AsyncIterator[Store]:
    _make_home(settings)
    server = (
        contextlib.nullcontext(settings.redis_url) if settings.redis_url else private_redis(settings.pocketops_home)
    )
    bot_id = settings.telegram_bot_token.partition(":")[0]  # it outlives a change of token
    async with server as url, contextlib.aclosing(Store(url, bot_id)) as opened:
        secrets.add_password_of(url)
        yield opened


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
        redis = await stack.enter_async_context(store(settings, secrets))
        here = await stack.enter_async_context(machine(settings, secrets, redis, shelf := Shelf(redis)))
        bot = new_bot(settings)
        stack.push_async_callback(bot.request.shutdown)
        messenger, people = TelegramMessenger(bot, settings, secrets), People(redis, settings.telegram_allowed_users)
        uploads = Uploads(redis, here.launcher, settings.pocketops_home)
        access = Access(people, uploads)
        transcripts = partial(Transcript, redis, keep_seconds=settings.history_days * DAY)

        reading = [*here.toolsets, Copies(here.databases, here.home, uploads.add_copy)]
        readers = Toolbox(settings, secrets, reading)  # for what runs with no model
        library = Library(shelf, here.databases, settings.timezone)
        facts = Facts(library, here.fleet, secrets)
        reports, listing = Reports(library, readers), Listing(library)
        checks = Checks(readers, reports, here.home.name, settings.timezone)
        watch_tools = WatchTools(settings, redis, checks, here.databases, here.fleet, secrets.mask)
        toolsets = [*reading, facts, reports, watch_tools, IncidentTools(redis, settings.timezone), Added(added)]
        helper = await stack.enter_async_context(assistant(settings, secrets, toolsets))
        origins: Origins = {
            "message": Questions(messenger, partial(recollection.untold, redis)),
            "investigation": Investigation(redis, secrets, settings.timezone, here.fleet.name_of),
        }
        approvals = Approvals(redis, people, origins, here.home.name)
        conversation = Conversation(settings, secrets, redis, transcripts, approvals, uploads)
        investigations = Investigations(redis, settings.investigations_per_hour)
        silences = Silences(redis, here.fleet, settings.timezone)
        report_commands = ReportCommands(reports, listing, conversation, settings.history_days * DAY)
        media = MediaReader(messenger, helper.provider, uploads)
        features: list[Feature] = [  # in the order of the menu
            conversation,
            UsageReport(settings, redis),
            approvals,
            ApprovalRuns(redis, access, helper.toolbox, origins, here.home.name),
            Turns(Means(helper, access, approvals, media, origins, transcripts, report_commands.buttons)),
            report_commands,
            listing,
            HostList(here.fleet),
            Notes(library, listing, secrets),
            Teach(facts, conversation),
            Addresses(redis, settings, messenger),
            IncidentList(redis, settings.timezone),
            Duty(redis, people, messenger, settings.escalate_seconds),
            silences,
            IncidentButtons(redis, investigations, silences),
            Keeper(redis, people, investigations, here.fleet.name_of, settings),
            WatchList(redis, secrets.mask, settings.timezone),
            Handover(redis, secrets.mask, settings.timezone),
            WatchRuns(checks, access, Charts(here.launcher, settings.timezone), secrets.mask, settings.timezone),
        ]
        team = Team(redis, people, messenger, features, list(here.databases.sources))
        router = Router([*features, team, AuditLog(redis, settings.timezone)], helper.toolbox, helper.is_demo)
        intake = Intake(redis, people, team, router)
        jobs = {kind: job for feature in features for kind, job in feature.jobs.items()}

        stack.callback(background.spawn(Sentinel(redis, people, messenger, not settings.redis_url).run()).cancel)
        await open_data(redis)
        await sign_in(bot)
        await people.adopt_listed_owner()
        _announce(settings, bot.username, await team.pairing_link())
        background.spawn(publish_menu(bot, router.menu))

        duties = [
            Work(redis, jobs | {"send": partial(deliver, team, bot), "resend": resend_held}).run(),
            uploads.sweep_forever(),
        ]
        if settings.command_host == settings.host_name:
            duties.append(serve_others(redis, here.local, readers.run, uploads.folder))
        if settings.alert_listen:
            from bot.web.alerts import serve_alerts

            duties.append(serve_alerts(redis, settings.alert_listen, secrets.mask))
        if settings.health_listen:
            from bot.web.health import serve_health

            duties.append(serve_health(redis, settings.health_listen))
        if settings.telegram_webhook_url:
            from bot.telegram.webhook import serve_webhook

            duties.append(serve_webhook(settings, intake, bot))
        else:
            duties.append(exclusively(redis, "poller", partial(poll, settings, intake, bot)))
        await _until_one_fails(duties)


def _make_home(settings: Settings) -> None:
    try:
        settings.pocketops_home.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the data folder: {error}. Set POCKETOPS_HOME to another place.") from None


def _announce(settings: Settings, username: str, pairing_link: str | None) -> None:
    status = f"Running as @{username} on {settings.host_name}, with {settings.llm_model}"
    log.info("%s", status)
    tell_systemd(status)
    if not settings.llm_api_key:
        log.warning("LLM_API_KEY is not set, so only /sql and /run will work. `pocketops setup` adds it.")
    if pairing_link:
        invitation = f"Open this link within {PAIRING_MINUTES} minutes to become the owner (a restart makes a new one)"
        print(f"{invitation}:\n{pairing_link}", flush=True)


async def _until_one_fails(duties: list[Coroutine[Any, Any, None]]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for duty in duties:
                group.create_task(duty)
    except ExceptionGroup as errors:  # not `except*`, which on Python 3.11.2 would wrap it again
        raise errors.exceptions[0] from None
