"""ss -p and netstat -p, whose column of processes is filled in from outside the confinement."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from bot.outpost import installed
from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.programs import ordinary
from bot.outpost.programs.open_files import OpenFile, SocketEnd, open_files, open_sockets
from bot.outpost.steps import Stage, text_filter

WITH_PROCESSES = ("-p", "--processes", "--program")
_ADDRESSES = re.compile(r"\s\[?(?P<host>\S+?)\]?(?:%[^\s\]]+)?\]?:(?P<port>\d+)\s+\S+:(?P<remote_port>\d+|\*)(?!\S)")


class _SocketKey(NamedTuple):
    protocol: str
    local: SocketEnd
    remote_port: int


def plan(call: Invocation) -> Stage:
    if not call.options.has(*WITH_PROCESSES):
        return ordinary.plan(call)
    if installed.is_busybox(call.name):  # it may have been built without the option
        call = replace(call, options=call.options.without(*WITH_PROCESSES))
    return Stage([[call.step(call.argv([*call.start, "-n"])), text_filter(_with_owners)]])


def _with_owners(lines: Iterable[str], output: CommandOutput) -> Iterator[str]:
    owners = _owners()
    for line in lines:
        addresses = _ADDRESSES.search(line)
        if not addresses or "users:" in line:
            yield line
            continue
        owner = _owner(line, addresses, owners)
        if owner:
            yield f'{line.rstrip().removesuffix(" -")} users:(("{owner.command}",pid={owner.pid},fd={owner.fd}))\n'
            continue
        if "LISTEN" in line:
            output.notes.append(
                "Some sockets belong to processes hidden from this user; ss -e shows their uid and unit."
            )
        yield line


def _owners() -> dict[_SocketKey, OpenFile]:
    sockets = open_sockets()
    owners = {}
    for file in open_files([]):
        if found := sockets.get(file.target):
            owners[_SocketKey(found.protocol, found.local, found.remote.port)] = file
    return owners


def _owner(line: str, addresses: re.Match[str], owners: dict[_SocketKey, OpenFile]) -> OpenFile | None:
    host = "::" if addresses["host"] == "*" else addresses["host"]
    local = SocketEnd(host, int(addresses["port"]))
    remote_port = 0 if addresses["remote_port"] == "*" else int(addresses["remote_port"])
    over_tcp = owners.get(_SocketKey("tcp", local, remote_port))
    over_udp = owners.get(_SocketKey("udp", local, remote_port))
    if line.startswith(("udp", "UNCONN")):
        return over_udp
    if line.startswith("ESTAB"):  # ss names no protocol when it was asked for only one
        return over_tcp or over_udp
    return over_tcp
