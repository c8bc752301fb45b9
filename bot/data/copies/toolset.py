"""copy_query: a query's rows become a table beside the chat's uploads, so that two sources can be joined."""

import asyncio
import gzip
import tempfile
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from bot.agent.tools import Context, Result, ToolError, tool_of
from bot.data.scratch import scratch
from bot.data.sql.databases import COPIED_FROM, Databases
from bot.data.sql.results import worded
from bot.data.sql.toolset import DatabaseTools
from bot.data.uploads.loader import MEMORY_MB, SECONDS, UploadError
from bot.data.uploads.names import DATABASE, identifier
from bot.hosts.host import Home
from bot.sandbox.launcher import ChildError, Launcher, Sandbox

FILTER = "Uploaded values can filter any database: `where id in (select id from uploads.vip)`."
Keep = Callable[[str, str, str, bytes], Awaitable[str]]  # chat, table, its database, rows; gives its definition


class Copies(DatabaseTools):
    def __init__(self, databases: Databases, home: Home, keep: Keep) -> None:
        super().__init__(databases, home, replace(tool_of(self.copy_query), runs_first=True))
        self._keep = keep

    async def prompt(self, context: Context) -> str:
        return FILTER if "uploads" in self._databases.names(context) else ""

    async def copy_query(self, context: Context, sql: str, table: str, database: str | None = None) -> Result:
        """Save a query's rows as a table in the `uploads` database, to join them there."""
        source, _ = self._databases.resolve(database, context)
        table = identifier(table)
        if source == "uploads" or not table:
            raise ToolError("give a table name, and a database other than uploads.")
        with scratch() as folder:
            spool = Path(folder, "rows")
            found = await self._databases.spool(sql, source, context, spool)
            if found.more:  # a join with a part would look like the whole
                raise ToolError(f"nothing was copied: only {found.count:,} of its rows fit. Select less. {FILTER}")
            rows = await asyncio.to_thread(lambda: gzip.compress(spool.read_bytes(), 1))
        try:
            definition = await self._keep(context.chat, table, source, rows)
        except UploadError as error:
            raise ToolError(f"nothing was copied: {error}") from None
        text = f"Copied {found.count} rows, as they are now, to uploads: {definition}"
        notice = "\n".join(worded(found.remarks, context.language))
        return Result("\n".join([text, *worded(found.remarks)]), notice=notice)


async def load_copy(launcher: Launcher, table: str, source: str, rows: bytes, folder: Path) -> str:
    """Adds the table to a folder that nothing reads yet."""
    folder = folder.absolute()
    folder.mkdir(exist_ok=True)
    (folder / f"{COPIED_FROM}{source}").touch()
    with tempfile.TemporaryDirectory(dir=folder) as work:
        await asyncio.to_thread(Path(work, "rows").write_bytes, rows)
        arguments = {"source": f"{work}/rows", "database": str(folder / DATABASE), "table": table}
        sandbox = Sandbox(write=[str(folder)], memory_mb=MEMORY_MB)
        try:
            return str(await launcher.call("bot.data.copies.child:store", arguments, sandbox=sandbox, timeout=SECONDS))
        except ChildError as error:
            raise UploadError(str(error)) from None
