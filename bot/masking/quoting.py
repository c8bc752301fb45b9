"""Where a value ends: at its closing quote, or at whatever ends a bare one in its place."""

import re
from collections.abc import Iterator

from bot.masking.shapes import Stretch

# A tab or " | " starts the next column of a table, and so ends any value.
IN_CELL = r"(?! \| )[^\t\r\n]"
_IN_WORD = r"""(?:[^\s"'`\\,;|&，。；、）]|\\(?!["'n])|["'`](?=\w))"""

# In a command line, punctuation inside a word belongs to it.
ARGUMENT = re.compile(rf"(?:{_IN_WORD}|[,;|&]++(?={_IN_WORD}))++")
# Among other fields, punctuation starts the next one.
FIELD = re.compile(rf"(?:(?![)\]}}>]{{1,9}}(?!{_IN_WORD})|</){_IN_WORD})++")
# A password may hold punctuation, so there it ends the value only before what looks like a field.
PASSWORD_FIELD = re.compile(
    rf"(?:{FIELD.pattern}|[,;|&]++(?![\w.-]{{2,40}}=|[A-Z][\w ]{{1,30}}=|\d{{1,20}}(?!{_IN_WORD}))(?={_IN_WORD}))++"
)
# In a file of settings, a value runs to a comment or to the line's end.
REST_OF_LINE = re.compile(
    rf"(?:(?! +#| {{2}}|\\n|[;&, ] ?[A-Za-z_.]{{3,40}}=|, \w{{1,40}}: |[ ,;]\r?$){IN_CELL})++", re.M
)
# A header such as Cookie is a list, which runs to the end of the line or of the quotes around it.
HEADER = re.compile(rf"""(?:="[^"\s]{{0,500}}"|(?!\\?["']|\\[rn]){IN_CELL})++""")

_OPENING = re.compile(r"""[bruN]?(?P<quote>\"\"\"|'''|\\{0,3}["']|`)""")
_QUOTED = {
    '"': re.compile(rf"""(?:\\.|""|(?!"){IN_CELL})*+"""),
    "'": re.compile(rf"(?:\\.|''|(?!'){IN_CELL})*+"),
    "`": re.compile(rf"(?:(?!`){IN_CELL})*+"),
    '"""': re.compile(r'(?:(?!""").)*+', re.DOTALL),
    "'''": re.compile(r"(?:(?!''').)*+", re.DOTALL),
}
_ESCAPED = re.compile(rf"""(?:\\\\\\"(?=\w)|(?!\\{{0,3}}"|\\'){IN_CELL})*+""")  # JSON inside a JSON string
_DOUBLED = re.compile(r'""(?P<inside>(?:\\""(?=\w)|[^"\t\r\n])++)""')  # JSON or hstore in a CSV cell or a row
_SCHEME = re.compile(
    r"(?i)\[?(?:bearer|basic|token|bot|apikey|ntlm|splunk|ssws|negotiate|aws4-hmac-sha256|oauth) +(?=\S)"
)
_LIST_BEGINS = re.compile(r"""\[\s{0,200}(?=\\{0,3}["'])""")
_NEXT_IN_LIST = re.compile(r"""\\{0,3}["'],\s{0,200}""")


def is_quoted(text: str, at: int) -> bool:
    return bool(_OPENING.match(text, at))


def is_list_of_strings(text: str, at: int) -> bool:
    return bool(_LIST_BEGINS.match(text, at))


def read_values(text: str, at: int, bare: re.Pattern[str]) -> Iterator[Stretch]:
    """The value that begins at `at`, without its quotes, or each one of a list."""
    opened = _LIST_BEGINS.match(text, at)
    if opened:
        yield from _list(text, opened.end())
        return
    stretch = _quoted(text, at)
    if stretch:
        yield stretch
        return
    match = bare.match(text, after_scheme(text, at))
    if match:
        yield Stretch(*match.span())


def _list(text: str, at: int) -> Iterator[Stretch]:
    while stretch := _quoted(text, at):
        yield stretch
        comma = _NEXT_IN_LIST.match(text, stretch.end)
        if not comma:
            return
        at = comma.end()


def _quoted(text: str, at: int) -> Stretch | None:
    """A quote that is never closed runs to the end of its line, since the text may have been cut."""
    doubled = _DOUBLED.match(text, at)
    if doubled and text[at - 3 : at].rstrip(" :=>").endswith('"'):
        return Stretch(*doubled.span("inside"))
    opening = _OPENING.match(text, at)
    if not opening:
        return None
    inside = _QUOTED.get(opening["quote"], _ESCAPED).match(text, after_scheme(text, opening.end()))
    return Stretch(*inside.span()) if inside else None


def after_scheme(text: str, at: int) -> int:
    """The word `Bearer` stays, since it tells how a client signs in."""
    scheme = _SCHEME.match(text, at)
    return scheme.end() if scheme else at
