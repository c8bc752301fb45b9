"""chart_query: the rows go from the query to a confined child that draws them, never through the model."""

import base64
import os
import tempfile
from typing import Literal

from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.display.blocks import Attachment, clip
from bot.sandbox.launcher import ChildError, Sandbox
from bot.tools.sql.databases import Databases

MAX_ROWS, SECONDS = 20_000, 60
FONT_FOLDERS = [
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
]


def chart_tool(databases: Databases) -> Tool:
    async def chart_query(
        context: Context,
        sql: str,
        kind: Literal["line", "bar", "pie"],
        database: str | None = None,
        title: str | None = None,
    ) -> Result:
        """Send the person a chart of a query. Columns: axis, optionally a group, then numbers."""
        found = await databases.query(sql, database, context, max_rows=MAX_ROWS)
        if found.truncated:  # a part would look like the whole
            raise ToolError(
                f"a chart takes at most {MAX_ROWS:,} rows of short values. Use GROUP BY, or ORDER BY with LIMIT."
            )
        fonts = list(filter(os.path.isdir, map(os.path.expanduser, FONT_FOLDERS)))
        arguments = {"columns": found.columns, "rows": found.rows, "kind": kind, "title": title or "", "fonts": fonts}
        try:
            with tempfile.TemporaryDirectory() as scratch:
                summary, picture = await databases.launcher.call(
                    "bot.tools.charts.draw:draw",
                    arguments | {"scratch": scratch},
                    sandbox=Sandbox(read=fonts, write=[scratch]),
                    timeout=SECONDS,
                )
        except ChildError as error:
            raise ToolError(f"no chart was sent: {clip(str(error), 1000)}") from None
        return Result(clip(summary, 2000), files=[Attachment("chart.png", base64.b64decode(picture))])

    return tool_of(chart_query)
