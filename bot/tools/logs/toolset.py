"""The read_logs tool. A host makes the digest; here the hosts' digests become one text."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Annotated

from pydantic import Field

from bot.agent.spans import read_span
from bot.agent.tools import Context, Result, Tool, tool_of
from bot.agent.toolset import Toolset
from bot.hosts.fleet import Fleet
from bot.outpost.digest.records import DigestOrder
from bot.outpost.protocol import Request
from bot.settings import Settings
from bot.tools.logs.results import DigestWriter
from bot.tools.logs.style import DigestStyle

READING_SHARE = 0.6  # of TOOL_TIMEOUT, which leaves the host time to say what it has


class Logs(Toolset):
    def __init__(self, fleet: Fleet, settings: Settings, mask: Callable[[str], str]) -> None:
        self._fleet = fleet
        self._zone = settings.timezone
        self._seconds = settings.tool_timeout * READING_SHARE
        self._mask = mask
        self._tool = tool_of(self.read_logs).without("seconds")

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
        seconds: Annotated[float | None, Field(gt=0)] = None,  # for a briefing, which cannot wait long
    ) -> Result:
        """Digest logs of any size, rotated files too: each pattern once, what is new or surged first; statuses and
        latency by route. source: a path, glob or folder, all, journal, journal:UNIT or container:NAME. start, end:
        -6h or ISO; the last hour by default. match: a regex."""

        span = read_span(start, end, self._zone)
        until_now = (end or "now").strip() == "now"
        allowed = min(seconds or self._seconds, self._seconds)
        order = DigestOrder(source, span.start, span.end, allowed, match or "", until_now)
        answered = await self._fleet.ask(host, Request("task", "digest", arguments=asdict(order)), context)
        writer = DigestWriter(DigestStyle(span, self._zone, self._mask), order.match, context.language)
        return await asyncio.to_thread(writer.result, answered)
