"""systemd's units, and Docker's or Podman's containers."""

import os
import time
from dataclasses import dataclass, replace
from datetime import datetime

from bot.outpost import installed
from bot.outpost.recording.access import HostAccess, Json

RECENT_SECONDS = 600  # for so long after an automatic restart, it counts as restarting
MAX_CONTAINERS = 200
# systemd adds or removes a link here whenever a unit starts or stops.
INVOCATIONS = "/run/systemd/units"
SHOW_UNITS = (
    "systemctl show '*.service' '*.timer' '*.mount' -p Id,Type,ActiveState,SubState,NRestarts,Result,ExecMainStatus,"
    "ExecMainStartTimestampMonotonic,InvocationID"
)
CONTAINER_FIELDS = (
    "{{.Id}} {{.Name}} {{.State.Status}} {{.RestartCount}} {{.State.ExitCode}} {{.State.OOMKilled}} {{.Config.Image}} "
    "{{.State.StartedAt}}"
)
STOPPED_ON_PURPOSE = ("0", "130", "137", "143")  # the exit codes after `docker stop`


@dataclass(frozen=True)
class Service:
    name: str
    kind: str  # "unit" or "container"
    state: str  # "running", "restarting", "failed" or "idle"
    restarts: int = 0
    result: str = ""
    started: float = 0  # by the host's clock; 0 if it has not
    run: str = ""  # differs after each start
    image: str = ""
    id: str = ""
    engine: str = ""

    @property
    def trouble(self) -> Json | None:
        state = self.state
        if state == "running" and self.restarts and time.time() - self.started < RECENT_SECONDS:
            state = "restarting"
        if state not in ("failed", "restarting"):
            return None
        trouble = {"name": self.name, "kind": self.kind, "state": state, "restarts": self.restarts}
        return trouble | {"result": self.result, "engine": self.engine}


class SystemdUnits:
    """Asking systemd costs more than all the rest of a sample, so it is asked only when there may be news."""

    def __init__(self, access: HostAccess) -> None:
        self._access = access
        self._units: list[Service] | None = None
        self._stamp = 0

    async def read(self, afresh: bool) -> list[Service] | None:
        """None if they cannot be seen."""
        if not os.path.isdir("/run/systemd/system"):
            return None
        try:
            stamp = os.stat(INVOCATIONS).st_mtime_ns
        except OSError:
            stamp = time.time_ns()
        if afresh or stamp != self._stamp or self._units is None or any(unit.trouble for unit in self._units):
            self._units = None  # in case this is cancelled
            printed = await self._access.run(SHOW_UNITS, self._access.seconds)
            if printed.whole:
                self._units = parse_units(printed.text)
                self._stamp = stamp
        return self._units


def parse_units(shown: str) -> list[Service]:
    booted = time.time() - time.monotonic()
    units = []
    for block in shown.split("\n\n"):
        fields = dict(line.split("=", 1) for line in block.splitlines() if "=" in line)
        if "Id" not in fields:
            continue
        started = int(fields.get("ExecMainStartTimestampMonotonic") or 0) / 1e6
        restarts = fields.get("NRestarts", "")
        result = fields.get("Result", "success")
        if result in ("exit-code", "signal", "core-dump") and "ExecMainStatus" in fields:
            result += f" {fields['ExecMainStatus']}"
        units.append(
            Service(
                fields["Id"],
                "unit",
                _unit_state(fields),
                restarts=int(restarts) if restarts.isdigit() else 0,
                result="" if result == "success" else result,
                started=booted + started if started else 0,
                run=fields.get("InvocationID", "")[:8],
            )
        )
    return units


def _unit_state(fields: dict[str, str]) -> str:
    active = fields.get("ActiveState")
    sub = fields.get("SubState", "")
    if active == "failed":
        return "failed"
    if sub.startswith("auto-restart"):
        return "restarting"
    if fields["Id"].endswith(".timer") and active == "active":
        return "running"
    if not fields["Id"].endswith(".service") or fields.get("Type") == "oneshot":
        return "idle"
    if active == "inactive" or sub == "exited":
        return "idle"
    return "running"


async def containers(access: HostAccess) -> list[Service] | None:
    """None if there is an engine, and its containers cannot be seen."""
    engines = [engine for engine in ("docker", "podman") if installed.path_of(engine)]
    if not engines:
        return []
    allowed = [engine for engine in engines if f"{engine} inspect" in access.policy.programs]
    if not allowed:
        return None
    listed = await access.run(f"{allowed[0]} ps -a -q", access.seconds / 2)
    if not listed.whole:
        return None
    ids = [word for word in listed.text.split() if word.isalnum()][:MAX_CONTAINERS]
    if not ids:
        return []
    shown = await access.run(f"{allowed[0]} inspect -f '{CONTAINER_FIELDS}' {' '.join(ids)}", access.seconds / 2)
    if not shown.whole:
        return None
    return [replace(container, engine=allowed[0]) for container in parse_containers(shown.text)]


def parse_containers(shown: str) -> list[Service]:
    found = []
    for row in shown.splitlines():
        fields = row.split(" ", 7)
        if len(fields) < 8 or not fields[3].isdigit():
            continue
        id_, name, status, restarts, exit_code, killed, image, started = fields
        result = ""
        if killed == "true":
            result = "oom-kill"
        elif exit_code not in STOPPED_ON_PURPOSE:
            result = f"exit-code {exit_code}"
        if status in ("running", "restarting"):
            state = status
        elif status == "dead" or (status == "exited" and result):
            state = "failed"
        else:
            state = "idle"
        at = _moment(started)
        found.append(Service(name.lstrip("/"), "container", state, int(restarts), result, at, started, image, id_[:12]))
    return found


def _moment(written: str) -> float:
    """Docker writes 2026-05-01T09:30:00.5Z, and Podman 2026-05-01 17:30:00.5 +0800 CST."""
    words = written.split()
    offset = words[2] if len(words) > 2 else "+0000"
    try:
        return max(
            0, datetime.strptime(f"{written[:10]} {written[11:19]} {offset}", "%Y-%m-%d %H:%M:%S %z").timestamp()
        )
    except ValueError:
        return 0
