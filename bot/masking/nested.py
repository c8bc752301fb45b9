"""The credentials in a list or an object that stands under a credential's name, as in `"token": [{"value": "x"}]`."""

import re
from functools import cache
from typing import NamedTuple

from bot.masking import quoting
from bot.masking.names import Holds, what_a_member_holds
from bot.masking.shapes import Stretch
from bot.masking.values import is_secret

_GAP = r"(?:[\s,]|\\[nrt])*+"
_BARE = r"(?:-?\d[\d.eE+-]*+|(?i:true|false|null|none|nil)|\*\*\*)(?![\w:])|\w++(?= ?:)"  # a word only as a key


class Contents(NamedTuple):
    secrets: list[Stretch]
    end: int  # how far they were read


class _Owner(NamedTuple):
    name: str
    holds: Holds


def read_contents(text: str, at: int, name: str, holds: Holds, is_doubled: bool) -> Contents:
    """Reads up to the closing bracket, or to what is not data. `is_doubled`: each quote is written twice, as in CSV."""
    tokens = _tokens(is_doubled)
    secrets = []
    owners: list[_Owner] = []  # of each open bracket
    current = _Owner(name, holds)  # of the next value
    is_first = False
    while token := tokens.match(text, at):
        at = token.end()
        part = "bare" if token["text"] is None else "text"
        if token["opens"]:
            owners.append(current)
        elif token["closes"]:
            owners.pop()
        elif token["sign"]:
            value = tokens.match(text, at)
            is_alone = is_first and bool(value and (value["opens"] or value["is_last"] is not None))
            current = _Owner(token[part], what_a_member_holds(*owners[-1], token[part], is_alone))
        else:
            start = quoting.after_scheme(text, token.start(part))
            if is_secret(text[start : token.end(part)], current.holds):
                secrets.append(Stretch(start, token.end(part)))
        was_cut = token["quote"] and not token["closed"]
        if was_cut or not owners:
            break
        if not token["sign"]:
            current = owners[-1]
        is_first = bool(token["opens"])
    return Contents(secrets, at)


@cache
def _tokens(is_doubled: bool) -> re.Pattern[str]:
    quote = '""' if is_doubled else r"""\\{0,3}["']"""
    inside = rf'(?:\\\\(?:\\"|"")(?=\w)|(?!(?P=quote))(?:\\.|{quoting.IN_CELL}))*+'
    scalar = rf"[bu]?(?P<quote>{quote})(?P<text>{inside})(?P<closed>(?P=quote))?|(?P<bare>{_BARE})"
    after = rf"(?P<sign> ?(?::|=>))|(?P<is_last>(?={_GAP}\}}))"
    return re.compile(rf"{_GAP}(?:(?P<opens>[\[{{])|(?P<closes>[\]}}])|(?:{scalar})(?:{after})?)")
