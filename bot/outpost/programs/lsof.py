"""Stands in for lsof and lslocks, which see nothing from inside the confinement."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from bot.outpost.disk import is_below
from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.programs.open_files import OpenFile, OpenSocket, command_of, open_files, open_sockets
from bot.outpost.protocol import Refused
from bot.outpost.steps import Stage, text_filter

_LOCK = re.compile(
    r"(?P<waits>-> +)?(?P<kind>[A-Z]+) +\S+ +(?P<mode>\S+) +(?P<pid>-?\d+) +(?P<file>[0-9a-f]+:[0-9a-f]+:\d+)"
)


@dataclass(frozen=True)
class _Wanted:
    """A file must meet all that is set, as with lsof -a."""

    pids: list[str]
    commands: tuple[str, ...]  # the starts of their names
    paths: list[str]
    deleted: bool
    sockets: bool
    protocol: str
    port: str
    state: str
    only_pids: bool


def plan(call: Invocation) -> Stage:
    names = [text for text in call.texts if text not in ("+L1", "+D", "+d")]
    if any(name.startswith("+") for name in names):
        raise Refused(f"lsof: this form is not allowed. {call.program.hint}")
    protocol, _, port = "".join(call.options.values("-i")).lower().partition(":")
    wanted = _Wanted(
        pids=[pid for value in call.options.values("-p") for pid in value.split(",")],
        commands=tuple(call.options.values("-c")),
        paths=[os.path.realpath(call.around.files.reach(name, call.folder)) for name in names],
        deleted="+L1" in call.texts,
        sockets=call.options.has("-i"),
        protocol=protocol,
        port=port,
        state="".join(call.options.values("-s")).upper().partition(":")[2],
        only_pids=call.options.has("-t"),
    )
    return Stage([[text_filter(partial(_lsof, wanted))]])


def _lsof(wanted: _Wanted, _: Iterable[str], output: CommandOutput) -> Iterator[str]:
    sockets = open_sockets()
    files = [file for file in open_files(output.notes, wanted.pids) if _meets(wanted, file, sockets.get(file.target))]
    if wanted.only_pids:
        yield from dict.fromkeys(f"{file.pid}\n" for file in files)
    elif wanted.deleted:
        yield from _largest_first(files)
    else:
        yield "COMMAND PID FD NAME\n"
        for file in files:
            name = _described(sockets[file.target]) if file.target in sockets else file.target
            yield f"{file.command} {file.pid} {file.fd} {name}\n"


def _meets(wanted: _Wanted, file: OpenFile, socket: OpenSocket | None) -> bool:
    if wanted.commands and not file.command.startswith(wanted.commands):
        return False
    if wanted.deleted and (not file.target.endswith(" (deleted)") or file.target.startswith("/memfd:")):
        return False
    path = file.target.removesuffix(" (deleted)")
    if wanted.paths and not any(is_below(path, each) for each in wanted.paths):
        return False
    if not wanted.sockets:
        return True
    if not socket or wanted.protocol not in ("", socket.protocol) or wanted.state not in ("", socket.state):
        return False
    return not wanted.port or int(wanted.port) in (socket.local.port, socket.remote.port)


def _described(socket: OpenSocket) -> str:
    ends = "->".join(str(end) for end in (socket.local, socket.remote) if end.port)
    return f"{socket.protocol.upper()} {ends} ({socket.state})"


def _largest_first(files: list[OpenFile]) -> Iterator[str]:
    """Empty temporary files can outnumber what the output has room for."""
    sizes = {}
    for file in files:
        with contextlib.suppress(OSError):
            found = os.stat(f"/proc/{file.pid}/fd/{file.fd}")
            if stat.S_ISREG(found.st_mode):
                sizes[file] = found.st_size
    yield "COMMAND PID FD SIZE NAME\n"
    for file in sorted(sizes, key=lambda each: sizes[each], reverse=True):
        yield f"{file.command} {file.pid} {file.fd} {sizes[file]} {file.target}\n"


def plan_locks(call: Invocation) -> Stage:
    return Stage([[text_filter(partial(_locks, call.options.values("-p")))]])


def _locks(pids: list[str], _: Iterable[str], output: CommandOutput) -> Iterator[str]:
    with open("/proc/locks") as table:
        locks = list(_LOCK.finditer(table.read()))
    paths = _locked_paths(sorted({lock["pid"] for lock in locks}), output)
    yield "COMMAND PID TYPE MODE STATE PATH\n"
    for lock in locks:
        if pids and lock["pid"] not in pids:
            continue
        command = "?"
        with contextlib.suppress(OSError):
            command = command_of(lock["pid"])
        state = "waits" if lock["waits"] else "holds"
        path = paths.get(lock["file"], f"(device and inode {lock['file']})")
        yield f"{command} {lock['pid']} {lock['kind']} {lock['mode']} {state} {path}\n"


def _locked_paths(pids: list[str], output: CommandOutput) -> dict[str, str]:
    """By the device and inode that /proc/locks gives."""
    paths: dict[str, str] = {}
    if not pids:
        return paths
    if not all(os.path.isdir(f"/proc/{pid}") for pid in pids):  # a lock can outlive the process that took it
        pids = []
    for file in open_files(output.notes, pids):
        with contextlib.suppress(OSError), open(f"/proc/{file.pid}/fdinfo/{file.fd}") as details:
            for lock in _LOCK.finditer(details.read()):
                paths[lock["file"]] = file.target
    return paths
