"""Time zones: a session's day may not be the team's. A zone here is an IANA name, or an offset such as +08:00."""

import re
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

from bot.data.sql.driver import Driver
from bot.data.sql.engines import ENGINES

HALF_YEAR = timedelta(days=182)


def parse(text: str) -> str:
    """The zone in a URL's option, as other clients write it too. Nothing stands for the server's own."""
    text = text.strip("'\" ")
    if text.lower() in ("", "local", "system", "auto"):
        return ""
    if text.lower() in ("z", "utc", "gmt"):
        return "+00:00"
    if match := re.fullmatch(r"(?i)(?:utc|gmt)?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", text):
        return f"{match[1]}{int(match[2]):02}:{match[3] or '00'}"
    try:
        return ZoneInfo(text).key
    except (ValueError, LookupError, OSError):
        raise ValueError("has an unknown timezone. Use a name such as Asia/Shanghai, or +08:00") from None


def is_offset(zone: str) -> bool:
    return zone.startswith(("+", "-"))


def offset(zone: str, ago: timedelta = timedelta()) -> str:
    if is_offset(zone):
        return zone
    return (datetime.now(UTC) - ago).astimezone(ZoneInfo(zone)).isoformat()[-6:]


def offset_on(zone: str, day: str) -> str:
    """At noon of an ISO date. Nothing for any other text."""
    try:
        return datetime.fromisoformat(f"{day}T12:00").replace(tzinfo=ZoneInfo(zone)).isoformat()[-6:]
    except ValueError:
        return ""


def shifts(zone: str) -> bool:
    return len({offset(zone, timedelta(days)) for days in range(0, 365, 30)}) > 1


def seconds(offset: str) -> int:
    """Of an offset such as -03:30."""
    size = int(offset[1:3]) * 3600 + int(offset[4:6]) * 60
    return -size if offset.startswith("-") else size


def session_offset(connection: Driver, engine: str, team: str) -> str | None:
    """The session's present offset, if its clock differs from the team's now or in the other season."""
    clock = ENGINES[engine].clock
    return _offset_of_clock(connection, clock, team) if clock else None


def is_sqlites_local(connection: Driver, team: str) -> bool:
    """Whether SQLite's 'localtime', which is this machine's zone, is the team's."""
    return _offset_of_clock(connection, "datetime({}, 'unixepoch', 'localtime')", team) is None


def advice(connection: Driver, engine: str, team: str) -> str:
    """A sentence for the model, if the session's clock differs from the team's."""
    session = session_offset(connection, engine, team)
    if session is None:
        return ""
    hours = seconds(session) / 3600
    difference = f"The session is now at UTC{hours:+g}, but the team's days are in {team} ({offset(team)})."
    if "timezone" in connection.target["options"]:
        return f"{difference} The owner chose that zone, so convert times where the team's days are meant."
    return f"{difference} {ENGINES[engine].convert.format(zone=team, offset=offset(team))}."


def _offset_of_clock(connection: Driver, clock: str, team: str) -> str | None:
    now = datetime.now(ZoneInfo(team)).replace(microsecond=0)
    moments = [now, now - HALF_YEAR]
    (texts,) = connection.fetch("select " + ", ".join(clock.format(int(each.timestamp())) for each in moments))
    readings = [datetime.fromisoformat(text) for text in texts]
    if readings == [each.replace(tzinfo=None) for each in moments]:
        return None
    ahead = readings[0].replace(tzinfo=UTC) - now
    return now.astimezone(timezone(ahead)).isoformat()[-6:]
