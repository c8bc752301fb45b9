"""A line's template: its words, with a * for each that varies. Some are known by their look, others by comparing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from bot.outpost.digest.fields import gist
from bot.outpost.digest.stamps import stamp_in
from bot.outpost.patterns import LINE_BYTES, pattern_of

Template = tuple[bytes, ...]

MAX_WORDS = 60
NAME_VARIANTS = 3  # so many paths, addresses or values in one place of alike lines make it a variable
WORD_VARIANTS = 5  # and so many plain words

TROUBLE = re.compile(
    rb"(?i)\berr|error|warn|fatal|crit|panic|emerg|severe|fail|exception|refus|denied|reject|time[d ]*out"
    rb"|\bkill|unable|cannot"
    rb"|exhaust|exceed|invalid|unavailable|unreachable|out of |no space|too many|deadlock|read-only|expired|corrupt|"
    + b"|".join(word.encode(codec) for word in ("错误", "失败", "异常", "超时") for codec in ("utf-8", "gbk"))
)
_STATUS = re.compile(
    rb"""(?:[Ss]tatus(?:_?[Cc]ode)?|\bcode|HTTP(?:/[\d.]+)?|returned|responded|->|"level"|errno)["=: ]{1,3}"""
    rb"([1-5]\d\d|\d\d?)(?![\w.:-])(?! ?(?:ms|rows|bytes|items))"
)
_SYSLOG_HOST = re.compile(rb"^ [\w.-]*[a-z\d] (?=[\w./@()-]+(?:\[\d+\])?: )")
_WEEKDAY = re.compile(rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? $")
_VARIABLE = re.compile(
    rb"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?= +\d)"
    rb"|(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+|(?<=\d) [KMGT]i?B\b|(?<=\w)\?\w+=[^\s\"]*"
)
_HEXADECIMAL = re.compile(rb"\b[a-fA-F]+\b")  # lines that differ only in these are counted as one shape
_SEVERAL = re.compile(rb"\*(?:[ ,:/]*\*)+")
_NAME = re.compile(rb"[/\\.@=*_'\"\[(:]")


def status_in(line: bytes) -> bytes:
    """A status or an exit code is a number that does make another pattern."""
    found = _STATUS.search(line, 0, LINE_BYTES)
    return found[1] if found else b""


def template_of(entry: bytes) -> Template:
    """`entry` is a line, and perhaps its condensed trace."""
    line, *trace = entry.split(b"\n")
    text = gist(line)
    if stamp := stamp_in(text):
        prefix = _WEEKDAY.sub(b"", text[: stamp.start()])
        text = prefix + b" " + _SYSLOG_HOST.sub(b" ", text[stamp.end() :][:LINE_BYTES])
    words = _words(text)
    for cause in trace:
        words += _words(cause)
    if status := status_in(line):
        words.append(b"\0" + status)
    return tuple(words)


def _words(text: bytes) -> list[bytes]:
    masked = pattern_of(_VARIABLE.sub(b"0", text[:LINE_BYTES]))
    return _SEVERAL.sub(b"*", _HEXADECIMAL.sub(b"*", masked)).split()[:MAX_WORDS]


def generalised(templates: Iterable[Template], apart: Collection[Template] = ()) -> dict[Template, Template]:
    """What each becomes, once those that differ in one word are compared. Those `apart` stay as they are."""
    becomes = {template: template for template in templates}
    by_length = defaultdict(set)
    for template in becomes:
        if template not in apart:
            by_length[len(template)].add(template)
    merged: dict[Template, Template] = {}
    for length, alike in by_length.items():
        for place in range(length):
            if len(alike) >= NAME_VARIANTS:
                _merge_at(place, alike, merged)
    for template in becomes:
        while becomes[template] in merged:
            becomes[template] = merged[becomes[template]]
    return becomes


def _merge_at(place: int, alike: set[Template], merged: dict[Template, Template]) -> None:
    variants = defaultdict(list)
    for template in alike:
        variants[(*template[:place], b"*", *template[place + 1 :])].append(template)
    for general, members in variants.items():
        if len(members) < NAME_VARIANTS or sum(word != b"*" for word in general) < 2:
            continue
        members = [member for member in members if _may_vary(member[place])]
        if len(members) < WORD_VARIANTS:
            members = [member for member in members if _NAME.search(member[place])]
        if len(members) < NAME_VARIANTS:
            continue
        alike.difference_update(members)
        alike.add(general)
        merged.pop(general, None)
        merged.update({member: general for member in members if member != general})


def _may_vary(word: bytes) -> bool:
    """A status, or a word that tells of trouble, is never hidden among others. Chinese has no spaces to go by."""
    return word.isascii() and not word.startswith(b"\0") and not TROUBLE.search(word)
