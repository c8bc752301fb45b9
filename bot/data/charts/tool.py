"""chart_query: the rows go from the query to a confined child that draws them, never through the model."""

from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.data.charts.drawing import MAX_ROWS, TOO_MANY, Colours, Kind, draw
from bot.data.sql.databases import Databases
from bot.data.sql.results import worded
from bot.display.blocks import Table
from bot.sandbox.launcher import Launcher


def chart_tool(databases: Databases, launcher: Launcher) -> Tool:
    colours: dict[str, Colours] = {}  # by chat

    async def chart_query(
        context: Context,
        sql: str,
        kind: Kind,
        database: str | None = None,
        title: str | None = None,
    ) -> Result:
        """Send the person a chart of a query. Columns: axis, optionally a group, then numbers ("x %" if 0-100)."""
        found = await databases.query(sql, database, context, max_rows=MAX_ROWS)
        if found.truncated:  # a part would look like the whole
            raise ToolError(TOO_MANY)
        table = Table(found.columns, found.rows)
        known = colours.get(context.chat)
        chart = await draw(launcher, table, kind, title=title or "", language=context.language, colours=known)
        colours[context.chat] = chart.colours
        notice = "\n".join([*worded(found.remarks, context.language), chart.notice]).strip()
        return Result("\n".join([chart.summary, *worded(found.remarks)]), files=[chart.picture], notice=notice)

    return tool_of(chart_query)
