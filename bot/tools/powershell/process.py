"""One PowerShell process. It runs checked.ps1, which asks here before it opens a file."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from subprocess import PIPE
from typing import Any
from urllib.parse import unquote

from bot.outpost import disk
from bot.outpost.output import CommandOutput
from bot.tools.powershell.gate import FileGate

MAX_LINE_BYTES = 1 << 20

# The script comes through standard input: Windows limits a command line, and its execution policy stops script files.
_SCRIPT = Path(__file__).with_name("checked.ps1").read_text("ascii")
_START = "& ([scriptblock]::Create((ConvertFrom-Json ([Console]::In.ReadLine()))))"
_OPTIONS = ("-NoLogo", "-NoProfile", "-NonInteractive", "-InputFormat", "None", "-Command", _START)


class PowerShellRun:
    def __init__(self, gate: FileGate, seconds: float) -> None:
        self.output = CommandOutput()
        self.files_read = 0
        self.files_refused = 0
        self._gate = gate
        self._seconds = seconds

    async def finish(self, program: str, env: Mapping[str, str], request: Mapping[str, Any]) -> int:
        """Returns the exit code. The process ends with this call, also when it is cancelled."""
        process = await asyncio.create_subprocess_exec(
            program, *_OPTIONS, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, limit=MAX_LINE_BYTES
        )
        assert process.stdin and process.stdout and process.stderr
        collecting = asyncio.create_task(self._collect(process.stdout))
        try:
            process.stdin.write(f"{json.dumps(_SCRIPT)}\n{json.dumps(request)}\n".encode())
            async for line in process.stderr:
                await self._hear(line, process.stdin)
            return await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            process.stdin.close()
            await asyncio.gather(collecting, process.wait())

    async def _collect(self, stdout: asyncio.StreamReader) -> None:
        while data := await stdout.read(1 << 16):
            self.output.stdout.add(data)

    async def _hear(self, line: bytes, answers: asyncio.StreamWriter) -> None:
        match line.decode(errors="replace").split():
            case ["pocketops", "read", read_as, path]:
                allowed = await self._may_read(unquote(path), read_as)
                answers.write(b"yes\n" if allowed else b"no\n")
            case ["pocketops", "folder"]:
                self.output.notes.append("folders were passed over; Get-ChildItem -Recurse -File gives their files")
            case _:
                self.output.stderr.add(line)

    async def _may_read(self, path: str, read_as: str) -> bool:
        try:
            refusal = await disk.in_thread(lambda: self._gate.refusal(path, read_as), self._seconds)
        except disk.Hung as hung:
            refusal = str(hung)
        if refusal:
            self.files_refused += 1
            self.output.stderr.add(f"{refusal}\n".encode(errors="replace"))
            return False
        self.files_read += 1
        return True
