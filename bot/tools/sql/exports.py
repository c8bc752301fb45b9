"""export_query: from the database to a file, without passing through the model."""

import asyncio
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Literal

from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.display.blocks import Attachment, clip
from bot.sandbox.launcher import ChildError, Sandbox
from bot.tools.sql.databases import Databases
from bot.tools.sql.sheets import MAX_MB, MAX_ROWS, XLSX_CELL

WRITE_SECONDS = 120


def export_tool(databases: Databases) -> Tool:
    async def export_query(
        context: Context, sql: str, format: Literal["csv", "xlsx"], database: str | None = None
    ) -> Result:
        """Send the user a query's whole result as a file."""
        name = f"export-{datetime.now(databases.settings.timezone):%Y%m%d-%H%M%S}.{format}"
        with tempfile.TemporaryDirectory(prefix="pocketops-", ignore_cleanup_errors=True) as folder:
            spool, file = f"{folder}/rows", Path(folder, name)
            found = await databases.call("spool", database, context, folder=folder, sql=sql, path=spool)
            try:
                clipped = await databases.launcher.call(
                    "bot.tools.sql.sheets:write",
                    {"source": spool, "target": str(file)},
                    sandbox=Sandbox(write=[folder]),
                    timeout=WRITE_SECONDS,
                )
            except ChildError as error:
                raise ToolError(f"could not write the file: {error}. Export less, or use csv.") from None
            if file.stat().st_size >= 50_000_000:
                raise ToolError("the file would pass Telegram's 50 MB. Export less, or use csv.")
            data = await asyncio.to_thread(file.read_bytes)
        text = f"Sent {name}: {found['count']} rows; columns: {clip(', '.join(found['columns']), 1000)}."
        if found["more"]:
            text += f" It is truncated: a file holds at most {MAX_ROWS} rows or {MAX_MB} MB. Export the rest in parts."
        if clipped:
            text += f" {clipped} cells are truncated to Excel's {XLSX_CELL} characters; csv keeps them whole."
        return Result(text, files=[Attachment(name, data)], truncated=bool(found["more"] or clipped))

    return tool_of(export_query, f"Up to {MAX_ROWS} rows.")
