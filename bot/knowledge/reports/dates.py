"""Dates in saved SQL, such as {today-7} and {last_month:%Y%m}. Other braces, as in JSON, are left alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations

from bot.agent.tools import ToolError
from bot.display.blocks import clip
from bot.display.texts import say

GUIDE = "Dates: '{today}', '{today-7}', '{this_month}', t_{last_month:%Y%m}."
YEARS_BACK = 10  # a date before that, or after next year, is a marker such as 1970-01-01 or 9999-12-31
MAX_COMPARED = 40


def _day(today: date, offset: int) -> date:
    return today + timedelta(days=offset)


def _monday(today: date, offset: int) -> date:
    return today + timedelta(weeks=offset, days=-today.weekday())


def _first_of_month(today: date, offset: int) -> date:
    year, month = divmod(today.year * 12 + today.month - 1 + offset, 12)
    return date(year, month + 1, 1)


def _first_of_year(today: date, offset: int) -> date:
    return date(today.year + offset, 1, 1)


@dataclass(frozen=True)
class _Period:
    first_day: Callable[[date, int], date]
    offset: int


_PERIODS = {
    "today": _Period(_day, 0),
    "yesterday": _Period(_day, -1),
    "tomorrow": _Period(_day, 1),
    "this_week": _Period(_monday, 0),
    "last_week": _Period(_monday, -1),
    "this_month": _Period(_first_of_month, 0),
    "last_month": _Period(_first_of_month, -1),
    "next_month": _Period(_first_of_month, 1),
    "this_year": _Period(_first_of_year, 0),
    "last_year": _Period(_first_of_year, -1),
}
# %Y%m%d-1 is meant as arithmetic, so it is no format. %Y-%m-01 is one.
_FORMAT = r"(?=[^}]*%)(?:%[YyjGVu]|%-?d(?!-\d)|(?<=[-/])%-?m|%-?m(?!-\d\})|[\w/.: -])+"
DATE = re.compile(
    rf"\{{(?P<period>{'|'.join(_PERIODS)})(?P<offset> ?[-+] ?[0-9]{{1,3}})?(?::(?P<format>{_FORMAT}))?\}}"
)
_BRACES = re.compile(r"(?P<json_path>#(?:>>?|-)\s*')?[${]?\{(?P<inside>[^{},]{1,80})\}")
_MEANT_AS_A_DATE = re.compile(
    r"""\s* (?:\w+_)?
    (?: (?:today|yesterday|tomorrow) .*
      | (?:now|date|day|week|month|quarter|year) s? (?:_\w+)? \s* (?: [-+−－＋].* | [:：][%y].* )?
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED = r"""'\\'(?!')|'(?:\\[\s\S]|[^'\\])*'|"[^"]*"|`[^`]*`"""
_QUOTED_OR_COMMENT = re.compile(rf"(?P<quoted>{_QUOTED})|(?:--|# ).*|/\*[\s\S]*?(?:\*/|\Z)")

_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_FIXED = re.compile(
    rf"""(?<![\w.]) (?P<written_year>20\d\d) [-/年] \d\d? (?:[-/月]\d\d?)? [日月]? (?!\d)
    | (?<!\w) (?:\w*[^\W\d])? (?P<packed_year>20\d\d) _?{_MONTH} (?:_?{_DAY}(?:\d\d)?)? (?![\d.]\d|\d)
    | (?<!\w) \w*[^\W\d] (?P<table_year>20\d\d) (?!\d)
    | (?<!\w) \w+_ (?P<short_year>\d\d) {_MONTH} {_DAY}? (?!\w)
    | (?<![\w.]) (?P<epoch>[12]\d{{9}}) (?:\d{{3}})? (?![\w.])
    | (?:year|yr) [^=<>\n]{{0,40}} [=<>]+ \s* '? (?P<compared_year>20\d\d) '? (?![-/\w])""",
    re.IGNORECASE | re.VERBOSE,
)
_SHARD = re.compile(rf"\b(?P<stem>\w+){DATE.pattern}")


def filled(sql: str, today: date) -> str:
    """Refuses what a database would take without complaint, and answer wrongly."""
    unquoted = _QUOTED_OR_COMMENT.sub(lambda span: " " * len(span[0]), sql)

    def fill(braces: re.Match[str]) -> str:
        if braces["json_path"] or not _MEANT_AS_A_DATE.fullmatch(braces["inside"]):
            return braces[0]
        known = DATE.fullmatch(braces[0])
        if not known:
            raise ToolError(
                f"{braces[0]} is not known. Use one of {', '.join(_PERIODS)}, with an offset in its own unit or a "
                "format if needed: {today-7}, {this_month-2:%Y%m}. If it is an array, write array['…']."
            )
        text = _written(known, today)
        is_bare = unquoted[braces.start()] == "{"
        if is_bare and re.search("[-/]", text):
            raise ToolError(f"put {braces[0]} in quotes, or the database takes {text} for arithmetic.")
        return text

    return _BRACES.sub(fill, sql)


def placeholders(sql: str) -> list[str]:
    return list(dict.fromkeys(each[0] for each in DATE.finditer(sql)))


def date_warnings(sql: str, today: date, language: str) -> list[str]:
    """What would make a query that is right today wrong on a later day. For the card that saves or schedules it."""
    warnings = []
    if fixed := fixed_dates(sql, today):
        warnings.append(say(language, "fixed_dates", dates=clip(", ".join(fixed), 200)))
    if twins := _shards_that_may_coincide(sql, today):
        warnings.append(say(language, "same_shard", first=twins[0], second=twins[1]))
    return warnings


def fixed_dates(sql: str, today: date) -> list[str]:
    """The shards and dates that will stay as they are while the calendar moves on."""
    found = []
    for match in _FIXED.finditer(_without_comments(sql)):
        if _is_near(match, today):
            found.append(match[0])
    return list(dict.fromkeys(found))


def _is_near(fixed: re.Match[str], today: date) -> bool:
    if fixed["short_year"]:  # t_0412 is more likely the 412th shard than a month of 2004
        return abs(2000 + int(fixed["short_year"]) - today.year) <= 1
    if fixed["epoch"]:
        year = date.fromtimestamp(int(fixed["epoch"])).year
    else:
        year = int(fixed["written_year"] or fixed["packed_year"] or fixed["table_year"] or fixed["compared_year"])
    return today.year - YEARS_BACK <= year <= today.year + 1


def _shards_that_may_coincide(sql: str, today: date) -> tuple[str, str] | None:
    """t_{today-14:%Y%m} and t_{today:%Y%m} are one table for half of each month, and UNION ALL then doubles it."""
    sql = _without_comments(sql)
    if not re.search(r"\bunion\s+all\b", sql, re.IGNORECASE):
        return None
    shards = {match[0]: match for match in _SHARD.finditer(sql)}
    days = [_day(today, offset) for offset in range(366)]
    names = {}
    for text, shard in list(shards.items())[:MAX_COMPARED]:
        names[text] = {(day, shard["stem"] + _written(shard, day)) for day in days}
    for first, second in combinations(names, 2):
        if names[first] & names[second]:
            return first, second
    return None


def _written(placeholder: re.Match[str], today: date) -> str:
    period = _PERIODS[placeholder["period"]]
    offset = int((placeholder["offset"] or "0").replace(" ", ""))
    return period.first_day(today, period.offset + offset).strftime(placeholder["format"] or "%Y-%m-%d")


def _without_comments(sql: str) -> str:
    return _QUOTED_OR_COMMENT.sub(lambda span: span["quoted"] or " ", sql)
