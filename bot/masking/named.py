"""Credentials that are known by the name before them, in each way that files, logs and commands join the two."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bot.masking import quoting
from bot.masking.names import CHINESE, HINT, Holds, what_it_holds
from bot.masking.quoting import is_quoted, read_values
from bot.masking.shapes import Stretch
from bot.masking.values import is_secret, looks_generated, mixes_letters_and_digits

if TYPE_CHECKING:
    from bot.masking.nested import Contents

LOOK_BACK = 200

_ANY_HINT = re.compile(f"{HINT}|{CHINESE}")
_NAME = re.compile(rf"(?:(?<=\\n)|(?<![\w.-])(?!(?<=\\)n))(?=[\w.-]*?(?i:{HINT}))[\w.-]++|{CHINESE}", re.ASCII)

# What may stand before the first word of a line: grep's file and number, a diff's or a comment's mark, a keyword.
_MARGIN = re.compile(
    r"(?:[^\s:]*[./][^\s:]*:)?(?: *\d+[:\t-])?[\s#;/*+<>!-]*+(?:export |Environment=)?[$\"']?",
)
_SETTER = re.compile(r"(?i)(?:[_-]header|_param|setenv|\benv|\bset|header (?:add|append)) +\$?$")
_CALL_BEGINS = re.compile(r"""\w\( ?["']$""")
_TAG_BEGINS = re.compile(r"<(?:\w+:)?$")
_WORD_BEFORE = re.compile(r"([A-Za-z]{1,20}) $")

# What may follow a name
_SIGN = re.compile(
    r"""(?P<closing>(?:\\{0,3}["'`]|"")\]?|\]|%5D)?(?P<left>[ \t]{0,80})(?P<sign>=>|:=|\?=|=(?!=)|:(?!:)|：)"""
    r"(?P<right>[ \t]{0,80})"
)
_SERIALIZED = re.compile(r'\\?"?[;|]s:\d{1,9}:(?=\\?")')  # PHP's sessions
_VALUE_FIELD = re.compile(  # - name: DB_PASSWORD, and then value: …
    r"""(?:\\?["'])?(?:,|: ?\{?| type="\w{1,20}")?\s{0,200}(?:\\?["'])?(?:Parameter)?[Vv]alue(?:\\?["'])? ?[:=] ?"""
)
_VALUE_TAG = re.compile(r"</[\w-]{1,20}>\s{0,200}<(?:param-)?(?:value|string)(?=>)")
_ELEMENT = re.compile(
    r"""["']?(?: [^<>\n]{0,200})?>\s*+(?:<!\[CDATA\[(?P<data>(?:(?!\]\]>).)*+)|(?P<text>[^<]*+)(?=</))"""
)
_SECOND_ARGUMENT = re.compile(r"""["'] ?,[ \t]{0,80}(?=(?:"[^"\n]{0,500}"|'[^'\n]{0,500}') ?\))""")
_ONLY_ARGUMENT = re.compile(r"""\((?=["'])""")
_NEXT_IN_ARGUMENTS = re.compile(r"""(?:["'],\s{0,200}(?=["'][^-])|["']?\r?\n[ \t]{0,80}- (?!["']?-))""")
_SPACE = re.compile(r"(?P<gap>[ \t]{1,80})(?:is:? )?(?![-|])")

# What may follow a sign
_NESTED = re.compile(r"""[{\[](?:\s|$)|\{\\?["'}]|\[\{|(?:array|dict)\(""")
_DATA_BEGINS = re.compile(
    r"(?P<gap>\s{0,200}+)[\[{](?:[\s\[{]|\\n){0,200}+"
    r"""(?:[bu]?\\{0,3}["']|-?[\d.]++(?![\w:])|null|None|\*\*\*|\w{1,80}:)"""
)
_BLOCK = re.compile(r"(?:![\w!]{1,20} )?[|>][+-]?\d?[ \t]*(?=\r?\n)")
_LINE_ENDS = re.compile(r"\r?\n\s{0,200}")
_INDENTED = re.compile(r"\r?\n(?P<indent>[ \t]*+)(?P<rest>[^\r\n]*+)")
_ALONE_BELOW = re.compile(r"\r?\n(?P<indent> ++)(?=[^\s#{\[]\S{0,2000}+(?<!:)\r?$)", re.MULTILINE)
_ITEM = re.compile(r"\r?\n[ \t]*+- (?![\w-]{1,80}:(?:\s|$))(?=\S)")
_OUTER_QUOTE = re.compile(r"""\\?["'](?:[\s,;|)\]}]|$)""")
_CODE = re.compile(r"(?:await |new )?[A-Za-z_$][\w.$>:-]{0,100}(?:\(.{0,200}\)|\[.{0,200}\])[,;]?\r?$", re.MULTILINE)
_PROSE = re.compile(
    r"(?:[A-Z]?[a-z']{1,19}|[A-Z]{1,12}|\d{1,3}),? [A-Za-z\"'(/\d](?![\w.-]{0,40}[=:]\S)"  # a word, and then more
    r"|(?:[A-Za-z.]{1,80}|oauth2|x509):|[^\x00-\x7f]"  # the next link in a chain of errors, or Chinese
)
_LAST_ON_LINE = re.compile(
    r"""(?:"[^"\n]{0,500}"|'[^'\n]{0,500}'|\S{1,500}+)(?: always)?[ \t;]{0,80}(?:#|\r?$)""", re.M
)

_COMMON_WORDS = {"password", "passwd", "pass", "secret", "token", "salt", "cookie", "credentials", "authorization"}
_TOO_COMMON = {"key", "keys", "sig", "sign", "signature", "session", "sessionid"}
_REDIS_DIRECTIVES = ("requirepass", "masterauth")


@dataclass(frozen=True)
class Name:
    text: str
    end: int
    holds: Holds
    before: str  # its line, up to it

    @property
    def opens_line(self) -> bool:
        return bool(_MARGIN.fullmatch(self.before))

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-") and not self.before.endswith("/")

    @property
    def is_header(self) -> bool:
        return self.holds is Holds.KEY and self.text.lower().endswith(("authorization", "cookie"))

    @property
    def ends_a_path(self) -> bool:
        return self.before.endswith("/") and not self.before.endswith("//")


def find_by_name(text: str, lower_text: str) -> Iterator[Stretch]:
    if not _ANY_HINT.search(lower_text):
        return
    masked_to = 0
    read_to = 0  # a list or an object is read once, with all that it holds
    for match in _NAME.finditer(text):
        if match.start() < masked_to:
            continue
        name = _read_name(text, match)
        if not name:
            continue
        contents = _contents_of(name, text) if name.end > read_to else None
        if contents:
            read_to = contents.end
            yield from contents.secrets
        for stretch in _values_of(name, text):
            value = text[stretch.start : stretch.end]
            is_a_folder = name.text in ("PWD", "OLDPWD") and value.startswith("/")
            if is_secret(value, name.holds) and not is_a_folder and not _refers_to_itself(name, value):
                masked_to = stretch.end
                yield stretch


def _read_name(text: str, match: re.Match[str]) -> Name | None:
    word = match[0]
    holds = what_it_holds(word)
    if holds is Holds.NOTHING or word.endswith("."):
        return None
    before = text[max(0, match.start() - LOOK_BACK) : match.start()]
    for line_break in ("\n", "\\n", " | "):
        before = before.rpartition(line_break)[2]
    name = Name(word, match.end(), holds, before)
    if word.lower() not in _TOO_COMMON:
        return name

    # These alone are too common to count, except as a setting, in an address or as in "API key".
    earlier = _WORD_BEFORE.search(before[-21:])
    if earlier and what_it_holds(f"{earlier[1]} {word}") is Holds.KEY:
        return Name(word, match.end(), Holds.KEY, before)
    if before.endswith(("?", "&")) or (name.opens_line and not before.endswith('"')):
        return name
    return None


def _refers_to_itself(name: Name, value: str) -> bool:
    """As in `where users.token = sessions.token`."""
    return value.endswith("." + name.text.rpartition(".")[2])


def _contents_of(name: Name, text: str) -> "Contents | None":
    sign = _SIGN.match(text, name.end)
    if not sign or not _has_contents(name, text, sign):
        return None
    from bot.masking.nested import read_contents  # few texts need it

    return read_contents(text, sign.end(), name.text, name.holds, is_doubled=sign["closing"] == '""')


def _has_contents(name: Name, text: str, sign: re.Match[str]) -> bool:
    data = _DATA_BEGINS.match(text, sign.end())
    if not data or name.holds is Holds.PERHAPS:
        return False
    return bool(sign["closing"]) or not data["gap"]  # after a prompt, the next line of a log may begin with a bracket


def _values_of(name: Name, text: str) -> Iterator[Stretch]:
    paired = _SERIALIZED.match(text, name.end) or _VALUE_FIELD.match(text, name.end)
    if paired:
        return read_values(text, paired.end(), quoting.REST_OF_LINE)
    sign = _SIGN.match(text, name.end)
    if sign:
        return _assigned(name, text, sign)
    value_tag = _VALUE_TAG.match(text, name.end)
    if value_tag:
        return _element(text, value_tag.end())
    if _TAG_BEGINS.search(name.before[-30:]) or text.startswith(('">', "'>"), name.end):
        return _element(text, name.end)
    start = _after_a_call(name, text) or _after_an_option(name, text) or _after_a_space(name, text)
    if start:
        return read_values(text, start, quoting.ARGUMENT)
    return iter(())


def _assigned(name: Name, text: str, sign: re.Match[str]) -> Iterator[Stretch]:
    """`name = value` and `name: value`, with either of them in quotes or not."""
    at = sign.end()
    if _BLOCK.match(text, at):
        return _block(name, text, at)
    if _LINE_ENDS.match(text, at):
        return _on_later_lines(name, text, sign)
    if _is_no_value(name, text, sign):
        return iter(())
    return read_values(text, at, _bare_value(name, sign))


def _is_no_value(name: Name, text: str, sign: re.Match[str]) -> bool:
    at = sign.end()
    if sign["closing"] and _has_contents(name, text, sign):  # without quotes, a password may begin with a bracket
        return not quoting.is_list_of_strings(text, at)
    is_setting = name.opens_line and not name.before.endswith(('"', "'"))
    if sign["closing"] or is_setting:
        if is_quoted(text, at) or text.startswith("[", at):
            return False
    elif _OUTER_QUOTE.match(text, at):
        return True
    if _NESTED.match(text, at):
        return True
    if sign["sign"] not in ":：":
        is_empty = bool(sign["right"]) and not (sign["left"] or is_setting or is_quoted(text, at))
        return is_empty or bool(sign["left"] and _CODE.match(text, at))

    if name.ends_a_path or name.text == "PASS":  # "/etc/passwd: denied", and a test's verdict
        return True
    if is_quoted(text, at) or sign["closing"]:
        return False
    if name.is_header:
        return quoting.after_scheme(text, at) == at and bool(_PROSE.match(text, at))
    if is_setting and sign["right"]:
        return False
    if name.holds is not Holds.PASSWORD and sign[0].endswith(":"):  # more often a Redis key, as in token:42
        word = quoting.FIELD.match(text, at, at + LOOK_BACK)
        return not (word and looks_generated(word[0]))
    return bool(_PROSE.match(text, at))


def _bare_value(name: Name, sign: re.Match[str]) -> re.Pattern[str]:
    if name.is_header:
        if name.opens_line or name.text.lower().endswith("cookie"):
            return quoting.HEADER
        return quoting.FIELD
    is_tight = sign["sign"] == "=" and not sign["left"] and not sign["right"]
    is_variable = name.text.isupper() and not name.before.endswith((";", "&", "?", ","))
    if is_tight and (name.is_option or is_variable):
        return quoting.ARGUMENT
    if name.opens_line and not name.before.endswith(('"', "'")):
        return quoting.REST_OF_LINE if name.holds is Holds.PASSWORD or not is_tight else quoting.PASSWORD_FIELD
    return quoting.PASSWORD_FIELD if name.holds is Holds.PASSWORD else quoting.FIELD


def _block(name: Name, text: str, at: int) -> Iterator[Stretch]:
    """YAML's `name: |`, whose value is the lines below that are indented further."""
    if name.holds is Holds.PERHAPS:
        return
    at = text.index("\n", at)
    while line := _INDENTED.match(text, at):
        if line["rest"] and len(line["indent"]) <= len(name.before):
            return
        yield Stretch(*line.span("rest"))
        at = line.end()


def _on_later_lines(name: Name, text: str, sign: re.Match[str]) -> Iterator[Stretch]:
    """A JSON or YAML string that was wrapped, or the items of a YAML list."""
    at = sign.end()
    wrapped = _LINE_ENDS.match(text, at)
    if sign["closing"] and wrapped and is_quoted(text, wrapped.end()):
        yield from read_values(text, wrapped.end(), quoting.FIELD)
        return
    below = _ALONE_BELOW.match(text, at)
    if below and name.opens_line and len(below["indent"]) > len(name.before):
        yield from read_values(text, below.end(), quoting.REST_OF_LINE)
        return
    while item := _ITEM.match(text, at):
        yield from read_values(text, item.end(), quoting.REST_OF_LINE)
        at = text.find("\n", item.end())
        if at < 0:
            return


def _element(text: str, at: int) -> Iterator[Stretch]:
    element = _ELEMENT.match(text, at)
    if element:
        yield Stretch(*element.span("text" if element["data"] is None else "data"))


def _after_a_call(name: Name, text: str) -> int | None:
    """`define('DB_PASSWORD', 'value')` and `setPassword("value")`."""
    if _CALL_BEGINS.search(name.before[-4:]):
        comma = _SECOND_ARGUMENT.match(text, name.end)
        return comma.end() if comma else None
    if name.holds is Holds.PASSWORD and _ONLY_ARGUMENT.match(text, name.end):
        return name.end + 1
    return None


def _after_an_option(name: Name, text: str) -> int | None:
    """`--password value`, also where the arguments are a list in JSON or YAML."""
    if not name.is_option:
        return None
    gap = _NEXT_IN_ARGUMENTS.match(text, name.end) or _SPACE.match(text, name.end)
    if not gap or gap[0].startswith("\t") or gap[0].endswith("is "):
        return None
    return gap.end()


def _after_a_space(name: Name, text: str) -> int | None:
    """A directive such as `requirepass value`. A sentence has the same form, so there the value must stand out."""
    space = _SPACE.match(text, name.end)
    if not space or name.ends_a_path:
        return None
    at = space.end()
    word = name.text.lower()
    if word in _REDIS_DIRECTIVES and not _PROSE.match(text, at):
        return at
    is_set = bool(_SETTER.search(name.before[-30:]))
    if (name.opens_line or is_set) and _LAST_ON_LINE.match(text, at):
        if is_set or is_quoted(text, at) or word not in _COMMON_WORDS:
            return at
    elif "\t" in space["gap"] or name.holds is Holds.PERHAPS:
        return None

    if is_quoted(text, at):
        return at if name.holds is Holds.PASSWORD and not _OUTER_QUOTE.match(text, at) else None
    value = quoting.ARGUMENT.match(text, at, at + LOOK_BACK)
    if not value or "=" in value[0].rstrip("="):
        return None
    if name.holds is Holds.PASSWORD:
        stands_out = len(value[0]) >= 6 and mixes_letters_and_digits(value[0])
    else:
        stands_out = looks_generated(value[0]) and (name.opens_line or word != "secret")  # Kubernetes names its secrets
    return at if stands_out else None
