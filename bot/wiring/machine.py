"""What the bot, the terminal and `doctor` all have: this machine's hosts, databases and tools, the model, and Redis."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.agent.toolset import Toolset
from bot.assistant.assistant import Assistant
from bot.assistant.toolbox import Toolbox
from bot.data.charts.tool import chart_tool
from bot.data.sql.databases import Databases
from bot.data.sql.toolset import DatabaseTools, Sql
from bot.hosts.config import local_config
from bot.hosts.fleet import Fleet
from bot.hosts.host import Home
from bot.hosts.local import LocalHost
from bot.hosts.relay import RelayHost
from bot.knowledge.recall.toolset import Recall
from bot.knowledge.runbooks.folder import KnowledgeFolder, databases_ever_named
from bot.masking import Secrets
from bot.outpost.config import Config
from bot.outpost.outpost import Outpost
from bot.provider.provider import Provider
from bot.sandbox.launcher import Launcher
from bot.settings import Settings, SetupError
from bot.store.connection import Store
from bot.store.knowledge import Shelf
from bot.store.private_server import private_redis
from bot.tools.added import Added, Functions
from bot.tools.logs.toolset import Logs
from bot.tools.probes.toolset import Probes
from bot.tools.shell.toolset import Shell


@dataclass(frozen=True)
class Machine:
    launcher: Launcher
    databases: Databases
    local: LocalHost
    home: Home  # where commands run unless they name a host
    fleet: Fleet
    toolsets: Sequence[Toolset]  # of two tools with one name the later wins


@contextlib.asynccontextmanager
async def open_machine(
    settings: Settings, secrets: Secrets, store: Store | None = None, shelf: Shelf | None = None
) -> AsyncIterator[Machine]:
    _make_home(settings)
    async with Launcher() as launcher, contextlib.AsyncExitStack() as stack:
        databases = Databases(settings, launcher, secrets)
        config = local_config(settings, _protected_paths(settings, databases))
        outpost = Outpost(config, launcher)
        local = LocalHost(settings.host_name, outpost)
        home: Home = local
        if store and settings.command_host not in ("", local.name):
            home = RelayHost(settings, store)
        fleet = Fleet(settings, secrets, home)
        recall = _recall(settings, secrets, databases, shelf)
        toolsets: list[Toolset] = [
            *_mcp_servers(settings),  # first, so that none of their tools replaces a built-in one
            Sql(databases, home, settings, launcher, secrets.mask, recall.about_tables),
            Shell(fleet, outpost),
            fleet,
            Logs(fleet, settings, secrets.mask),
            Probes(fleet, settings.probe_targets),
            DatabaseTools(databases, home, chart_tool(databases, launcher)),
            *_optional_toolsets(settings, launcher, config),
            recall,
        ]
        for toolset in toolsets:
            secrets.add(toolset.secrets)
            stack.push_async_callback(toolset.stop)
        yield Machine(launcher, databases, local, home, fleet, toolsets)


@contextlib.asynccontextmanager
async def open_assistant(
    settings: Settings, secrets: Secrets, toolsets: Sequence[Toolset], added: Functions
) -> AsyncIterator[Assistant]:
    """A program's own tools come last, so that each takes the place of a built-in tool of its name."""
    toolsets = [*toolsets, Added(added)]
    for toolset in toolsets:
        await toolset.start()
    async with contextlib.aclosing(Provider(settings, secrets)) as provider:
        yield Assistant(settings, secrets, provider, Toolbox(settings, secrets, toolsets))


@contextlib.asynccontextmanager
async def terminal_assistant(settings: Settings, secrets: Secrets, added: Functions) -> AsyncIterator[Assistant]:
    async with (
        open_machine(settings, secrets) as machine,
        open_assistant(settings, secrets, machine.toolsets, added) as assistant,
    ):
        yield assistant


@contextlib.asynccontextmanager
async def open_store(settings: Settings, secrets: Secrets) -> AsyncIterator[Store]:
    _make_home(settings)
    bot_id = settings.telegram_bot_token.partition(":")[0]  # it outlives a change of token
    async with contextlib.AsyncExitStack() as stack:
        url = settings.redis_url or await stack.enter_async_context(private_redis(settings.pocketops_home))
        secrets.add_password_of(url)
        yield await stack.enter_async_context(contextlib.aclosing(Store(url, bot_id)))


def _protected_paths(settings: Settings, databases: Databases) -> list[Path]:
    """What no command may read, even under a root."""
    paths = [Path(".env"), settings.pocketops_home, *databases.files]
    if settings.mcp_config:
        paths.append(settings.mcp_config)
    return paths


def _recall(settings: Settings, secrets: Secrets, databases: Databases, shelf: Shelf | None) -> Recall:
    database_names = databases_ever_named(settings.pocketops_home, databases.sources)
    folder = None
    if settings.knowledge_dir:
        folder = KnowledgeFolder(settings.knowledge_dir, database_names, secrets.mask)
    return Recall(databases, shelf, folder, settings.timezone)


def _mcp_servers(settings: Settings) -> list[Toolset]:
    if not settings.mcp_config:
        return []
    from bot.tools.mcp.toolset import McpServers

    return [McpServers(settings.mcp_config, settings.tool_timeout, settings.action_timeout)]


def _optional_toolsets(settings: Settings, launcher: Launcher, config: Config) -> list[Toolset]:
    """Each is imported only if it is configured."""
    toolsets: list[Toolset] = []
    if settings.metrics_url:
        from bot.tools.metrics.toolset import Metrics

        headers = settings.metrics_headers
        toolsets.append(Metrics(settings.metrics_url, settings.tool_timeout, launcher, settings.timezone, headers))
    if settings.powershell:
        from bot.tools.powershell.toolset import PowerShell

        toolsets.append(PowerShell(settings.powershell, settings.powershell_cmdlets, config))
    return toolsets


def _make_home(settings: Settings) -> None:
    try:
        settings.pocketops_home.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot make the data folder: {error}. Set POCKETOPS_HOME to another place.") from None
