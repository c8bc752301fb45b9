"""/report, and the buttons under a result. A tap runs the query again, with the rights of whoever tapped."""

import json
import re
import secrets

from bot.agent.messages import Call
from bot.agent.tools import Context, Result, ToolError
from bot.chat.conversation import Conversation
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Table
from bot.display.texts import say
from bot.knowledge.listing import Listing
from bot.knowledge.reports.toolset import Reports, show_call
from bot.store import queries
from bot.store.connection import Batch
from bot.store.knowledge import ChartKind, Report, ShelfContents
from bot.store.outbox import Button
from bot.store.queries import KeptQuery


class ReportCommands(Feature):
    def __init__(self, reports: Reports, listing: Listing, conversation: Conversation, keep_seconds: int) -> None:
        self._reports = reports
        self._shelf = reports.library.shelf
        self._listing = listing
        self._conversation = conversation
        self._keep_seconds = keep_seconds
        self.commands = {"report": self._report}
        self.taps = {"report": self._run, "vouch": self._vouch, "chart": self._send_file, "format": self._send_file}

    def buttons(self, batch: Batch, call: Call, result: Result, context: Context) -> list[Button]:
        """For the result of a typed call."""
        if call.name not in ("query_db", "show_query") or not (result.table and result.table.rows):
            return []
        arguments = json.loads(call.arguments)
        # The default database of whoever taps may be another.
        database = self._reports.library.databases.resolve(arguments.get("database"), context)[0]
        query = KeptQuery(
            id=secrets.token_hex(6), sql=arguments["sql"], database=database, title=arguments.get("title")
        )
        queries.keep(batch, context.chat, query, self._keep_seconds)
        buttons = []
        chart = _chart_for(result.table)
        if chart and not arguments.get("chart"):
            buttons.append(Button(say(context.language, "as_chart"), f"chart:{query.id} {chart}"))
        if not arguments.get("format"):
            buttons.append(Button(say(context.language, "as_sheet"), f"format:{query.id} xlsx"))
        return buttons

    async def _report(self, exchange: Exchange) -> None:
        name = exchange.incoming.text
        if report := await self._reports.find(name, Context(exchange.person)):
            self._enqueue(exchange, report)
            return
        page = await self._listing.page(exchange, "reports", name)
        exchange.require(bool(page.blocks), "no_such_report" if name else "no_reports")
        exchange.show(*page.blocks, buttons=page.buttons)

    async def _run(self, exchange: Exchange) -> None:
        report = self._tapped(exchange, await self._shelf.read())
        self._enqueue(exchange, report)
        exchange.toast = report.name

    async def _vouch(self, exchange: Exchange) -> None:
        contents = await self._shelf.read()
        report = self._tapped(exchange, contents)
        exchange.require(exchange.person.operates, "needs_operator")
        self._shelf.expect(exchange.batch, contents)
        self._shelf.change(exchange.batch, save=[report.model_copy(update={"in_doubt": False})])
        exchange.audit("approved", f"/report {report.name}")
        exchange.tell("report_vouched", name=report.name)

    async def _send_file(self, exchange: Exchange) -> None:
        id_, _, kind = exchange.incoming.text.partition(" ")
        query = await queries.find(self._shelf.store, exchange.chat.key, id_)
        if not query:
            raise Declined(exchange.words("result_gone"))
        wanted = {exchange.incoming.verb: kind}
        call = show_call(sql=query.sql, database=query.database, title=query.title, rows=False, **wanted)
        self._conversation.enqueue(exchange, query.sql, call)

    def _enqueue(self, exchange: Exchange, report: Report) -> None:
        try:
            call = self._reports.call(report)
        except ToolError as error:
            raise Declined(f"Error: {error}") from None
        self._conversation.enqueue(exchange, report.name, call)

    def _tapped(self, exchange: Exchange, contents: ShelfContents) -> Report:
        report = self._listing.tapped(exchange, contents)
        if not isinstance(report, Report):
            raise Declined(exchange.words("entry_gone"))
        return report


def _chart_for(table: Table) -> ChartKind | None:
    """There is one if the last column holds numbers."""
    values = [row[-1] for row in table.rows if row[-1]]
    if len(table.columns) < 2 or len(values) < 2:
        return None
    if not all(re.fullmatch(r"[-+\d.,eE]+", value) for value in values):
        return None
    is_dated = re.match(r"\d{4}-\d\d", table.rows[-1][0] or "")
    return "line" if is_dated else "bar"
