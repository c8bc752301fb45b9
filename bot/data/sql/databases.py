"""The bot's side of SQL: which databases there are, who may read them, and how they are asked."""

import asyncio
import os
import shlex
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from bot.agent.tools import Context, Person, Result, Tool, ToolError
from bot.data.sql import demo, redis_gate, sheets, urls
from bot.data.sql.catalog.cache import Catalog
from bot.data.sql.children import Children, sqlite_files
from bot.data.sql.driver import CONNECT_SECONDS, Target
from bot.data.sql.engines import ENGINES
from bot.data.sql.gate import MAX_SQL
from bot.data.sql.results import MAX_BYTES, Mask, Rows, finish, shorten, worded
from bot.data.sql.upload_filters import with_uploaded_values
from bot.data.sql.urls import DataSource
from bot.data.sql.worker import timed_out
from bot.display.blocks import Table, clip, well_formed
from bot.masking import Secrets
from bot.sandbox.launcher import ChildError, ChildTimeout, Launcher, Sandbox
from bot.sandbox.slots import Slots
from bot.settings import Settings, SetupError

MAX_QUERIES = 4  # at once, for each database
COPIED_FROM = "copied-from-"  # with a database's name, a file beside uploads that hold its rows
MAX_ERROR = 2000
MASK_SECONDS = 90  # for the rows of one export
ITSELF = Context(Person(0, "owner"))  # the bot, when it reads a schema or checks an account

# Gives further lines for a schema, from the database's name and the tables that were shown with their columns.
AboutTables = Callable[[Context, str, list[str]], Awaitable[str]]


@dataclass(frozen=True)
class Check:
    name: str
    admin: bool = False
    problem: str = ""  # with its fix; empty if the database can be used
    warning: str = ""


