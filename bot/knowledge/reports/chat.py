"""/report, and the buttons under a result. A tap runs the query again, with the rights of whoever tapped."""

import json
import re
import secrets
from dataclasses import dataclass

from bot.agent.messages import Call
from bot.agent.tools import Context, Result
from bot.chat.conversation import Conversation
from bot.chat.exchange import Exchange
from bot.chat.feature import Feature
from bot.data.sql.databases import Databases
from bot.display.texts import say
from bot.knowledge.listing import Listing
from bot.knowledge.reports.toolset import Reports
from bot.store.chats import Transcripts
from bot.store.connection import Batch
from bot.store.outbox import Button


@dataclass
class ReportCommands(Feature):
    reports: Reports
    listing: Listing
    conversation: Conversation
    databases: Databases
    transcripts: Transcripts

    def __post_init__(self) -> None:
        self.commands = {"report": self._report}
        self.taps = {"report": self._run_tapped, "chart": self._send_file, "format": self._send_file}

    def buttons(self, batch: Batch, call: Call, result: Result, context: Context) -> list[Button]:
        """For the result of a typed call. Its query is kept among the chat's traces."""
        if call.name not in ("query_db", "show_query") or not (result.table and result.table.rows):
            return []
        query, rows = json.loads(call.arguments), result.table.rows
        query["database"] = self.databases.resolve(query.get("database"), context)[0]  # the tapper's default may differ
        self.transcripts(context.chat).keep_trace(batch, id_ := secrets.randbits(48), json.dumps(query))
        buttons = [] if query.get("format") else [Button(say(context.language, "as_sheet"), f"format:{id_} xlsx")]
        numbers = [re.fullmatch(r"[-+\d.,eE]+", row[-1]) for row in rows if len(row) > 1 and row[-1]]
        if len(numbers) > 1 and all(numbers) and not query.get("chart"):
            kind = "line" if re.match(r"\d{4}-\d\d", rows[-1][0] or "") else "bar"
            buttons.insert(0, Button(say(context.language, "as_chart"), f"chart:{id_} {kind}"))
        return buttons

    async def _report(self, exchange: Exchange) -> None:
        if report := await self.reports.find(name := exchange.incoming.text, Context(exchange.person)):
            return self.conversation.enqueue(exchange, report.report, self.reports.call(report))
        blocks, buttons = await self.listing.page(exchange, "reports", name)
        exchange.require(bool(blocks), "no_such_report" if name else "no_reports")
        return exchange.show(*blocks, buttons=buttons)

    async def _run_tapped(self, exchange: Exchange) -> None:
        report = await self.listing.tapped(exchange)
        exchange.require(bool(report.report), "entry_gone")
        self.conversation.enqueue(exchange, report.report, self.reports.call(report))
        exchange.toast = report.report

    async def _send_file(self, exchange: Exchange) -> None:
        id_, _, kind = exchange.incoming.text.partition(" ")
        kept = await self.transcripts(exchange.chat.key).trace(id_) or ""
        exchange.require(kept.startswith("{"), "result_gone")
        query = json.loads(kept) | {"rows": False, "chart": None, "format": None, exchange.incoming.verb: kind}
        self.conversation.enqueue(exchange, query["sql"], Call("direct", "show_query", json.dumps(query)))
