"""Time zones: a session's day may not be the team's. A zone here is an IANA name, or an offset such as +08:00."""

import re
from datetime import UTC, datetime, timedelta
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


def shifts(zone: str) -> bool:
    return len({offset(zone, timedelta(days)) for days in range(0, 365, 30)}) > 1


def advice(connection: Driver, engine: str, team: str) -> str:
    """A sentence for the model, if the session's clock differs from the team's now or in the other season."""
    if not (clock := ENGINES[engine].clock):
        return ""
    now = datetime.now(ZoneInfo(team)).replace(microsecond=0)
    moments = [now, now - HALF_YEAR]
    (clocks,) = connection.fetch("select " + ", ".join(clock.format(int(each.timestamp())) for each in moments))
    if [datetime.fromisoformat(each) for each in clocks] == [each.replace(tzinfo=None) for each in moments]:
        return ""
    hours = (datetime.fromisoformat(clocks[0]).replace(tzinfo=UTC) - now) / timedelta(hours=1)
    how = ENGINES[engine].convert.format(zone=team, offset=offset(team))
    return f"The session is now at UTC{hours:+g}, but the team's days are in {team} ({offset(team)}). Use {how}."
