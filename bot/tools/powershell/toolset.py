"""The run_powershell tool: a new process runs checked.ps1 for each call, and asks here before it opens a file."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
import tomllib
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE
from urllib.parse import unquote

from bot.agent.tools import Context, Result, TimedOut, Tool, ToolError, tool_of
from bot.agent.toolset import Finding, Toolset
from bot.display.texts import say
from bot.hosts.output import describe
from bot.outpost.config import Config
from bot.outpost.files import Files, Unreadable
from bot.outpost.output import Output
from bot.outpost.protocol import Response
from bot.sandbox.slots import Slots

PROCESSES, FIRST_WAIT_SECONDS, MAX_NOTES = 4, 3, 10
# The script comes through standard input: Windows limits a command line, and its execution policy stops script files.
_START = "& ([scriptblock]::Create((ConvertFrom-Json ([Console]::In.ReadLine()))))"
_OPTIONS = ("-NoLogo", "-NoProfile", "-NonInteractive", "-InputFormat", "None", "-Command", _START)
_SECOND_NAME = re.compile(r"~\d|(?<!^.):|[. ](\\|$)")  # on Windows: a short name, a stream, or an ignored ending


class PowerShell(Toolset):
    title = "PowerShell"

    def __init__(self, program: str, added: Sequence[str], config: Config) -> None:
        """`config` is this machine's, for commands: the same roots, protected files and deadline apply."""
        self._program, self._config = os.path.expanduser(program), config
        self._windows = program.lower().endswith(".exe")
        self._script = Path(__file__).with_name("checked.ps1").read_text("ascii")
        self._policy = tomllib.loads(Path(__file__).with_name("policy.toml").read_text("ascii"))
        self._policy["added"] = added
        self._slots, self._tool = Slots(PROCESSES), tool_of(self.run_powershell)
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
        return f"run_powershell: {self._survey.result()[0][1]}" if self._survey.done() else ""

    async def check(self) -> list[Finding]:
        try:
            response = await self._run(None, "")
        except ToolError as error:
            return [("FAIL", str(error))]
        notes: list[Finding] = [("note", line) for line in response.stderr.splitlines()]
        return [("ok", response.stdout.strip()), *notes]

    async def run_powershell(self, command: str, context: Context) -> Result:
        """Run read-only PowerShell: listed cmdlets with literal values, joined by | or ;. In { } only $_.Property,
        comparisons and arithmetic. No programs, variables, methods, (subexpressions) or redirects."""
        async with self._slots.take(context.chat):
            response = await self._run(command, str(context.uploads.absolute() / "text") if context.uploads else "")
        partial = response.exit_code or response.stderr or response.truncated
        return Result(describe(response), notice=say(context.language, "powershell_partial") if partial else "")

    async def _run(self, line: str | None, uploads: str) -> Response:
        config, output = self._config, Output()
        files = Files(config.roots, config.protected, config.policy["files"], uploads)
        try:
            async with asyncio.timeout(config.timeout):
                roots = [await asyncio.to_thread(_wsl_path, "-w", r) if self._windows else r for r in config.roots]
                request = {"line": line, "roots": roots, "seconds": config.timeout, "policy": self._policy}
                response = output.done(await self._converse(json.dumps(request), files, output))
        except TimeoutError:
            raise TimedOut(describe(output.late(f"PowerShell timed out after {config.timeout:g} s."))) from None
        except (OSError, Unreadable) as error:
            raise ToolError(f"PowerShell could not be started: {error}. The owner sets POWERSHELL.") from None
        if (response.exit_code or response.stderr) and not response.stdout.strip():
            raise ToolError(describe(response).removeprefix("[stderr]\n"))
        return response

    async def _converse(self, request: str, files: Files, output: Output) -> int:
        env = {name: os.environ[name] for name in self._policy["inherited"] if name in os.environ} | self._policy["env"]
        process = await asyncio.create_subprocess_exec(
            self._program, *_OPTIONS, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, limit=1 << 20
        )
        assert process.stdin and process.stdout and process.stderr
        collecting = asyncio.create_task(_collect(process.stdout, output))
        try:
            process.stdin.write(f"{json.dumps(self._script)}\n{request}\n".encode())
            async for line in process.stderr:
                match line.decode(errors="replace").split():
                    case ["pocketops", "read", path]:
                        refusal = await asyncio.to_thread(refusal_of, unquote(path), files, self._windows)
                        output.stderr.add(f"{refusal}\n".encode(errors="replace") if refusal else b"")
                        process.stdin.write(b"no\n" if refusal else b"yes\n")
                    case ["pocketops", "folder"]:
                        output.notes.append("folders were passed over; Get-ChildItem -Recurse -File gives their files")
                    case _:
                        output.stderr.add(line)
            output.notes += files.notes[:MAX_NOTES]
            return await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            process.stdin.close()
            await asyncio.gather(collecting, process.wait())


async def _collect(stream: asyncio.StreamReader, output: Output) -> None:
    while data := await stream.read(1 << 16):
        output.stdout.add(data)


def refusal_of(path: str, files: Files, windows: bool) -> str:
    """Why the rules of commands bar this full path, as PowerShell writes it, or "". It blocks on the disk."""
    if _SECOND_NAME.search(path) if windows else "\\" in path:  # pwsh would take a backslash for a slash
        return f"{path} could stand for another file, so it is not readable. Use the file's full name."
    try:
        source = files.check(_wsl_path("-u", path) if windows else path, "/")
    except Unreadable as refusal:
        return str(refusal)
    if source.packer:
        files.notes.append(f"{path} is compressed, so PowerShell cannot see its text. Use zgrep in run_command.")
    if source.encoding == "GB18030":
        files.notes.append(f"{path} is not UTF-8, so its text is right only with an -Encoding such as gb18030.")
    upload = os.path.join(files.uploads, os.path.basename(source.real))
    if files.uploads and os.path.isfile(upload) and os.path.realpath(upload) != source.real:
        files.notes.append(f"{path} is the server's file. For the upload of that name, use run_command.")
    return "" if source.identity or source.kernel else f"{path} cannot be opened by the bot's user."


def _wsl_path(direction: str, path: str) -> str:
    if (done := subprocess.run(["wslpath", direction, path], capture_output=True)).returncode:
        raise Unreadable(f"wslpath cannot translate {path} between Windows and WSL.")
    return os.fsdecode(done.stdout).removesuffix("\n")
