"""Commands that change something. The owner lists them word for word, and each run needs a person's approval."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from typing import IO

from bot.outpost.output import Capture, Output
from bot.outpost.parser import Command, parse, untype
from bot.outpost.policy import PATH
from bot.outpost.protocol import Refused, Response

Argv = tuple[str, ...]


def read_action(entry: str) -> Argv:
    try:
        pipelines = parse(untype(entry))
    except Refused as error:
        raise ValueError(f"{entry!r}: {error}") from None
    words = pipelines[0].commands[0].words
    if [pipeline.commands for pipeline in pipelines] != [[Command(words)]] or any(word.pattern for word in words):
        raise ValueError(
            f"{entry!r}: an action is one program and its arguments, with no pipe, &&, redirect or "
            "wildcard. Separate actions with ; and put anything longer in a script."
        )
    if "=" in words[0].text or ("/" in words[0].text and not os.path.isabs(words[0].text)):
        raise ValueError(f"{entry!r}: start with a program's name or its absolute path.")
    return tuple(word.text for word in words)


def program_of(argv: Argv) -> str | None:
    return shutil.which(argv[0], path=PATH)


async def run_action(argv: Argv, folder: str, timeout: float) -> Response:
    """Has its own session and writes to files, not pipes, so that it runs to its end even if the bot dies."""
    if not (program := program_of(argv)):
        raise Refused(f"{argv[0]} is not installed in a system folder, so nothing ran. Tell the owner.")
    environment = {name: os.environ[name] for name in ("HOME", "USER", "TZ", "XDG_RUNTIME_DIR") if name in os.environ}
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                argv,
                executable=program,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=environment | {"PATH": PATH, "LANG": "C.UTF-8"},
                start_new_session=True,
            )
        except OSError as error:
            raise Refused(f"{argv[0]} could not start, so nothing ran: {error}. Tell the owner.") from None
        if not (finished := await _ends(process, timeout)):
            for ending in (signal.SIGTERM, signal.SIGKILL):  # sudo passes the first on, and cannot pass the second
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, ending)
                await _ends(process, 2)
        output = Output()
        _read_ends(stdout, output.stdout)
        _read_ends(stderr, output.stderr)
    if not finished:
        return output.late(
            f"the action was stopped after {timeout:g} s, and may have taken effect in part. Check first."
        )
    output.notes += ["The action ran and succeeded."] if process.returncode == 0 else []
    return output.done(process.returncode if process.returncode >= 0 else 128 - process.returncode)


async def _ends(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Polls, because asyncio would kill its own subprocess at shutdown, and a waiting thread would delay it."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return process.returncode is not None


def _read_ends(file: IO[bytes], capture: Capture) -> None:
    size = os.fstat(file.fileno()).st_size
    capture.add(os.pread(file.fileno(), capture.half, 0))
    capture.add(os.pread(file.fileno(), capture.half, max(capture.half, size - capture.half)))
    capture.size = size
