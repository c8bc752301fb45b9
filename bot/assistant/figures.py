"""Finds the figures in an answer that nothing supports. A model may miscalculate, miscopy or invent one."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.agent.messages import Message, Reply, Step, evidence, split_turns

MAX_FIGURES = 300  # that are looked up for one answer
MAX_COUNTED = 12  # so few things can be counted by eye, as in "3 of the 5 hosts"
MAX_SPAN = 120  # a whole number of seconds, minutes, hours or days is read off timestamps
MAX_ROUNDING = 0.05  # the share by which a figure that ends in zeros may be off

_CODE = re.compile(r"```.*?(?:```|\Z)|`(?![¥$€£]?[\d,.]++%?`)[^`\n]*+`|https?://\S+", re.DOTALL)
_LIST_NUMBER = re.compile(r"^[ \t#*]*+\d++[.)、](?!\d)", re.MULTILINE)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_MOMENT = re.compile(
    rf"""(?=[\dA-Z])(?<![\d.,])(?:
        \d{{4}}[-/]\d\d?(?:[-/]\d\d?)?(?!\d)
      | \d\d?:\d\d(?::\d\d(?:[.,]\d++)?)?(?:[+-]\d\d:?\d\d)?
      | \d\d?[ ]?(?:[ap]m|o'clock)\b
      | (?:\d\d?[ ]?[-–~至到][ ]?)?\d{{1,4}}[ ]?[年月日号点时](?:[ ]?\d\d?[ ]?分(?!钟))?
      | \d\d?(?:[-–]\d\d?)?[ ]{_MONTH}\b
      | \b{_MONTH}[ ]\d\d?(?:[-–]\d\d?)?(?![\d.]\d|,\d)
      | (?:0?[1-9]|1[0-2])/[0-3]?\d(?!\d)
    )""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"(?<![\d.])\d++(?:\.\d++){2,}(?::\d++)?|\bHTTP \d{3}\b", re.ASCII)  # versions, addresses
_SENTENCE_END = re.compile(r"(?<=[.;!?])\s|(?<=[。；！？\n])")
# What follows these words in a sentence is a proposal, and claims nothing about the data.
_PROPOSAL = re.compile(
    r"\b(?:next steps?|suggest|recommend|consider|try|raise|raising|e\.g|for example|say)\b"
    r"|\b(?:increase|lower|reduce|set|cap|limit)\b(?=[^.]{0,60}? (?:to|at) \d)"
    r"|下一步|建议|例如|比如|可以[先把将]|可考虑",
    re.IGNORECASE,
)
_FIGURE = re.compile(
    r"""(?=[¥￥$€£\d])(?<![A-Za-z0-9_.\\])(?<![A-Za-z_][-/:])(?<!\d,)
    (?P<currency>[¥￥$€£])?
    (?P<digits>\d{1,3}(?:,\d{3})++(?:\.\d++)?|\d{1,30}+(?:\.\d{1,30}+)?)
    (?:[ ]?(?P<unit>
        [%％] | [万亿千][元]? | [元块] | 毫秒 | 秒 | 分钟 | 个?小时 | 天 | 周
      | (?i:[kmgt]i?b|[kmg]bps|ms|µs|s|secs?|seconds?|mins?|minutes?|h|hours?|d|days?|weeks?|x|percent
           |thousand|million|billion|bn|yuan|rmb|cny|usd|eur|dollars?)(?![A-Za-z])
      | [kKMGTBm]i?(?![A-Za-z])
    ))?
    (?![A-Za-z0-9_]|[.,]\d)""",
    re.VERBOSE | re.ASCII,
)
_PLAIN_NUMBER = re.compile(r"\d{1,30}+(?:\.\d{1,30}+)?(?:[eE][-+]?\d{1,2}(?!\d))?", re.ASCII)
_GROUPED_NUMBER = re.compile(r"(?<!\d)\d{1,3}(?:,\d{3}){1,9}+(?:\.\d{1,30}+)?", re.ASCII)
_YEAR = re.compile(r"20[0-3]\d")

_SIZE = re.compile(r"[kmgt]i?b|[kmg]bps|[kmgt]i|[gt]")
_SIZE_FACTORS = [base**power for base in (1000.0, 1024.0) for power in range(-2, 5)]
_SECONDS_IN = {
    r"µs": 1e-6,
    r"ms|毫秒": 1e-3,
    r"s|secs?|seconds?|秒": 1,
    r"mins?|minutes?|分钟": 60,
    r"h|hours?|个?小时": 3600,
    r"d|days?|天": 86_400,
    r"weeks?|周": 604_800,
}
_MULTIPLES = {r"k|thousand|千元?": 1e3, r"万元?": 1e4, r"m|million": 1e6, r"亿元?": 1e8, r"b|bn|billion": 1e9}
_MONEY = re.compile(r"[元块]|yuan|rmb|cny|usd|eur|dollars?")


