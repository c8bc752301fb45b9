"""The bot's side of SQL: which databases there are, who may read them, and the two tools."""

import asyncio
import contextlib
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
from bot.data.sql import demo, redis_gate, urls
from bot.data.sql.catalog.cache import Catalog
from bot.data.sql.driver import CONNECT_SECONDS
from bot.data.sql.engines import ENGINES
from bot.data.sql.gate import MAX_SQL
from bot.data.sql.results import MAX_BYTES, Rows, finish, shorten, worded
from bot.data.sql.upload_filters import with_uploaded_values
from bot.data.sql.urls import Source
from bot.data.sql.worker import Target, timed_out
from bot.display.blocks import Table, clip, well_formed
from bot.masking import Secrets
from bot.sandbox.launcher import ChildError, ChildTimeout, Launcher, Sandbox
from bot.sandbox.slots import Slots
from bot.settings import Settings, SetupError

MAX_QUERIES = 4  # at once, for each database
COPIED_FROM = "copied-from-"  # with a database's name, a file beside uploads that hold its rows
MAX_ERROR = 2000
SQLITE_RETRIES = 8  # a child cannot open a file, or a side file, that a writer made or replaced after it was confined
SQLITE_RETRIED = "unable to open database file", "cannot open the database: [Errno 13]"
GRACE_SECONDS = 1  # for the engine to report its own timeout before its child is killed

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
        self.is_demo = not settings.database_urls
        self.sources = {name: _source(name, url) for name, url in settings.database_urls.items()}
        self.files = [Path(file) for source in self.sources.values() for file in _sqlite_files(source)]
        self.secrets = [secret for source in self.sources.values() for secret in source.secrets]
        if self.is_demo:
            self.sources["main"] = Source("sqlite", {"path": str(settings.pocketops_home / "demo" / "demo.db")})
        self._slots: dict[str, Slots] = defaultdict(lambda: Slots(MAX_QUERIES))
        bot = Context(Person(0, "owner"))
        self.catalogs = {name: self._catalog(name, bot) for name, s in self.sources.items() if s.engine != "redis"}
        self._endings: set[asyncio.Task[None]] = set()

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
        text, tables = await (self.catalogs.get(name) or self._catalog(name, context)).describe(search or "")
        notes = await about_tables(context, name, tables) if about_tables else ""
        return f"{text}\n{notes}" if notes else text

    async def query_db(self, context: Context, sql: str, database: str | None = None) -> Result:
        """Answer a question about the data by running one read-only SQL statement. Returns at most 100 rows."""
        rows = await self.query(sql, database, context)
        notice = "\n".join(worded(rows.remarks, context.language))
        return Result(rows.text, table=Table(rows.columns, rows.rows), truncated=rows.truncated, notice=notice)

    async def query(self, sql: str, database: str | None, context: Context, *, max_rows: int = 100) -> Rows:
        size = MAX_BYTES * max(1, max_rows // 100)
        found = await self.call("query", database, context, sql=sql, max_rows=max_rows, max_bytes=size)
        return await asyncio.to_thread(finish, self._secrets.mask, **found)

    async def call(
        self, function: str, database: str | None, context: Context, *, folder: str = "", **arguments: Any
    ) -> Any:
        """Calls a function of the worker on a database that the person may read. It may write to `folder`."""
        name, source = self.resolve(database, context)
        if (sql := arguments.get("sql", "")) and (len(sql) > MAX_SQL or "\0" in sql or sql != well_formed(sql)):
            raise ToolError(f"the SQL must be valid text of at most {MAX_SQL:,} characters, with no NUL.")
        if sql and context.uploads and source.engine not in ("duck", "redis"):
            uploads = partial(self.query, database="uploads", context=context)
            arguments["sql"] = await with_uploaded_values(sql, source.engine, uploads)
        seconds = self._settings.tool_timeout
        retries = SQLITE_RETRIES if source.engine == "sqlite" else 0
        while True:
            try:
                async with self._slots[name].take(context.chat):
                    return await self._run(source, function, arguments, seconds, folder, context.chat)
            except ChildTimeout:
                raise ToolError(timed_out(seconds)) from None
            except ChildError as error:
                if not (retries and any(words in str(error) for words in SQLITE_RETRIED)):
                    raise ToolError(shorten(str(error), MAX_ERROR, self._secrets.mask)) from None
                retries -= 1

    def names(self, context: Context) -> dict[str, str]:
        return {name: ENGINES[source.engine].title for name, source in self._readable(context).items()}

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
        try:
            statements, warning = await self._run(self.sources[name], "inspect", {}, CONNECT_SECONDS)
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
        names = [name for name, s in self.sources.items() if "path" not in s.options or self._is_missing(s)]
        checks = await asyncio.gather(*map(self.check, names))
        if refusals := [check.problem for check in checks if check.admin and check.problem]:
            raise SetupError("\n\n".join(refusals))
        return [text for check in checks if (text := check.problem or check.warning)]

    async def close(self) -> None:
        """Waits for abandoned queries to be ended on their servers. Call it before the launcher closes."""
        await asyncio.gather(*(catalog.stop() for catalog in self.catalogs.values()))
        await asyncio.gather(*self._endings)

    def _catalog(self, name: str, context: Context) -> Catalog:
        async def read(function: str, **arguments: Any) -> Any:
            return await self.call(f"catalog.reader:{function}", name, context, **arguments)

        return Catalog(read, self._settings.database_samples)

    def _is_missing(self, source: Source) -> bool:
        return not self.is_demo and not os.path.isfile(source.options["path"])

    def _readable(self, context: Context) -> dict[str, Source]:
        person = context.person
        allowed = () if person.operates else [name.lower() for name in person.databases]
        sources = {name: source for name, source in self.sources.items() if not allowed or name in allowed}
        if context.uploads and (file := context.uploads / "uploads.duckdb").exists():
            copied = {mark.name.removeprefix(COPIED_FROM) for mark in context.uploads.glob(f"{COPIED_FROM}*")}
            if not allowed or copied <= set(allowed):  # in a group, someone with wider rights may have made a copy
                sources["uploads"] = Source("duck", {"path": str(file), "timezone": self._settings.timezone.key})
        return sources

    def resolve(self, database: str | None, context: Context) -> tuple[str, Source]:
        sources = self._readable(context)
        name = (database or "").strip().lower() or (next(iter(sources)) if len(sources) == 1 else "main")
        if name not in sources:
            fault = f"no database named {clip(name, 60)} is available here" if database else "say which database"
            raise ToolError(f"{fault}. Available: {', '.join(sources) or 'none'}.")
        return name, sources[name]

    async def _run(
        self, source: Source, function: str, arguments: dict[str, Any], seconds: float, folder: str = "", chat: str = ""
    ) -> Any:
        if self.is_demo and source.engine == "sqlite":
            today = datetime.now(self._settings.timezone).date()
            await asyncio.to_thread(demo.ensure, Path(source.options["path"]), today)
        target = Target(
            engine=source.engine,
            options=source.options,
            seconds=seconds,
            timezone=self._settings.timezone.key,
            allow_admin=self._settings.database_allow_admin,
            hide=[] if source.engine in ("duck", "redis") else list(self._settings.database_hide),
        )
        modules = ["catalog.reader", source.engine, *(["hiding.rewrite"] if target["hide"] else [])]
        sessions: list[str | None] = [None]
        try:
            return await self._launcher.call(
                f"bot.data.sql.{function}" if ":" in function else f"bot.data.sql.worker:{function}",
                {"target": target, **arguments},
                sandbox=replace(_sandbox(source), write=[folder] if folder else []),
                timeout=seconds + GRACE_SECONDS,
                preload=[f"bot.data.sql.{module}" for module in modules],
                on_note=sessions.append,
                asker=chat,
            )
        finally:
            if session := sessions[-1]:  # a task of its own, since this one may be being cancelled
                self._endings.add(task := asyncio.create_task(self._end(source, session)))
                task.add_done_callback(self._endings.discard)

    async def _end(self, source: Source, session: str) -> None:
        with contextlib.suppress(ChildError):  # it has ended already, or the server's own deadline will end it
            await self._run(source, "end", {"session": session}, CONNECT_SECONDS)


def _setting(name: str) -> str:
    return "DATABASE_URL" if name == "main" else f"DATABASE_URL_{name.upper()}"


def _source(name: str, url: str) -> Source:
    if name == "uploads":
        raise SetupError(f"{_setting(name)}: the name is reserved for files sent to a chat. Choose another.")
    try:
        return urls.parse(url)
    except ValueError as error:
        raise SetupError(f"{_setting(name)} {error}.") from None


def _sqlite_files(source: Source) -> list[str]:
    suffixes = ("", "-wal", "-shm", "-journal") if source.engine == "sqlite" else ()
    return [source.options["path"] + suffix for suffix in suffixes]


def _sandbox(source: Source) -> Sandbox:
    options = source.options
    if source.engine == "duck":
        return Sandbox(read=[options["path"], options["path"] + ".wal"], memory_mb=1024)
    if source.engine == "sqlite":
        return Sandbox(read=_sqlite_files(source))
    host = options.get("host", "/")
    files = [options[name] for name in urls.TLS_FILES if name in options]
    return Sandbox(read=files, network=True, unix_sockets="/" in host)