class Databases:
    def __init__(self, settings: Settings, launcher: Launcher, secrets: Secrets) -> None:
        self._settings = settings
        self._launcher = launcher
        self._secrets = secrets
        self._children = Children(launcher)
        self._slots: dict[str, Slots] = defaultdict(lambda: Slots(MAX_QUERIES))
        self.is_demo = not settings.database_urls
        self.sources = {name: _source(name, url) for name, url in settings.database_urls.items()}
        paths = [source.options["path"] for source in self.sources.values() if source.engine == "sqlite"]
        self.files = [Path(file) for path in paths for file in sqlite_files(path)]
        self.secrets = [secret for source in self.sources.values() for secret in source.secrets]
        if self.is_demo:
            self.sources["main"] = DataSource("sqlite", {"path": str(settings.pocketops_home / "demo" / "demo.db")})
        with_tables = [name for name, source in self.sources.items() if source.engine != "redis"]
        self.catalogs = {name: self._new_catalog(name, ITSELF) for name in with_tables}
        self._narrow_catalogs: dict[tuple[str, ...], Catalog] = {}  # by a name and the schemas that it is held to

    async def get_schema(
        self,
        context: Context,
        database: str | None = None,
        search: str | None = None,
        about_tables: AboutTables | None = None,
    ) -> str:
        name, source = self.resolve(database, context)
        if source.engine == "redis":
            scan = shlex.join(["SCAN", "0", "MATCH", f"*{search or ''}*"])
            keys = await self.query(scan, database, context, max_rows=30)
            return f"{redis_gate.GUIDE} Some of its keys:\n{keys.text}"
        catalog = self.catalogs_for(context).get(name) or self._new_catalog(name, context)
        description = await catalog.describe(search or "")
        notes = await about_tables(context, name, description.tables) if about_tables else ""
        return f"{description.text}\n{notes}" if notes else description.text

    async def query_db(self, context: Context, sql: str, database: str | None = None) -> Result:
        """Answer a question about the data by running one read-only SQL statement. Returns at most 100 rows."""
        rows = await self.query(sql, database, context)
        notice = "\n".join(worded(rows.remarks, context.language))
        table = Table(rows.columns, rows.rows)
        return Result(rows.text, table=table, truncated=rows.truncated, notice=notice, digest=rows.digest)

    async def query(self, sql: str, database: str | None, context: Context, *, max_rows: int = 100) -> Rows:
        return await self._query(sql, database, context, max_rows, self._secrets.mask)

    async def spool(self, sql: str, database: str | None, context: Context, path: Path) -> sheets.Spooled:
        """Writes a query's rows, masked, to a file in a scratch folder."""
        folder = str(path.parent)
        found = await self.call("spool", database, context, folder=folder, sql=sql, path=str(path))
        await asyncio.to_thread(sheets.mask_known, str(path), self._secrets.mask_known)
        try:
            masked = await self._launcher.call(
                "bot.data.sql.sheets:mask_shapes",
                {"path": str(path)},
                sandbox=Sandbox(write=[folder]),
                timeout=MASK_SECONDS,
                asker=context.chat,
            )
        except ChildError as error:
            raise ToolError(f"the rows could not be checked for secrets: {error}. Select less.") from None
        if masked:
            found["remarks"]["sql_masked_cells"] = f"{masked:,}"
        return sheets.Spooled(**found)

    async def call(
        self, function: str, database: str | None, context: Context, *, folder: str = "", **arguments: Any
    ) -> Any:
        """Calls a function of the worker on a database that the person may read. It may write to `folder`."""
        name, source = self.resolve(database, context)
        if "sql" in arguments:
            arguments["sql"] = await self._completed(arguments["sql"], source, context)
        target = self._target(source, context.person)
        try:
            async with self._slots[name].take(context.chat):
                await self._make_demo(source)
                return await self._children.call(function, target, arguments, folder, context.chat)
        except ChildTimeout:
            raise ToolError(timed_out(target["seconds"])) from None
        except ChildError as error:
            raise ToolError(shorten(str(error), MAX_ERROR, self._secrets.mask)) from None

    def names(self, context: Context) -> dict[str, str]:
        return {name: ENGINES[source.engine].title for name, source in self._readable(context).items()}

    def resolve(self, database: str | None, context: Context) -> tuple[str, DataSource]:
        sources = self._readable(context)
        name = (database or "").strip().lower()
        if not name:
            name = next(iter(sources)) if len(sources) == 1 else "main"
        if name not in sources:
            fault = f"no database named {clip(name, 60)} is available here" if database else "say which database"
            raise ToolError(f"{fault}. Available: {', '.join(sources) or 'none'}.")
        return name, sources[name]

    def catalogs_for(self, context: Context) -> dict[str, Catalog]:
        """Those of the configured databases that the person may read, with only what they may read in them."""
        catalogs = {}
        for name, source in self._readable(context).items():
            schemas = self._schemas(source, context.person)
            key = (name, *schemas)
            if schemas and key not in self._narrow_catalogs:
                self._narrow_catalogs[key] = self._new_catalog(name, replace(ITSELF, person=context.person))
            if schemas:
                catalogs[name] = self._narrow_catalogs[key]
            elif name in self.catalogs:
                catalogs[name] = self.catalogs[name]
        return catalogs

    def offer(self, tool: Tool, context: Context) -> Tool:
        """Lists the person's databases in a tool, since small models otherwise invent names."""
        names = list(self._readable(context))
        return tool.with_choices("database", names) if names else tool

    def needs_host(self, arguments: Mapping[str, Any]) -> bool:
        name = str(arguments.get("database") or "").strip().lower()
        if name or "main" in self.sources:
            candidates = [source for each, source in self.sources.items() if each == (name or "main")]
        else:  # it depends on who asks
            candidates = list(self.sources.values())
        return not self.is_demo and any(source.engine == "sqlite" for source in candidates)

    async def check(self, name: str) -> Check:
        source = self.sources[name]
        target = self._target(source, ITSELF.person) | {"seconds": CONNECT_SECONDS}
        await self._make_demo(source)
        try:
            statements, warning = await self._children.call("inspect", target, {})
        except ChildError as error:
            cause = "no answer" if isinstance(error, ChildTimeout) else str(error).partition("\n")[0]
            return Check(name, problem=f"Database {name}: {cause.rstrip('.')}. Check {_setting(name)}.")
        if not statements or self._settings.database_allow_admin:
            return Check(name, bool(statements), warning=warning and f"Database {name}: {warning}")
        problem = (
            f"{_setting(name)} uses an administrator's account. Create a read-only one, and put that in the URL:\n\n"
            f"{statements}\n\nOr accept the risk with DATABASE_ALLOW_ADMIN=true."
        )
        return Check(name, True, problem)

    async def start(self) -> list[str]:
        """Returns warnings. Every later connection checks its account again, so a server may be down now."""
        names = [name for name, source in self.sources.items() if self._needs_check(source)]
        checks = await asyncio.gather(*map(self.check, names))
        refusals = [check.problem for check in checks if check.admin and check.problem]
        if refusals:
            raise SetupError("\n\n".join(refusals))
        return [check.problem or check.warning for check in checks if check.problem or check.warning]

    async def close(self) -> None:
        """Waits for abandoned queries to be ended on their servers. Call it before the launcher closes."""
        catalogs = [*self.catalogs.values(), *self._narrow_catalogs.values()]
        await asyncio.gather(*(catalog.stop() for catalog in catalogs))
        await self._children.close()

    async def _query(self, sql: str, database: str | None, context: Context, max_rows: int, mask: Mask) -> Rows:
        size = MAX_BYTES * max(1, max_rows // 100)
        found = await self.call("query", database, context, sql=sql, max_rows=max_rows, max_bytes=size)
        return await asyncio.to_thread(finish, mask, **found)

    async def _completed(self, sql: str, source: DataSource, context: Context) -> str:
        if len(sql) > MAX_SQL or "\0" in sql or sql != well_formed(sql):
            raise ToolError(f"the SQL must be valid text of at most {MAX_SQL:,} characters, with no NUL.")
        if not context.uploads or source.engine in ("duck", "redis"):
            return sql
        # These values go to the database and not to a reader, and a masked one would match nothing.
        read_uploads = partial(self._query, database="uploads", context=context, mask=str)
        return await with_uploaded_values(sql, source.engine, read_uploads)

    def _target(self, source: DataSource, person: Person) -> Target:
        settings = self._settings
        return Target(
            engine=source.engine,
            options=source.options,
            seconds=settings.tool_timeout,
            timezone=settings.timezone.key,
            allow_admin=settings.database_allow_admin,
            hide=[] if source.engine in ("duck", "redis") else list(settings.database_hide),
            show=list(settings.database_show),
            functions=list(settings.database_functions),
            held=bool(_held_to(person)),
            schemas=self._schemas(source, person),
            is_retry=False,
        )

    def _schemas(self, source: DataSource, person: Person) -> list[str]:
        """The databases that a held analyst was given on this MySQL server. A URL that names none gives them all."""
        if source.engine != "mysql" or not _held_to(person) or "dbname" not in source.options:
            return []
        given = [self.sources[name] for name in _held_to(person) if name in self.sources]
        same_server = [each for each in given if each.engine == "mysql" and _address(each) == _address(source)]
        return sorted({each.options["dbname"] for each in same_server if "dbname" in each.options})

    def _new_catalog(self, name: str, context: Context) -> Catalog:
        async def read(function: str, **arguments: Any) -> Any:
            return await self.call(f"catalog.reader:{function}", name, context, **arguments)

        return Catalog(read, self._settings.database_samples)

    def _needs_check(self, source: DataSource) -> bool:
        if source.engine != "sqlite":
            return True
        return not self.is_demo and not os.path.isfile(source.options["path"])

    def _readable(self, context: Context) -> dict[str, DataSource]:
        allowed = _held_to(context.person)
        sources = {name: source for name, source in self.sources.items() if not allowed or name in allowed}
        if not context.uploads:
            return sources
        file = context.uploads / "uploads.duckdb"
        if file.exists():
            copied = {mark.name.removeprefix(COPIED_FROM) for mark in context.uploads.glob(f"{COPIED_FROM}*")}
            if not allowed or copied <= allowed:  # in a group, someone with wider rights may have made a copy
                sources["uploads"] = DataSource("duck", {"path": str(file), "timezone": self._settings.timezone.key})
        return sources

    async def _make_demo(self, source: DataSource) -> None:
        if self.is_demo and source.engine == "sqlite":
            today = datetime.now(self._settings.timezone).date()
            await asyncio.to_thread(demo.ensure, Path(source.options["path"]), today)


def _held_to(person: Person) -> set[str]:
    """Empty for someone who may read every database."""
    return set() if person.operates else {name.lower() for name in person.databases}


def _address(source: DataSource) -> tuple[str, str]:
    return source.options.get("host", "localhost"), source.options.get("port", "3306")


def _setting(name: str) -> str:
    return "DATABASE_URL" if name == "main" else f"DATABASE_URL_{name.upper()}"


def _source(name: str, url: str) -> DataSource:
    if name == "uploads":
        raise SetupError(f"{_setting(name)}: the name is reserved for files sent to a chat. Choose another.")
    try:
        return urls.parse(url)
    except ValueError as error:
        raise SetupError(f"{_setting(name)} {error}.") from None
