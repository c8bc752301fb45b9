"""Runs an action that was approved. It has its own session and writes to files, so it ends even if the bot dies."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from typing import IO

from bot.outpost import disk, installed
from bot.outpost.actions import Argv
from bot.outpost.output import Capture, CommandOutput
from bot.outpost.protocol import Refused, Response

ROOM_BYTES = 16 << 20  # that the disk must have free to take the output
READ_BYTES = 1 << 20  # from each end of the output
DISK_SECONDS = 10
PASSED_ON = ("HOME", "USER", "TZ", "XDG_RUNTIME_DIR")


@dataclass(frozen=True)
class _Started:
    process: subprocess.Popen[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]


async def run_action(argv: Argv, folder: str, timeout: float) -> Response:
    try:
        started = await disk.in_thread(partial(_start, argv, folder), DISK_SECONDS)
    except disk.Overdue as error:
        return Response("unknown", f"the action may still start: {error} Check before repeating it.")
    finished = await _ends(started.process, timeout)
    if not finished:
        await _stop(started.process)
    try:
        output = await disk.in_thread(partial(_collect, started), DISK_SECONDS)
    except disk.Hung as error:
        output = CommandOutput()
        output.cannot_see(f"the action's output could not be read: {error}")
    if not finished:
        return output.late(
            f"the action was stopped after {timeout:g} s, and may have taken effect in part. Check first."
        )
    status = started.process.returncode
    if status == 0:
        output.notes.append("The action ran and succeeded.")
    return output.done(status if status >= 0 else 128 - status)


def _start(argv: Argv, folder: str) -> _Started:
    program = installed.path_of(argv[0])
    if not program:
        raise Refused(f"{argv[0]} is not installed in a system folder, so nothing ran. Tell the owner.")
    environment = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    environment |= {"PATH": installed.search_path(), "LANG": "C.UTF-8"}
    with contextlib.ExitStack() as on_failure:
        stdout = on_failure.enter_context(_spool())
        stderr = on_failure.enter_context(_spool())
        try:
            process = subprocess.Popen(
                argv,
                executable=program,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise Refused(f"{argv[0]} could not start, so nothing ran: {error}. Tell the owner.") from None
        on_failure.pop_all()
    return _Started(process, stdout, stderr)


def _spool() -> IO[bytes]:
    """In memory if the disk is full: the action may be the one that frees it."""
    with contextlib.suppress(OSError):
        if not hasattr(os, "memfd_create") or shutil.disk_usage(tempfile.gettempdir()).free > ROOM_BYTES:
            return tempfile.TemporaryFile()
    return open(os.memfd_create("output"), "w+b")


async def _ends(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Polls, because asyncio would kill its own subprocess at shutdown."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        await asyncio.sleep(0.02)
    return process.returncode is not None


async def _stop(process: subprocess.Popen[bytes]) -> None:
    for ending in (signal.SIGTERM, signal.SIGKILL):  # sudo passes the first on, and cannot pass the second
        with contextlib.suppress(OSError):
            os.killpg(process.pid, ending)
        await _ends(process, 2)


def _collect(started: _Started) -> CommandOutput:
    output = CommandOutput()
    _read_ends(started.stdout, output.stdout)
    _read_ends(started.stderr, output.stderr)
    return output


def _read_ends(file: IO[bytes], capture: Capture) -> None:
    with file:
        size = os.fstat(file.fileno()).st_size
        end_at = max(READ_BYTES, size - READ_BYTES)
        capture.add(os.pread(file.fileno(), READ_BYTES, 0))
        capture.skip(end_at - READ_BYTES)
        capture.add(os.pread(file.fileno(), READ_BYTES, end_at))
