"""The ways in which people write one number or date."""

import re
import unicodedata
from datetime import datetime
from decimal import Decimal
from typing import Literal

Shape = Literal["missing", "number", "date", "text"]

MISSING = re.compile(r"|null|\(null\)|\\n|none|nil|nan|nat|n/?a|[-–—/]{1,4}|无|暂无|#(n/a|[a-z/0]+[!?])", re.I)
CURRENCY = r"[A-Z]{0,2}[$¥€£₹₩₽]|USD|EUR|GBP|CNY|RMB|JPY|HKD|CHF|zł|Kč|[美欧日港]?元"
_UNIT = rf"%|{CURRENCY}|[mµμn]?s|[KMGT]i?B|[kmc]?[gm]|[万亿]元?|[个件次人天秒]|(?<= )(?!row)[A-Za-z°][A-Za-z/]{{0,3}}"
_POWERS = {"%": -2, "万": 4, "亿": 8}
_NUMBER = {
    mark: re.compile(
        rf"(?P<sign>[-+]?) ?(?P<currency>{CURRENCY})? ?(?P<late_sign>-?)(?=[{mark}]?\d)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?P<gap>[{gaps} '’])(?:\d{{3}}(?P=gap))*\d{{3}}|\d*)(?:[{mark}](?P<fraction>\d+))?"
        rf"(?P<exponent>[eE][-+]\d{{1,3}}|(?<=[{mark}]\d)[eE]\d\d?)?(?P<minus>-?) ?(?P<unit>{_UNIT})?",
        re.ASCII,
    )
    for mark, gaps in (".,", ",.")
}
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: str(number) for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:[-/.年 ]|\. |年 )(\d\d?|[a-z]{3,9})(?:[-/.月 ]|[,.月] )(\d{4}|\d\d?)[日号]?"
    r"(?:[ t,:]*(上午|下午)? ?(\d\d?)[:时](\d\d)分?(?::?(\d\d)(?:[.,](\d+))?秒?)?"
    r" ?([ap]m)? ?(z|utc|[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?")
DATE_ORDERS = ("ymd", "dmy", "mdy")


class SheetNumber(str):
    """A cell that a spreadsheet stored as a number, so that its point is certainly a decimal point."""

    __slots__ = ()


class Label(str):
    """A number or date that names a column."""


def number(text: str, mark: str) -> tuple[str, str] | None:
    """The number in plain digits and its unit, if `text` is a number with `mark` before its decimals."""
    if mark == "." and _PLAIN_NUMBER.fullmatch(text):
        return text, ""
    if len(text) > 100:  # no number is, and the patterns are slow on long text
        return None
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    if bracketed := re.fullmatch(r"([^\d(]*)\((.+)\)(\D*)", text):
        text = "-" + "".join(bracketed.groups())
    if not (match := _NUMBER[mark].fullmatch(text)) or (match["unit"] or "").lower() in _MONTH:
        return None
    sign = match["sign"].strip("+") + match["late_sign"] + match["minus"]
    if len(sign) > 1:
        return None
    whole = match["whole"].replace(match["gap"] or " ", "") or "0"
    digits = sign + whole + (f".{match['fraction']}" if match["fraction"] else "")
    unit = (match["currency"] or "") + (match["unit"] or "")
    if (power := _POWERS.get((match["unit"] or "")[:1], 0)) or match["exponent"]:
        digits = f"{Decimal(digits + (match['exponent'] or '')).scaleb(power):f}"
    return digits, unit


def moment(text: str, order: str) -> datetime | None:
    """The date and time, if `text` is one with its year, month and day in `order`."""
    try:
        if order == "ymd" and _ISO_DATE.fullmatch(text):
            return datetime.fromisoformat(text)
        if not (match := _DATE.fullmatch(unicodedata.normalize("NFKC", text).lower())):
            return None
        year, month, day = (match[order.index(part) + 1] for part in "ymd")
        if len(year) == 2 and ("年" not in text or order == "ymd"):
            if month.isdigit() and text.count(".") == 2 and min(len(month), len(day)) < 2:
                return None  # a version, such as 1.2.10
            if month.isalpha() and order == "ymd":
                return None  # 14-Mar-26 is how spreadsheets write the 14th
            year = ("20" if year < "69" else "19") + year
        half, hour, minute, second, fraction, meridiem, offset = match.groups("")[3:]
        hours = int(hour or 0)
        if half or meridiem:
            hours = hours % 12 + (12 if half == "下午" or meridiem == "pm" else 0)
        clock = f"{hours:02}:{minute:0>2}:{second:0>2}.{fraction or 0}{'Z' if offset.isalpha() else offset}"
        return datetime.fromisoformat(f"{year}-{_MONTH.get(month, month):0>2}-{day:0>2}T{clock}")
    except ValueError:
        return None


def shape(text: str) -> Shape:
    if isinstance(text, Label):
        return "text"
    if MISSING.fullmatch(text):
        return "missing"
    if number(text, ".") or number(text, ","):
        return "number"
    return "date" if any(moment(text, order) for order in DATE_ORDERS) else "text"


def is_value(text: str) -> bool:
    return shape(text) in ("number", "date")
