"""docker and podman. Both only talk to a socket here: podman by itself would have to write and start programs."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from bot.outpost import installed
from bot.outpost.invocation import Invocation
from bot.outpost.options import Options
from bot.outpost.output import CommandOutput
from bot.outpost.protocol import Refused
from bot.outpost.steps import Chain, Inquiry, RunFilter, RunProgram, Stage

SERVICE_LABEL = "com.docker.compose.service"


def plan(call: Invocation) -> Stage:
    if call.name.endswith(" compose logs"):
        return _compose_logs(call)
    if is_logs(call):
        return Stage([[logs(call)]])
    return Stage([[_step(call)]])


def is_logs(call: Invocation) -> bool:
    return call.program.special == "container" and call.name.endswith(" logs") and "compose" not in call.name


def logs(call: Invocation) -> RunProgram:
    """A container writes its log to both streams, and a search must see both."""
    return replace(_step(call), merges_stderr=True)


def _step(call: Invocation) -> RunProgram:
    if call.start[0] == "docker" and not _is_podmans_script():
        sockets = ["/var/run/docker.sock", f"/run/user/{os.getuid()}/docker.sock"]
        return replace(call.step(), environment=_address("DOCKER_HOST", sockets))
    sockets = [f"/run/user/{os.getuid()}/podman/podman.sock", "/run/podman/podman.sock"]
    environment = _address("CONTAINER_HOST", sockets)
    if not environment:
        raise Refused(
            "podman is read through its socket, and this account can reach none. The owner runs "
            "systemctl enable --now podman.socket, with --user for a rootless podman."
        )
    # Even as a client it wants these two folders to exist.
    environment |= {"HOME": "/", "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"}
    _, *arguments = call.argv(call.program.on_podman)
    return replace(call.step(["podman", "--remote", *arguments]), environment=environment)


def _is_podmans_script() -> bool:
    """podman-docker's docker is a shell script, which a confined child cannot run."""
    path = installed.path_of("docker")
    if not path or not installed.path_of("podman"):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def _address(variable: str, sockets: list[str]) -> dict[str, str]:
    """The one that the outpost's own environment names, or else the first that this account can reach."""
    named = os.environ.get(variable, "")
    if named.startswith("unix://"):
        return {variable: named}
    for socket in sockets:
        if os.access(socket, os.W_OK):
            return {variable: f"unix://{socket}"}
    return {}


def _compose_logs(call: Invocation) -> Stage:
    """The compose plug-in would read the project's .env, so its containers are found by their labels."""
    engine = call.start[0]
    reading = logs(replace(call, options=call.options.without("--no-color"), operands=[]))
    inquiries = []
    for service in call.texts or [""]:
        label = f"{SERVICE_LABEL}={service}" if service else SERVICE_LABEL
        program = replace(call.program, run=[engine, "ps", "-a", f"--filter=label={label}", "--format={{.Names}}"])
        names = _step(replace(call, program=program, options=Options(), operands=[]))
        inquiries.append(Inquiry([names], partial(_logs_of_each, reading, service)))
    return Stage(inquiries)


def _logs_of_each(reading: RunProgram, service: str, listed: bytes) -> list[Chain]:
    names = listed.decode(errors="replace").split()
    if not names:
        return [[RunFilter(partial(_none_found, service))]]
    return [[replace(reading, argv=[*reading.argv, name]), RunFilter(partial(_prefixed, name))] for name in names]


def _none_found(service: str, _: BinaryIO, output: CommandOutput) -> list[bytes]:
    output.cannot_see(f"no container was found for the compose service {service}".strip())
    return []


def _prefixed(name: str, lines: BinaryIO, _: CommandOutput) -> Iterator[bytes]:
    for line in lines:
        yield f"{name} | ".encode() + line
