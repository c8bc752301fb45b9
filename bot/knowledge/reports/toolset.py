"""Saving a report, and running one. It runs through the ordinary tools, so with their rights and limits."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from bot.agent.messages import Call
from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant.assistant import direct_call
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import clip
from bot.display.texts import say
from bot.knowledge.library import Library, one_line, reader
from bot.knowledge.reports.dates import filled
from bot.store.connection import Batch
from bot.store.knowledge import Chart, Entry, Format

MAX_NAME_CHARS, MAX_SQL_CHARS = 60, 8000


class Reports(Toolset):
    def __init__(self, library: Library, readers: Toolbox) -> None:
        self._library, self._readers = library, readers
        self._save, self._show = tool_of(self.save_report), replace(tool_of(self.show_query), listed=False)

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._library.databases.offer(self._save, context), self._show]

    async def find(self, name: str, context: Context) -> Entry | None:
        return _named(name, await self._library.readable(context))

    def call(self, report: Entry) -> Call:
        sql = filled(report.text, datetime.now(self._library.zone).date())
        look = {"title": report.report, "chart": report.chart, "format": report.format}
        return direct_call("show_query", sql=sql, database=report.database, **look)

    async def require(self, name: str, context: Context) -> Entry:
        if not (report := await self.find(name, context)):
            names = ", ".join(each.report for each in await self._library.readable(context) if each.report)
            raise ToolError(f"there is no report named {clip(name, 60)}. There are: {clip(names, 600) or 'none'}.")
        return report

    async def run(self, report: Entry, context: Context) -> Result:
        return await self._show.run(json.loads(self.call(report).arguments), context)

    async def save_report(
        self,
        context: Context,
        name: str,
        sql: str,
        database: str | None = None,
        chart: Chart | None = None,
        format: Format | None = None,
    ) -> str:
        """Save a query for the team's /report, when asked. Dates: '{today}', '{yesterday}', t_{yesterday:%Y%m}."""
        name, library = one_line(name), self._library
        if not 0 < len(name) <= MAX_NAME_CHARS or len(sql) > MAX_SQL_CHARS:
            raise ToolError(f"the name needs 1 to {MAX_NAME_CHARS} characters, and the SQL {MAX_SQL_CHARS} at most.")
        if one_line(sql) != " ".join(sql.split()):
            raise ToolError("the SQL holds invisible characters, which whoever approves it could not see. Remove them.")
        new = Entry(text=sql, database=library.database(database, context), report=name, chart=chart, format=format)
        while True:
            old = _named(name, await library.shelf.entries())
            if old and not reader(library.databases, context)(old):
                raise ToolError("that name is taken. Choose another.")
            library.add(batch := Batch(), context, new, old)
            await library.ask(context, "" if context.approval else await self._preview(new, old, context), old)
            if await library.shelf.store.commit(batch):
                return f"Saved. It runs with: /report {name}"

    async def show_query(
        self,
        context: Context,
        sql: str,
        database: str,
        title: str | None = None,
        chart: Chart | None = None,
        format: Format | None = None,
        rows: bool = True,
    ) -> Result:
        """What /report and a result's buttons run: any of a query's rows, its chart and its file."""
        calls = [direct_call("chart_query", sql=sql, database=database, kind=chart, title=title)] if chart else []
        calls += [direct_call("export_query", sql=sql, database=database, format=format, name=title)] if format else []
        result, context = Result(""), replace(context, grant=None)
        if rows:
            result = await self._readers.run(direct_call("query_db", sql=sql, database=database), context)
        made = [result]
        for call in calls if not result.table or result.table.rows else ():
            try:
                made.append(await self._readers.run(call, context))
            except ToolError as error:  # the rows are still worth having
                made.append(Result("", notice=f"Error: {error}"))
        notices = dict.fromkeys(each.notice for each in made if each.notice)
        return replace(result, files=[file for each in made for file in each.files], notice="\n".join(notices))

    async def _preview(self, new: Entry, old: Entry | None, context: Context) -> str:
        """Tries it first, so that nobody is asked to approve a broken one."""
        trial = await self.run(new.model_copy(update={"format": None}), context)
        rows = len(trial.table.rows) if trial.table else 0
        if new.chart and rows and not trial.files:
            raise ToolError(f"not saved, since its chart failed. {trial.notice}")
        about = " · ".join(filter(None, [new.report, f"@{new.database}", new.chart, new.format]))
        now = say(context.language, "rows_cut" if trial.truncated else "rows", n=rows)
        replaces = say(context.language, "replaces_entry", id=old.id, by=old.by, text=old.text) if old else ""
        return say(context.language, "report_preview", about=about, sql=new.text, now=now) + replaces


def _named(name: str, entries: list[Entry]) -> Entry | None:
    by_name, wanted = {each.report.casefold(): each for each in entries if each.report}, one_line(name).casefold()
    return by_name.get(wanted) or by_name.get(wanted.strip("\"'“”‘’「」"))
