"""Markdown within a paragraph.

Answers are full of globs, paths, arithmetic and log lines, from which CommonMark would remove characters. So only
code, links, `*`, `**` and `~~` are markup here; underscores, backslashes, HTML and `&amp;` stay as they are.
"""

import re
import string
import unicodedata

from bot.telegram.render.runs import BOLD, Mark, Run, marked

CODE_SPAN = r"(?<!`)(?P<ticks>`{1,3})(?!`)(?P<code>.+?)(?<!`)(?P=ticks)(?!`)"
_TOKEN = re.compile(
    CODE_SPAN
    + r"|(?:(?<!\w)!)?\[(?P<label>[^\[\]\n]*+)\]\((?P<url>[a-zA-Z]++://(?>(?:[^\s()]|\([^\s()]*+\)){1,2000}))"
    + r'(?P<title> "[^"\n]*+")?\)'
    + r"|(?P<glob>(?<!\S)(?:--?\w++|ls|rm|cp|mv|du|cat|tail|grep) \*(?!\*))"
    + r"|\*+|~+"
)
# Telegram refuses a whole message over one address that it dislikes, so this takes only the plainly valid.
_WEB_ADDRESS = re.compile(
    r"https?://(?:(?:[a-z0-9][a-z0-9-]{0,62}\.)+[a-z][a-z0-9-]{1,62}|\d{1,3}(?:\.\d{1,3}){3})"
    r"(?::(?P<port>[1-9]\d{0,4}))?(?:[/?#].*)?",
    re.ASCII | re.IGNORECASE,
)
_LIKE_AN_ADDRESS = re.compile(r"://|\w[.。][a-zа-яα-ω]{2}|\d\.\d+\.\d+\.\d", re.IGNORECASE)
_MARKS = {"*": Mark("italic"), "**": BOLD, "~~": Mark("strikethrough")}
_OPERAND_END = string.ascii_letters + string.digits + ")]"


def inline_runs(text: str) -> list[Run]:
    runs: list[Run] = []
    opened: dict[str, int] = {}  # where in `runs` each unclosed delimiter stands
    position = 0
    for match in _TOKEN.finditer(text):
        runs.append(Run(text[position : match.start()]))
        position = match.end()
        if code := match["code"]:
            padded = code[0] == code[-1] == " " and code.strip()
            runs.append(Run(code[1:-1] if padded else code, (Mark("code"),)))
        elif match["url"]:
            runs += _link(match["label"], match["url"])
            runs.append(Run(match["title"] or ""))
        elif match["glob"]:
            runs.append(Run(match[0]))
        else:
            before = text[match.start() - 1 : match.start()] or " "
            after = text[position : position + 1] or " "
            _delimit(runs, opened, match[0], before, after)
    return [*runs, Run(text[position:])]


def _delimit(runs: list[Run], opened: dict[str, int], typed: str, before: str, after: str) -> None:
    """Closes, opens or just adds a delimiter. One that is never closed stays in the text."""
    parts = ["**", "*"] if typed == "***" else [typed]
    if all(part in opened for part in parts) and _closes(typed, before, after):
        for part in sorted(parts, key=opened.__getitem__, reverse=True):
            start = opened.pop(part)
            runs[start:] = marked(runs[start + 1 :], _MARKS[part])
            for crossed in [other for other, place in opened.items() if place > start]:
                del opened[crossed]
        return
    for part in parts:
        if part in _MARKS and _opens(typed, before, after):
            opened[part] = len(runs)
        runs.append(Run(part))


def _opens(typed: str, before: str, after: str) -> bool:
    if len(typed) != 2:  # not *.log, 2*3, 单价*数量 or user:***@host
        return (before.isspace() or before in "([“（「【，。：；、") and (after.isalnum() or after in '`["“（「【《')
    if after.isspace() or after in ",;:)，。、；：！？）":  # not 张**，李**
        return False
    return before not in "/\\" and not (before in _OPERAND_END and after.isascii())  # not src/**/x or 2**10


def _closes(typed: str, before: str, after: str) -> bool:
    if before.isspace() or before in "/\\(":
        return False
    return typed != "*" or not (after.isascii() and after.isalnum())


def _link(label: str, url: str) -> list[Run]:
    """A label may hide its address only if that is a valid one and the label does not pose as another."""
    runs = inline_runs(label)
    shown = "".join(run.text for run in runs)
    if shown == url or not any(character.isalnum() for character in shown):
        return [Run(url if shown == url else f"{shown} {url}".lstrip())]
    valid = _WEB_ADDRESS.fullmatch(url)
    seen = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", shown)))
    if not valid or int(valid["port"] or 0) > 65535 or _LIKE_AN_ADDRESS.search(seen):
        return [*runs, Run(f" ({url})")]
    return [Run(shown, (Mark("text_link", url=url),))]
