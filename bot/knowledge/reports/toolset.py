"""Saving a report, and running one. It runs through the ordinary tools, so with their rights and limits."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bot.agent.messages import Call
from bot.agent.tools import Context, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.assistant.assistant import direct_call
from bot.assistant.toolbox import Toolbox
from bot.display.blocks import clip
from bot.display.texts import say
from bot.knowledge.library import Library, one_line, reader
from bot.knowledge.reports import dates
from bot.store.connection import Batch
from bot.store.knowledge import ChartKind, FileFormat, Report

MAX_NAME_CHARS = 60
MAX_SQL_CHARS = 8000


def show_call(**arguments: Any) -> Call:
    given = {name: value for name, value in arguments.items() if value is not None}
    return Call("direct", "show_query", json.dumps(given, ensure_ascii=False))


class Reports(Toolset):
    def __init__(self, library: Library, readers: Toolbox) -> None:
        self.library = library
        self._readers = readers
        self._save = tool_of(self.save_report, dates.GUIDE)
        self._show = replace(tool_of(self.show_query), listed=False)

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self.library.databases.offer(self._save, context), self._show]

    async def find(self, name: str, context: Context) -> Report | None:
        return _named(name, (await self.library.readable(context)).reports)

    async def require(self, name: str, context: Context) -> Report:
        reports = (await self.library.readable(context)).reports
        if report := _named(name, reports):
            return report
        names = clip(", ".join(report.name for report in reports), 600)
        raise ToolError(f"there is no report named {clip(name, 60)}. There are: {names or 'none'}.")

    def call(self, report: Report) -> Call:
        return show_call(
            sql=dates.filled(report.sql, self.library.today()),
            database=report.database,
            title=report.name,
            chart=report.chart,
            format=report.format,
            in_doubt=report.in_doubt or None,
        )

    async def run(self, report: Report, context: Context) -> Result:
        return await self._show.run(json.loads(self.call(report).arguments), context)

    async def save_report(
        self,
        context: Context,
        name: str,
        sql: str,
        database: str | None = None,
        chart: ChartKind | None = None,
        format: FileFormat | None = None,
    ) -> str:
        """Save a query for the team's /report, when asked."""
        name = one_line(name)
        if not 0 < len(name) <= MAX_NAME_CHARS or len(sql) > MAX_SQL_CHARS:
            raise ToolError(f"the name needs 1 to {MAX_NAME_CHARS} characters, and the SQL {MAX_SQL_CHARS} at most.")
        if one_line(sql) != " ".join(sql.split()):
            raise ToolError("the SQL holds invisible characters, which whoever approves it could not see. Remove them.")
        new = Report(name=name, sql=sql, database=self.library.database(database, context), chart=chart, format=format)
        may_read = reader(self.library.databases, context)
        while True:
            contents = await self.library.shelf.read()
            old = _named(name, contents.reports)
            if old and not may_read(old):
                raise ToolError("that name is taken. Choose another.")
            batch = Batch()
            await self.library.add(batch, contents, context, new, old)
            if not context.approval:
                await self.library.ask(context, await self._preview(new, old, context), old)
            if await self.library.shelf.store.commit(batch):
                return f"Saved. It runs with: /report {name}"

    async def show_query(
        self,
        context: Context,
        sql: str,
        database: str,
        title: str | None = None,
        chart: ChartKind | None = None,
        format: FileFormat | None = None,
        rows: bool = True,
        in_doubt: bool = False,
    ) -> Result:
        """What /report and a result's buttons run: any of a query's rows, its chart and its file."""
        context = replace(context, grant=None)
        result = Result("")
        if rows:
            result = await self._readers.run(direct_call("query_db", sql=sql, database=database), context)
        is_empty = result.table is not None and not result.table.rows
        calls = []
        if chart and not is_empty:
            calls.append(direct_call("chart_query", sql=sql, database=database, kind=chart, title=title))
        if format and not is_empty:
            calls.append(direct_call("export_query", sql=sql, database=database, format=format, name=title))
        files = list(result.files)
        notices = [result.notice]
        for call in calls:
            try:
                made = await self._readers.run(call, context)
            except ToolError as error:  # the rows are still worth having
                notices.append(f"Error: {error}")
            else:
                files += made.files
                notices.append(made.notice)
        if in_doubt:
            notices.insert(0, say(context.language, "report_in_doubt"))
        return replace(result, files=files, notice="\n".join(dict.fromkeys(filter(None, notices))))

    async def _preview(self, new: Report, old: Report | None, context: Context) -> str:
        """Tries it first, so that nobody is asked to approve a broken one."""
        language = context.language
        trial = await self.run(new.model_copy(update={"format": None}), context)
        rows = len(trial.table.rows) if trial.table else 0
        if new.chart and rows and not trial.files:
            raise ToolError(f"not saved, since its chart failed. {trial.notice}")
        about = " · ".join(filter(None, [new.name, f"@{new.database}", new.chart, new.format]))
        now = say(language, "rows_cut" if trial.truncated else "rows", n=rows)
        preview = say(language, "report_preview", about=about, sql=new.sql, now=now)
        if old:
            preview += say(language, "replaces_entry", id=old.id, by=old.by, text=old.sql)
        return "\n\n".join([preview, *dates.date_warnings(new.sql, self.library.today(), language)])


def _named(name: str, reports: Sequence[Report]) -> Report | None:
    by_name = {report.name.casefold(): report for report in reports}
    wanted = one_line(name).casefold()
    return by_name.get(wanted) or by_name.get(wanted.strip("\"'“”‘’「」"))
