"""SQL as a capability: its tools, its line of the prompt, and its check."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from bot.agent.tools import Arguments, Context, Result, Tool, tool_of
from bot.agent.toolset import Finding, Toolset
from bot.data.scratch import sweep
from bot.data.sql.catalog import cache
from bot.data.sql.databases import AboutTables, Check, Databases
from bot.data.sql.exports import export_tool
from bot.data.sql.hiding.patterns import advice
from bot.data.sql.redis_gate import FORMS
from bot.data.sql.results import Mask
from bot.hosts.host import Home
from bot.sandbox.launcher import Launcher
from bot.settings import Settings

log = logging.getLogger(__name__)


class DatabaseTools(Toolset):
    """Tools that take a `database`. They are for everyone, and a SQLite file is read on the machine that has it."""

    def __init__(self, databases: Databases, home: Home, *tools: Tool) -> None:
        self._databases = databases
        self._home = home
        self._tools = [self._placed(tool) for tool in tools]

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._databases.offer(tool, context) for tool in self._tools]

    def _placed(self, tool: Tool) -> Tool:
        async def run(arguments: Arguments, context: Context) -> Result:
            if self._databases.needs_host(arguments):
                return await self._home.run(tool, arguments, context)
            return await tool.run(arguments, context)

        return replace(tool, run=run)


class Sql(DatabaseTools):
    title = "Databases"

    def __init__(
        self,
        databases: Databases,
        home: Home,
        settings: Settings,
        launcher: Launcher,
        mask: Mask,
        about_tables: AboutTables,
    ) -> None:
        export = export_tool(databases, launcher, settings.timezone)
        super().__init__(databases, home, tool_of(self.get_schema), tool_of(databases.query_db), export)
        self.secrets = databases.secrets
        self._settings = settings
        self._mask_schemas = lru_cache(maxsize=8)(mask)  # they seldom change between questions
        self._about_tables = about_tables

    async def get_schema(self, context: Context, database: str | None = None, search: str | None = None) -> str:
        """List tables with their columns, keys and comments. `search`: words in a table, column or comment."""
        return await self._databases.get_schema(context, database, search, self._about_tables)

    def example(self, context: Context) -> str:
        engines = self._engines(context)
        if engines - {"redis"}:
            return "example_sql"
        return "example_redis" if engines else ""

    async def prompt(self, context: Context) -> str:
        readable = self._databases.names(context)
        names = ", ".join(f"{name} ({kind})" for name, kind in readable.items())
        schemas = await cache.prompt(self._databases.catalogs_for(context))
        lines = [f"Databases: {names or 'none'}"]
        if "redis" in self._engines(context):
            lines.append(f"For Redis, query_db's `sql` is one read command, such as INFO memory: {', '.join(FORMS)}.")
        return "\n".join([*lines, self._mask_schemas(schemas)]).rstrip()

    async def start(self) -> None:
        await asyncio.to_thread(sweep)
        for warning in await self._databases.start():
            log.warning("%s", warning)
        for catalog in self._databases.catalogs.values():
            catalog.look()

    async def stop(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._databases.close()

    async def check(self) -> list[Finding]:
        databases = self._databases
        checks = await asyncio.gather(*map(databases.check, databases.sources))
        usable = [
            databases.catalogs[each.name] for each in checks if each.name in databases.catalogs and not each.problem
        ]
        columns = [column for catalog in usable for column in await catalog.columns()]
        hiding = advice(self._settings.database_hide, columns, whole=len(usable) == len(databases.catalogs))
        return [*map(self._finding, checks), *(("note", line) for line in hiding)]

    def _engines(self, context: Context) -> set[str]:
        """Of the databases that the person may read, the chat's uploads among them."""
        return {self._databases.resolve(name, context)[1].engine for name in self._databases.names(context)}

    def _finding(self, check: Check) -> Finding:
        if check.problem:
            return "FAIL", check.problem
        if check.warning:
            return "note", check.warning
        if check.admin:
            return "note", f"{check.name} uses an administrator's account, as DATABASE_ALLOW_ADMIN permits."
        if self._databases.is_demo:
            return "note", "main is the demo. Set DATABASE_URL to use your own."
        if self._databases.sources[check.name].engine == "redis":
            return "ok", f"{check.name} answers."
        return "ok", f"{check.name} answers, with no administrator's rights."
