"""Logins and sudo, and for a span that was not recorded, what the journal says of units and errors."""

import json
import os
import re

from bot.outpost.recording.access import LINE_CHARS, HostAccess, Json

MAX_EVENTS = 40
# journald sets _COMM itself, so unlike a tag it is not the writer's to choose.
LOGINS = "_COMM=sshd _COMM=sshd-session _COMM=sudo SYSLOG_FACILITY=4 SYSLOG_FACILITY=10 PRIORITY=5 PRIORITY=6"
UNIT_NEWS = "_PID=1 -p notice"
ERRORS = "-p err"
_LOGIN = re.compile(r"Accepted \S+ for (\S+) from (\S+) port (\d+)")
_SUDO = re.compile(r" *(\S+) : .*?USER=(\S+) ; .*?COMMAND=(.*)", re.S)


async def logins(access: HostAccess, start: float, end: float) -> list[Json] | None:
    """None if the journal cannot be read."""
    entries = await _entries(access, LOGINS, start, end, most=2000)  # most are failed attempts by strangers
    if entries is None:
        return None
    events = [event for at, message in entries if (event := login_in(at, message))]
    return events[-MAX_EVENTS:]


def login_in(at: float, message: str) -> Json | None:
    if login := _LOGIN.match(message):
        if os.environ.get("SSH_CONNECTION", "").split()[:2] == [login[2], login[3]]:
            return None  # this very session
        return {"at": at, "kind": "login", "subject": login[1], "after": login[2]}
    if sudo := _SUDO.match(message):
        command = sudo[3] if sudo[2] == "root" else f"(as {sudo[2]}) {sudo[3]}"
        return {"at": at, "kind": "sudo", "subject": sudo[1], "after": command[:LINE_CHARS]}
    return None


async def remarks(access: HostAccess, matches: str, start: float, end: float) -> list[Json] | None:
    entries = await _entries(access, matches, start, end, MAX_EVENTS)
    if entries is None:
        return None
    return [{"at": at, "kind": "journal", "subject": message[:LINE_CHARS]} for at, message in entries]


async def _entries(
    access: HostAccess, matches: str, start: float, end: float, most: int
) -> list[tuple[float, str]] | None:
    """The newest, in order of time."""
    span = f"--since @{int(start)} --until @{int(end) + 1}"
    line = f"journalctl -q -r -n {most} -o json --output-fields MESSAGE {span} {matches}"
    printed = await access.run(line, access.seconds)
    if not printed.whole:
        return None
    entries = []
    for row in reversed(printed.text.split("\n")):
        if not (row.startswith("{") and row.endswith("}")):
            continue
        record = json.loads(row)
        at = int(record["__REALTIME_TIMESTAMP"]) / 1e6
        if isinstance(record.get("MESSAGE"), str) and start < at <= end:
            entries.append((at, record["MESSAGE"]))
    return entries
