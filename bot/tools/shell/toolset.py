"""The run_command tool."""

import json
import logging
import os
from collections.abc import Sequence

from bot.agent.tools import Context, Person, Result, Tool, tool_of
from bot.agent.toolset import Finding, Toolset
from bot.hosts.fleet import Fleet
from bot.outpost.outpost import Outpost
from bot.outpost.protocol import Request

log = logging.getLogger(__name__)


class Shell(Toolset):
    title = "Commands"

    def __init__(self, fleet: Fleet, outpost: Outpost) -> None:
        self._fleet = fleet
        self._outpost = outpost
        self._tool = tool_of(self.run_command, outpost.details)

    def tools(self, context: Context) -> Sequence[Tool]:
        return [self._fleet.offer(self._tool)] if context.person.operates else []

    async def run_command(self, command: str, context: Context, host: str | None = None) -> Result:
        """Run read-only diagnostics on the host. Supports | && || ; quotes, globs, cd, <file, 2>&1, 2>/dev/null.
        No $variables, $(…), loops, writing or network."""
        return await self._fleet.ask(host, Request("command", command), context)

    def example(self, context: Context) -> str:
        return "example_commands" if context.person.operates else ""

    async def prompt(self, context: Context) -> str:
        if not context.uploads or not context.person.operates:
            return ""
        files = sorted(path.name for path in context.uploads.glob("text/*"))
        return f"Uploaded text files, for run_command: {json.dumps(files, ensure_ascii=False)}" if files else ""

    async def start(self) -> None:
        for notice in await self._outpost.notices():
            log.warning("%s", notice)

    async def check(self) -> list[Finding]:
        await self.run_command("uname", Context(Person(0, "owner")))
        notices = await self._outpost.notices()
        if os.geteuid() == 0:
            notices.append("the bot runs as root, and so would its actions. Prefer an ordinary account.")
        findings: list[Finding] = [("ok", f"a command ran under: {self._outpost.confinement}.")]
        return findings + [("note", text) for text in notices]
