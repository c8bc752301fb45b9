"""A search for Chinese words must not pass over a log that holds them in GBK.

grep is given its pattern in both encodings. Where that cannot be done, as for awk, the input is searched for the
pattern's characters in GBK, and the command is refused if they are there.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.protocol import Refused
from bot.outpost.sources import DAMAGED, CheckedPath, line_blocks, open_checked, unpacking
from bot.outpost.steps import Chain, RunFilter

GBK = "gb18030"  # which holds all of GBK

WORD = re.compile("[\u3000-\u9fff\uff00-\uffef]+")
_MEANS_SOMETHING_ELSE_IN_BYTES = re.compile(
    r"\[[^]]*[^\0-\x7f]|[^\0-\x7f]\\?[*+?{]"  # a wide character in brackets, or repeated
    r"|\\[wW]|\[:al(pha|num):"  # any letter
    r"|\.(\\?\{|\$)|substr|length"  # a count of characters
)
_ONE_CHARACTER_OR_AN_EDGE = re.compile(r"((?<!\\)\.|\[\^[^]]*\]|\\S)(?!\\?[*+])|\\[bB<>]")


def same_in_bytes(expression: str) -> bool:
    """Whether it may be matched byte by byte. Letters such as é may not, since they have two cases."""
    return WORD.sub("", expression).isascii() and not _MEANS_SOMETHING_ELSE_IN_BYTES.search(expression)


def in_gbk(pattern: str) -> str | None:
    """The pattern's bytes as a program's argument, or None if they could match wrongly."""
    if not same_in_bytes(pattern) or _ONE_CHARACTER_OR_AN_EDGE.search(pattern):
        return None
    for word in WORD.findall(pattern):
        # The two bytes of one character often occur by chance, and a rare character's second byte may be a [ or a |.
        if len(word) == 1 or re.search(rb"[\[\\\]^{|}]", word.encode(GBK)):
            return None
    return pattern.encode(GBK).decode("ascii", "surrogateescape")


def guard(call: Invocation) -> Chain:
    """Checks the command's files now. If it reads its input instead, gives the step that checks that."""
    if not WORD.search(call.expressions):
        return []
    for source in call.sources:
        if holds_in_gbk(source, call.expressions):
            raise _refusal(source.name)
    if any(source.name != "-" for source in call.sources):
        return []
    return [RunFilter(partial(_passing_on, call.expressions))]


def holds_in_gbk(source: CheckedPath, text: str) -> bool:
    """Whether a file has any of the Chinese characters of `text`, written in GBK. It may read the whole file."""
    if not source.identity or source.form == "utf16" or not WORD.search(text):
        return False
    try:
        with open_checked(source) as file:
            return any(_block_holds(block, text) for block in line_blocks(unpacking(file, source.form)))
    except DAMAGED:  # the program will say so
        return False


def _passing_on(text: str, stream: BinaryIO, _: CommandOutput) -> Iterator[bytes]:
    for block in line_blocks(stream):
        if _block_holds(block, text):
            raise _refusal("the input")
        yield block


def _block_holds(block: bytes, text: str) -> bool:
    if block.isascii() or _is_chinese_in_utf8(block):
        return False
    for character in set("".join(WORD.findall(text))):
        encoded = character.encode(GBK)
        if encoded not in block:
            continue
        for line in block.split(b"\n"):
            if encoded in line and not _is_chinese_in_utf8(line) and character in _strictly(line, GBK):
                return True
    return False


def _is_chinese_in_utf8(data: bytes) -> bool:
    """Then the bytes that were looked for are there only by chance."""
    return bool(WORD.search(_strictly(data, "utf-8")))


def _strictly(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return ""


def _refusal(name: str) -> Refused:
    return Refused(
        f"{name} has Chinese in the GBK encoding, which this search would miss. Use grep with plain words of two "
        "characters or more, or convert it first: iconv -c -f GB18030 -t UTF-8 FILE | …"
    )
