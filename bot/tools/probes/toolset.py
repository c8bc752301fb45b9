"""The probe tool."""

from collections.abc import Sequence

from bot.agent.tools import Context, Result, Tool, tool_of
from bot.agent.toolset import Toolset
from bot.hosts.fleet import Fleet
from bot.hosts.several import some
from bot.outpost.protocol import Request


class Probes(Toolset):
    def __init__(self, fleet: Fleet, targets: Sequence[str]) -> None:
        self._fleet = fleet
        self._listed = f"Targets that probe takes without approval: {some(targets, 30)}" if targets else ""
        self._tool = tool_of(self.probe)

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._fleet.offer(self._tool)] if context.person.operates else []

    def example(self, context: Context) -> str:
        return "example_probes" if context.person.operates and self._listed else ""

    async def prompt(self, context: Context) -> str:
        return self._listed if context.person.operates else ""

    async def probe(self, target: str, context: Context, host: str | None = None) -> Result:
        """GET a URL (status, timings, certificate, start of the body) or connect to host:port. The user approves."""
        return await self._fleet.ask(host, Request("probe", target), context)
