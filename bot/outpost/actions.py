"""Commands that change something. The owner lists them, and each run needs a person's approval."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass
from typing import IO

from bot.outpost.output import Capture, Output
from bot.outpost.parser import Command, parse, untype
from bot.outpost.policy import PATH
from bot.outpost.protocol import Refused, Response

Argv = tuple[str, ...]

KINDS = {"{int}": "[0-9]{1,18}", "{name}": "[A-Za-z0-9][A-Za-z0-9_.@-]{0,199}"}
ROOM_BYTES = 16 << 20
_CHOICES = r"\{ *[\w.@:/+=-]+(?: *[,，、] *[\w.@:/+=-]+)+ *\}"
_OR = "\ue000"  # stands for a choice's comma, which the parser would refuse


@dataclass(frozen=True)
class Action:
    template: Argv
    patterns: tuple[str, ...]

    def matches(self, argv: Argv) -> bool:
        return len(argv) == len(self.patterns) and all(map(re.fullmatch, self.patterns, argv))


def spell(argv: Argv) -> str:
    """With as few quotes as will still be read back as the same words."""
    return " ".join(map(_quoted, argv))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", re.sub(_CHOICES + r"|\{(int|name)\}", "x", word)):
        return word
    return f"'{word}'" if "'" not in word else '"' + re.sub(r'([$`"\\])', r"\\\1", word) + '"'


def _pattern(word: str) -> str:
    parts = re.split(rf"(\{{(?:int|name|[^{{}}]*{_OR}[^{{}}]*)\}})", word)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (KINDS.get(part) or f"({re.escape(part[1:-1]).replace(_OR, '|')})" for part in parts[1::2])
    return "".join(parts)


def read_action(entry: str) -> Action:
    try:
        pipelines = parse(
            re.sub(_CHOICES, lambda found: re.sub("[,，、]", _OR, found[0].replace(" ", "")), untype(entry))
        )
    except Refused as error:
        raise ValueError(f"{entry!r}: {error}") from None
    words = pipelines[0].commands[0].words
    if [pipeline.commands for pipeline in pipelines] != [[Command(words)]] or any(word.pattern for word in words):
        raise ValueError(
            f"{entry!r}: an action is one program and its arguments, with no pipe, &&, redirect or "
            "wildcard. Separate actions with ; and put anything longer in a script."
        )
    texts = [word.text for word in words]
    if re.search("[={]", texts[0]) or ("/" in texts[0] and not os.path.isabs(texts[0])):
        raise ValueError(f"{entry!r}: start with a program's name or its absolute path.")
    if unknown := [text for text in texts if re.fullmatch(r"[{｛]\w*[}｝]", text) and text not in (*KINDS, "{}")]:
        raise ValueError(f"{entry!r}: {unknown[0]} is not a kind of value. Use {{int}}, {{name}} or {{one,another}}.")
    return Action(tuple(text.replace(_OR, ",") for text in texts), tuple(map(_pattern, texts)))


def program_of(argv: Argv) -> str | None:
    return shutil.which(argv[0], path=PATH)


async def run_action(argv: Argv, folder: str, timeout: float) -> Response:
    """Has its own session and writes to files, not pipes, so that it runs to its end even if the bot dies."""
    if not (program := program_of(argv)):
        raise Refused(f"{argv[0]} is not installed in a system folder, so nothing ran. Tell the owner.")
    environment = {name: os.environ[name] for name in ("HOME", "USER", "TZ", "XDG_RUNTIME_DIR") if name in os.environ}
    with _spool() as stdout, _spool() as stderr:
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


def _spool() -> IO[bytes]:
    """In memory if the disk is full: the action may be the one that frees it."""
    with contextlib.suppress(OSError):
        if not hasattr(os, "memfd_create") or shutil.disk_usage(tempfile.gettempdir()).free > ROOM_BYTES:
            return tempfile.TemporaryFile()
    return open(os.memfd_create("output"), "w+b")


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
