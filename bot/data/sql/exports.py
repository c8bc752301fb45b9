"""export_query: from the database to a file, without passing through the model."""

import asyncio
import re
from datetime import datetime
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.data.scratch import scratch
from bot.data.sql.databases import Databases
from bot.data.sql.results import worded
from bot.data.sql.sheets import MAX_ROWS
from bot.display.blocks import Attachment, clip
from bot.sandbox.launcher import ChildError, Launcher, Sandbox

WRITE_SECONDS = 120
MAX_STEM = 60


def export_tool(databases: Databases, launcher: Launcher, zone: ZoneInfo) -> Tool:
    async def export_query(
        context: Context, sql: str, format: Literal["csv", "xlsx"], database: str | None = None, name: str | None = None
    ) -> Result:
        """Send the user a query's whole result as a file. `name`: a short title in their language."""
        name = f"{_stem(name, sql)}-{datetime.now(zone):%Y%m%d-%H%M}.{format}"
        with scratch() as folder:
            spool = Path(folder, "rows")
            file = Path(folder, f"export.{format}")
            found = await databases.spool(sql, database, context, spool)
            try:
                clipped = await launcher.call(
                    "bot.data.sql.sheets:write",
                    {"source": str(spool), "target": str(file)},
                    sandbox=Sandbox(write=[folder]),
                    timeout=WRITE_SECONDS,
                    asker=context.chat,
                )
            except ChildError as error:
                raise ToolError(f"could not write the file: {error}. Export less, or use csv.") from None
            if file.stat().st_size >= 50_000_000:
                raise ToolError("the file would pass Telegram's 50 MB. Export less, or use csv.")
            data = await asyncio.to_thread(file.read_bytes)
        text = f"Sent {name}: {found.count} rows; columns: {clip(', '.join(found.columns), 1000)}."
        remarks = found.remarks
        if found.more:
            remarks["export_cut"] = f"{found.count:,}"
        if clipped:
            remarks["export_cells_cut"] = f"{clipped:,}"
        return Result(
            "\n".join([text, *worded(remarks)]),
            files=[Attachment(name, data)],
            truncated=bool(found.more or clipped),
            notice="\n".join(worded(remarks, context.language)),
        )

    return tool_of(export_query, f"Up to {MAX_ROWS} rows.")


def _stem(title: str | None, sql: str) -> str:
    """The title, or else the first table that the query names."""
    table = re.search(r"""(?i)\bfrom\s+([\w."`]+)(?![\w."`(]|\s*\))""", sql)  # not EXTRACT(day FROM column)
    given = re.sub(r"(?i)\.(csv|xlsx)$", "", title or "") or (table[1].rpartition(".")[2] if table else "")
    return "-".join(re.findall(r"\w+", given))[:MAX_STEM] or "export"
