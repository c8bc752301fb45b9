"""The run_powershell tool. Each call has a new process, which checks the line before it runs any of it."""

import asyncio
import os
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bot.agent.tools import Context, Result, TimedOut, Tool, ToolError, tool_of
from bot.agent.toolset import Finding, Toolset
from bot.display.texts import say
from bot.hosts.output import decode, describe
from bot.outpost.config import Config
from bot.outpost.files import Files
from bot.outpost.protocol import Response
from bot.outpost.sources import Unreadable
from bot.sandbox.slots import Slots
from bot.tools.powershell.gate import FileGate, wsl_path
from bot.tools.powershell.process import PowerShellRun

PROCESSES = 4
FIRST_WAIT_SECONDS = 3
MAX_NOTES = 10


class PowerShell(Toolset):
    title = "PowerShell"

    def __init__(self, program: str, added: Sequence[str], config: Config) -> None:
        """`config` is this machine's, for commands: the same roots, protected files and deadline apply."""
        self._program = os.path.expanduser(program)
        self._windows = program.lower().endswith(".exe")
        self._config = config
        self._policy = tomllib.loads(Path(__file__).with_name("policy.toml").read_text("ascii"))
        self._policy["added"] = added
        self._slots = Slots(PROCESSES)
        self._tool = tool_of(self.run_powershell)
        self._survey: asyncio.Task[list[Finding]] | None = None

    def tools(self, context: Context) -> list[Tool]:
        return [self._tool] if context.person.operates else []

    async def start(self) -> None:
        self._survey = asyncio.create_task(self.check())

    async def stop(self) -> None:
        if self._survey and self._survey.cancel():
            await asyncio.wait([self._survey])

    def example(self, context: Context) -> str:
        return "example_powershell" if context.person.operates else ""

    async def prompt(self, context: Context) -> str:
        if not (self._survey and context.person.operates):
            return ""
        await asyncio.wait([self._survey], timeout=FIRST_WAIT_SECONDS)
        if not self._survey.done():
            return ""
        _, installation = self._survey.result()[0]
        return f"run_powershell: {installation}"

    async def check(self) -> list[Finding]:
        try:
            response = await self._run(line=None, uploads="")
        except ToolError as error:
            return [("FAIL", str(error))]
        notes: list[Finding] = [("note", line) for line in response.stderr.splitlines()]
        return [("ok", response.stdout.strip()), *notes]

    async def run_powershell(self, command: str, context: Context) -> Result:
        """Run read-only PowerShell: listed cmdlets with literal values, joined by | or ;. In { } only $_.Property,
        comparisons and arithmetic. No programs, variables, methods, (subexpressions) or redirects."""
        uploads = str(context.uploads.absolute() / "text") if context.uploads else ""
        async with self._slots.take(context.chat):
            response = await self._run(command, uploads)
        if response.exit_code or response.stderr or response.truncated:
            return Result(describe(response), notice=say(context.language, "powershell_partial"))
        return Result(describe(response))

    async def _run(self, line: str | None, uploads: str) -> Response:
        """With no line, the script describes its installation."""
        config = self._config
        files = Files(config.roots, config.protected, config.policy["files"], uploads)
        run = PowerShellRun(FileGate(files, self._windows, line or ""), config.timeout)
        try:
            async with asyncio.timeout(config.timeout):
                request = {
                    "line": line,
                    "roots": await self._roots(),
                    "seconds": config.timeout,
                    "policy": self._policy,
                }
                exit_code = await run.finish(self._program, self._environment(), request)
        except TimeoutError:
            raise TimedOut(describe(run.output.late(f"PowerShell timed out after {config.timeout:g} s."))) from None
        except (OSError, Unreadable) as error:
            raise ToolError(f"PowerShell could not be started: {error}. The owner sets POWERSHELL.") from None

        response = run.output.done(exit_code)
        failed = (exit_code or response.stderr) and not response.stdout.strip()
        read_nothing = run.files_refused and not run.files_read  # Measure-Object would still print a count of 0
        if failed or read_nothing:
            raise ToolError(decode(response.stderr).strip() or f"PowerShell ended with exit code {exit_code}.")
        notes = [*response.notes, *files.notes[:MAX_NOTES]]
        if "\ufffd" in response.stdout:
            notes.append("Some bytes are not in the encoding that was used. For Chinese, add -Encoding gb18030.")
        return replace(response, notes=notes)

    async def _roots(self) -> list[str]:
        if not self._windows:
            return list(self._config.roots)
        return [await asyncio.to_thread(wsl_path, "-w", root) for root in self._config.roots]

    def _environment(self) -> dict[str, str]:
        inherited = {name: os.environ[name] for name in self._policy["inherited"] if name in os.environ}
        return {**inherited, **self._policy["env"]}
