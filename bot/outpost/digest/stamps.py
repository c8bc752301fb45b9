"""Finds the time of a line. One with no zone is in the host's, and one with no year is from its file's last year."""

import calendar
import re
import time
from datetime import datetime

PREFIX_BYTES = 100  # that may stand before a line's time
SEARCHED_BYTES = 20_000  # of a line whose fields have names
MAX_REMEMBERED = 2000  # minutes
ZONE_SLACK = 2 * 86400  # a line may seem so much later than its file's last change

_MONTHS = [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"]
_MONTH = b"(?:" + b"|".join(_MONTHS) + b")"
_DATES = [
    rb"\d{4}[-/.]\d\d?[-/.]\d\d?",
    rb"\d\d?[-/ ]" + _MONTH + rb"[-/ ]\d{4}",
    _MONTH + rb" {1,2}\d\d?(?:,? \d{4})?",
    rb"\d{4}[\x80-\xff]{2,3}\d\d?[\x80-\xff]{2,3}\d\d?[\x80-\xff]{2,3}",  # with Chinese words, in UTF-8 or GBK
    rb"\d\d?[-/.]\d\d?(?:[-/.]\d\d(?:\d\d)?)?",
    rb"\d{8}|\d{6}|(?<=[IWEF])\d{4}",
]
_WRITTEN = (
    rb"(?<!\d)(?P<date>" + b"|".join(_DATES) + rb")(?:[T _:,-]{1,2}|(?<=[\x80-\xff]))"
    rb"(?P<clock>\d\d?:\d\d?):(?P<second>[0-6]?\d)(?:[.,:]\d+)?(?: (?P<half>[AP]M)\b)?(?: (?P<year>20\d\d)\b)?"
    rb"(?P<utc>Z| ?UTC| ?GMT)?(?: ?(?P<offset>[+-](?:0\d|1[0-4])(?::?(?:00|30|45))?)(?![\w.]))?"
)
_EPOCH = rb"(?P<epoch>[12]\d{9})(?:\d{3}){0,3}(?!\d)"
_ANY = re.compile(_WRITTEN)
_LEADING_EPOCH = re.compile(rb"(?:\[|type=\w+ msg=audit\()?" + _EPOCH)
_NAMED = re.compile(
    rb"""["\s{][@$_]?(?:time(?:stamp|_local|_iso8601|Millis)?|ts|t|date(?:time)?|asctime)"? ?[:=] ?["\[]?"""
    rb"(?:" + _WRITTEN + b"|" + _EPOCH + b")",
    re.IGNORECASE,
)
_PROSE = re.compile(rb"[a-z]{2} [a-z]{2}|[a-z](?:Error|Exception)|['=]$")  # a time after this is part of a message


def stamp_in(line: bytes) -> re.Match[bytes] | None:
    if line.startswith(b"{"):
        return _NAMED.search(line, 0, SEARCHED_BYTES) or _ANY.search(line, 0, SEARCHED_BYTES)
    if found := _ANY.match(line):
        return found
    if line.startswith((b"\t", b"  ")):
        return None
    if found := _LEADING_EPOCH.match(line):
        return found
    found = _ANY.search(line, 0, PREFIX_BYTES + 50)
    if not found or found.start() > PREFIX_BYTES:
        return _NAMED.search(line, 0, PREFIX_BYTES)
    if not _PROSE.search(line, 0, found.start()):
        return found
    if re.match(rb"(?:time|timestamp|ts|t)=", line):
        return found
    return _NAMED.search(line, 0, found.end() + 1)


class StampReader:
    def __init__(self, written: float) -> None:
        """`written` is when the file last changed."""
        self._written = written
        self._minutes: dict[tuple[bytes, ...], float] = {}

    def time_of(self, line: bytes) -> float:
        """0 if it has none."""
        stamp = stamp_in(line)
        if not stamp:
            return 0
        if stamp.lastgroup == "epoch":
            return int(stamp["epoch"])
        date, clock, second, half, year, utc, offset = stamp.groups()[: _ANY.groups]  # quicker than by name
        minute = (date, clock, half, year, utc, offset)
        start = self._minutes.get(minute)
        if start is None:
            if len(self._minutes) >= MAX_REMEMBERED:
                self._minutes.clear()
            start = self._read(stamp.groupdict())
            self._minutes[minute] = start
        return start + int(second) if start else 0

    def _read(self, parts: dict[str, bytes]) -> float:
        """The start of the minute."""
        moments = []
        for year, month, day in self._dates(parts["date"], parts["year"]):
            try:
                moments.append(_moment(year, month, day, parts))
            except (ValueError, OverflowError):
                continue
        # Where a date can be read in several ways, the latest that the file could hold is meant.
        possible = [moment for moment in moments if moment <= self._written + ZONE_SLACK]
        return max(possible, default=min(moments, default=0))

    def _dates(self, date: bytes, later_year: bytes | None) -> list[tuple[int, int, int]]:
        this_year = time.gmtime(self._written).tm_year
        years = [this_year - 1, this_year, this_year + 1]
        digits = re.findall(rb"\d+", date)
        if name := re.search(_MONTH, date.title()):
            if len(digits) == 2:
                years = [int(digits[1])]
            elif later_year:
                years = [int(later_year)]
            return [(year, _MONTHS.index(name[0]) + 1, int(digits[0])) for year in years]
        if len(digits) == 1:  # 20260301, 260301 or 0301
            digits = [part for part in (date[:-4], date[-4:-2], date[-2:]) if part]
        if len(digits) == 2:
            return [(year, int(digits[0]), int(digits[1])) for year in years]
        first, second, third = map(int, digits)
        if first > 99:
            return [(first, second, third)]
        if third > 99:
            return [(third, first, second), (third, second, first)]
        return [(2000 + first, second, third), (2000 + third, first, second), (2000 + third, second, first)]


def _moment(year: int, month: int, day: int, parts: dict[str, bytes]) -> float:
    hour, minute = map(int, parts["clock"].split(b":"))
    if parts["half"]:
        hour %= 12
    if parts["half"] == b"PM":
        hour += 12
    written = datetime(year, month, day, hour, minute)
    if not parts["utc"] and not parts["offset"]:
        return max(0, written.timestamp())
    offset = (parts["offset"] or b"+00").replace(b":", b"")
    ahead = int(offset[1:3]) * 3600 + int(offset[3:] or 0) * 60
    if offset.startswith(b"-"):
        ahead = -ahead
    return max(0, calendar.timegm(written.timetuple()) - ahead)
