"""The run_command tool."""

from collections.abc import Sequence
from pathlib import Path

from bot.agent.tools import Context, NeedsApproval, Result, Tool, ToolError
from bot.hosts.config import local_config
from bot.hosts.output import decode, describe
from bot.outpost.outpost import Outpost
from bot.outpost.protocol import Request
from bot.sandbox.launcher import Launcher
from bot.settings import Settings


class Commands:
    def __init__(self, settings: Settings, launcher: Launcher, protected: Sequence[Path]) -> None:
        self._outpost = Outpost(local_config(settings, protected), launcher)
        self.confinement, self.notices = self._outpost.confinement, self._outpost.notices
        self.tool = Tool(self.run_command, self._outpost.details, needs_host=lambda _: True)

    async def run_command(self, command: str, context: Context) -> Result:
        """Run read-only diagnostics on the host. Supports | && || ; quotes, globs, cd, <file, 2>&1, 2>/dev/null.
        No $variables, $(…), loops, writing or network."""
        uploads = str(context.uploads.absolute() / "text") if context.uploads else ""
        response = await self._outpost.handle(Request("command", command, context.approval, uploads, context.chat))
        if response.status == "needs_approval":
            raise NeedsApproval(response.text)
        if response.status != "done":
            raise ToolError(describe(response))
        return Result(
            describe(response),
            stdout=decode(response.stdout),
            stderr=decode(response.stderr).rstrip(),
            exit_code=response.exit_code,
            truncated=response.truncated,
        )
