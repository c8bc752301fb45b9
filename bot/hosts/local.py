"""The machine that this process runs on."""

from dataclasses import dataclass, replace

from bot.agent.tools import Arguments, Context, Result, Tool
from bot.hosts.host import signed
from bot.outpost.outpost import Outpost
from bot.outpost.protocol import Request, Response


@dataclass
class LocalHost:
    name: str
    outpost: Outpost

    async def ask(self, request: Request, context: Context) -> Response:
        uploads = str(context.uploads.absolute() / "text") if context.uploads else ""
        return await self.outpost.handle(replace(request, uploads=uploads))

    async def run(self, tool: Tool, arguments: Arguments, context: Context) -> Result:
        if not context.person.operates:  # an analyst is told nothing of hosts
            return await tool.run(arguments, context)
        return await signed(self.name, tool.run(arguments, context))