@dataclass(frozen=True)
class StatedFigure:
    written: str
    digits: str  # with no separators
    unit: str  # in lower case
    has_currency: bool

    @property
    def value(self) -> float:
        return float(self.digits)

    @property
    def is_percentage(self) -> bool:
        return self.unit in ("%", "％", "percent")

    @property
    def is_evident(self) -> bool:
        """A small count or a span of time, which a reader works out from a result at a glance."""
        if "." in self.digits or self.has_currency:
            return False
        if _meaning(self.unit, _SECONDS_IN) >= 1:
            return self.value <= MAX_SPAN
        return self.unit in ("", "x") and self.value <= MAX_COUNTED

    def is_among(self, numbers: Sequence[float]) -> bool:
        """Whether one of the sorted numbers gives this figure, once it is rounded or put in another unit."""
        for least, greatest in self._ranges:
            place = bisect_left(numbers, least)
            if place < len(numbers) and numbers[place] <= greatest:
                return True
        return False

    @cached_property
    def _ranges(self) -> list[tuple[float, float]]:
        low, high = self._range()
        ranges = [(low * factor, high * factor) for factor in self._factors()]
        if self.is_percentage:  # "12% free" says the same as "88% used"
            ranges.append((100 - high, 100 - low))
        return ranges

    def _range(self) -> tuple[float, float]:
        """The values that could be written so, by rounding or by cutting digits off."""
        whole, point, decimals = self.digits.partition(".")
        step = 10.0 ** -len(decimals)
        half = step / 2
        if not point:
            zeros = len(whole) - len(whole.rstrip("0"))
            half = max(half, min(10**zeros / 2, self.value * MAX_ROUNDING))
        slack = self.value * 1e-14  # for the error of floating point
        return self.value - half - slack, self.value + max(half, step * 0.999) + slack

    def _factors(self) -> list[float]:
        """What a result may hold for one of this figure's unit."""
        factors = [1.0]
        if self.is_percentage:
            factors.append(0.01)
        if _SIZE.fullmatch(self.unit) or self.unit in ("k", "m"):
            factors += _SIZE_FACTORS
        if seconds := _meaning(self.unit, _SECONDS_IN):
            factors += [seconds / other for other in _SECONDS_IN.values()]
        if multiple := _meaning(self.unit, _MULTIPLES):
            factors += [multiple, multiple * 100]
        if self.has_currency or _MONEY.fullmatch(self.unit) or len(self.digits.partition(".")[2]) == 2:
            factors.append(100)  # amounts are often kept in cents or fen
        return factors


def unsupported(answer: str, history: Sequence[Message], system: str = "") -> list[str]:
    """The answer's figures, as written, that are in no question, call, result or line of the system prompt."""
    figures = _figures(answer)
    if has_evidence(history):
        figures = [figure for figure in figures if not figure.is_evident]
    if not figures:
        return []
    for source in [*_sources(history), system]:
        numbers = _numbers(source)
        figures = [figure for figure in figures if not figure.is_among(numbers)]
        if not figures:
            break
    return list(dict.fromkeys(figure.written for figure in figures))


def has_evidence(history: Sequence[Message]) -> bool:
    """Whether a call of the last turn returned data."""
    steps = evidence(split_turns(history)[-1])
    return any(step.output and not step.output.failed and step.call.name != "get_schema" for step in steps)


def main_step(answer: str, steps: Sequence[Step]) -> int:
    """The place of the step whose output holds most of the answer's figures; of equals, the last. Else 0."""
    if len(steps) <= 1:
        return 0
    stated = _figures(answer)
    figures = [figure for figure in stated if not figure.is_evident] or stated
    if not figures:
        return 0
    best = 0
    most = 1
    for place, step in enumerate(steps):
        if step.output and not step.output.failed:
            numbers = _numbers(step.output.text)
            held = sum(figure.is_among(numbers) for figure in figures)
            if held >= most:
                best = place
                most = held
    return best


def _figures(answer: str) -> list[StatedFigure]:
    prose = answer
    for not_a_figure in (_CODE, _LIST_NUMBER, _NAME, _MOMENT):
        prose = not_a_figure.sub(" ", prose)
    figures = []
    for sentence in _SENTENCE_END.split(prose):
        claim = _PROPOSAL.split(sentence, maxsplit=1)[0]
        for match in _FIGURE.finditer(claim):
            if not _YEAR.fullmatch(match[0]):
                digits = match["digits"].replace(",", "")
                figures.append(StatedFigure(match[0], digits, (match["unit"] or "").lower(), bool(match["currency"])))
    return figures[:MAX_FIGURES]


def _sources(history: Sequence[Message]) -> Iterable[str]:
    """Newest first. The model's own words support nothing, but a threshold that it put in a call was really used."""
    for message in reversed(history):
        if isinstance(message, Reply):
            yield from (call.arguments for call in message.calls)
        else:
            yield message.text


def _numbers(source: str) -> list[float]:
    """Sorted. A comma may group digits or separate cells, so both readings count."""
    text = _MOMENT.sub(" ", source)
    written = {*_PLAIN_NUMBER.findall(text), *_GROUPED_NUMBER.findall(text)}
    numbers = {float(each.replace(",", "")) for each in written}
    return sorted(numbers)


def _meaning(unit: str, table: dict[str, float]) -> float:
    """The unit's value in the table, or 0."""
    return next((value for spellings, value in table.items() if re.fullmatch(spellings, unit)), 0)
