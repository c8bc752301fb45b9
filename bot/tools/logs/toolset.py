"""The read_logs tool. A host makes the digest; here the hosts' digests become one text."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import asdict

from bot.agent.spans import read_span
from bot.agent.tools import Context, Place, Result, Tool, ToolError, tool_of
from bot.agent.toolset import Toolset
from bot.hosts.fleet import Fleet
from bot.outpost.digest.records import DigestOrder
from bot.outpost.protocol import Request
from bot.settings import Settings
from bot.tools.logs.results import DigestWriter
from bot.tools.logs.style import DigestStyle

READING_SHARE = 0.6  # of TOOL_TIMEOUT, which leaves the host time to say what it has
BRIEF_READING_SECONDS = 3
BRIEF_WAIT_SECONDS = 6


class Logs(Toolset):
    def __init__(self, fleet: Fleet, settings: Settings, mask: Callable[[str], str]) -> None:
        self._fleet = fleet
        self._zone = settings.timezone
        self._seconds = settings.tool_timeout * READING_SHARE
        self._mask = mask
        self._tool = tool_of(self.read_logs).without("brief").without("peers")

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._fleet.offer(self._tool)] if context.person.operates else []

    async def read_logs(
        self,
        source: str,
        context: Context,
        host: str | None = None,
        start: str | None = None,
        end: str | None = None,
        match: str | None = None,
        brief: bool = False,  # for a briefing, which cannot wait long
        peers: str = "",  # and compares with these hosts
    ) -> Result:
        """Digest logs of any size, rotated files too: each pattern once, what is new or surged first; statuses and
        latency by route. source: a path, glob or folder, all, journal, journal:UNIT or container:NAME. start, end:
        -6h or ISO; the last hour by default. match: a regex."""

        span = read_span(start, end, self._zone)
        until_now = (end or "now").strip() == "now"
        seconds = min(self._seconds, BRIEF_READING_SECONDS) if brief else self._seconds
        order = DigestOrder(source, span.start, span.end, seconds, match or "", until_now)
        request = Request("task", "digest", arguments=asdict(order))
        wait = BRIEF_WAIT_SECONDS if brief else None
        hosts = self._fleet.select(host)
        others = [each.name for each in self._fleet.select(peers) if each not in hosts] if peers else []
        names = [each.name for each in hosts] + others
        places = await asyncio.gather(*(self._ask(name, request, context, wait) for name in names))
        writer = DigestWriter(DigestStyle(span, self._zone, self._mask), order.match, context.language, brief, others)
        return await asyncio.to_thread(writer.result, places)

    async def _ask(self, host: str, request: Request, context: Context, wait: float | None) -> Place:
        """Each host is asked by itself, so that one that is hung does not cost a briefing the others' logs."""
        try:
            async with asyncio.timeout(wait):
                return (await self._fleet.ask(host, request, context)).places[0]
        except TimeoutError:
            return Place(host, error=f"it did not answer within {wait} s.", unreachable=True)
        except ToolError as error:
            return error.places[0] if error.places else Place(host, error=str(error))
