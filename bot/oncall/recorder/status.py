"""/status. It reads only what was recorded, so it needs no model and a dead host cannot hold it up."""

import logging
import time

from bot.agent.spans import Span
from bot.agent.tools import ToolError
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text, clip
from bot.display.texts import say
from bot.hosts.fleet import Fleet
from bot.hosts.several import some
from bot.oncall.recorder.chart import HistoryChart
from bot.oncall.recorder.past import Archive
from bot.oncall.recorder.scribe import longest_pause
from bot.oncall.recorder.standing import StatusScreen
from bot.store import outbox
from bot.store.connection import DAY, Batch
from bot.store.outbox import Post
from bot.store.work import Lease

log = logging.getLogger(__name__)


class HostStatus(Feature):
    for_operators = ("status",)

    def __init__(self, fleet: Fleet, archive: Archive, chart: HistoryChart) -> None:
        self._fleet = fleet
        self._archive = archive
        self._chart = chart
        self.commands = {"status": self._show}
        self.jobs = {"status_chart": self._send_chart}

    async def _show(self, exchange: Exchange) -> None:
        exchange.require(exchange.person.operates, "needs_operator")
        exchange.require(bool(self._archive.every), "status_off")
        wanted = exchange.incoming.text.strip()
        try:
            names = [host.name for host in self._fleet.select(wanted or "all")]
        except ToolError:
            known = some([host.name for host in self._fleet.select("all")], 20)
            raise Declined(exchange.words("status_unknown", name=clip(wanted, 80), hosts=known)) from None
        states = await self._archive.recordings.states(names)
        language = "zh" if exchange.incoming.language.lower().startswith("zh") else "en"
        screen = StatusScreen(language, longest_pause(self._archive.every))
        if not wanted or len(names) > 1:
            exchange.show(Text(screen.of_all(states)))
            return
        (host,) = names
        exchange.show(Text(screen.of_one(host, states[host])))
        if states[host].sample and not exchange.crowded:
            exchange.batch.wake(f"status_chart:{exchange.chat.key} {language} {host}")  # drawing takes a second

    async def _send_chart(self, lease: Lease) -> None:
        chat, language, host = lease.subject.split(" ", 2)
        now = time.time()
        past = await self._archive.stored(host, Span(now - DAY, now))
        batch = Batch()
        try:
            chart = await self._chart.draw([past], language)
        except (ToolError, OSError) as error:
            log.info("%s has no chart: %s", host, error)
            outbox.send(batch, chat, Post(blocks=[Text(say(language, "history_no_chart"), "italic")], silent=True))
        else:
            outbox.upload(batch, chat, Post(file=chart.picture, language=language, silent=True))
        await lease.write(batch, release=True)
