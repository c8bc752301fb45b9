"""Keeps colour codes and stray bytes from hiding a line from a pattern.

The reader is not shown colour codes, so they are taken out. In UTF-8 a . matches no stray byte, so each is replaced
by a character that no text uses, and is put back in the output.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from bot.outpost import installed
from bot.outpost.invocation import IN_BYTES, Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.programs import chinese
from bot.outpost.sources import START_BYTES, CheckedPath, line_blocks, open_checked
from bot.outpost.steps import Chain, RunFilter, RunProgram

SCANNED_BYTES = 8 << 20  # a larger file is cleaned unseen, since looking through it first would read it twice
ANY_RUN = re.compile(r"(\.|\[\^[^]]*\]|\\S)\\?[*+]")

_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_ABOUT_COLOURS = re.compile(r"(?i)\x1b|\\x1b|\\033|\\e|\[[\d;]+m|\[:cntrl:\]")
_WORD = r"(?:[^\W\d]{2,}|\w{4,})"  # that is no part of a colour code
_ONLY_WORDS = re.compile(rf"{_WORD}(?:\\?\|{_WORD})*")
_WHOLE_WORDS_OR_LINES = ("-w", "-x", "--word-regexp", "--line-regexp")
_ANY_CHARACTER = re.compile(r"(?<!\\)\.|\[\^|\\[SWD]")

# Python reads a stray byte as one of U+DC80 to U+DCFF. One of U+10FF00 to U+10FF7F stands in for it.
_STAND_INS = {b"\xed\xb2": b"\xf4\x8f\xbc", b"\xed\xb3": b"\xf4\x8f\xbd"}  # by all but their last byte in UTF-8
_STAND_IN = re.compile(rb"\xf4\x8f[\xbc\xbd][\x80-\xbf]")
_STRAY_BYTES = {chr(0x10FF00 + index).encode(): bytes([0x80 + index]) for index in range(0x80)}


def searching(call: Invocation) -> RunProgram:
    """Where a pattern means the same in bytes, that is the fastest way past stray ones."""
    if ANY_RUN.search(call.expressions) and chinese.same_in_bytes(call.expressions):
        return replace(call.step(), environment=IN_BYTES)
    return call.step()


def around(call: Invocation, search: RunProgram) -> Chain:
    """The steps for a search that reads its input."""
    colours = _meets_colours(call)
    if search.environment != IN_BYTES and _meets_stray_bytes(call):
        return [RunFilter(partial(_cleaned, colours, True)), search, RunFilter(_restored)]
    if colours:
        return [RunFilter(partial(_cleaned, colours, False)), search]
    return [search]


def is_needed(call: Invocation, source: CheckedPath) -> bool:
    """Whether a file must be given to a search as its input, so that it can be cleaned on the way."""
    meets_colours = _meets_colours(call)
    meets_stray_bytes = _meets_stray_bytes(call)
    if not source.identity or not (meets_colours or meets_stray_bytes):
        return False
    try:
        with open_checked(source) as file:
            is_large = os.fstat(file.fileno()).st_size > SCANNED_BYTES
            content = file.read(START_BYTES if is_large else SCANNED_BYTES)
    except OSError:  # the program will say why
        return False
    if _is_binary(content[:START_BYTES]):
        return False
    if is_large or (meets_colours and _COLOUR.search(content)):
        return True
    return meets_stray_bytes and not _is_utf8(content)


def _is_binary(start: bytes) -> bool:
    """A log may have a run of NULs, from a crash or a truncation. A program or an image has them all over."""
    return len(re.findall(rb"\0+", start)) > 1 + start.count(b"\n") // 2


def _meets_colours(call: Invocation) -> bool:
    """A colour code stands between words, so it cannot hide one that is looked for by itself."""
    only_words = call.program.special == "grep" and all(map(_ONLY_WORDS.fullmatch, call.patterns))
    if only_words and not call.options.has(*_WHOLE_WORDS_OR_LINES):
        return False
    return not _ABOUT_COLOURS.search(call.expressions)


def _meets_stray_bytes(call: Invocation) -> bool:
    if call.name == "jq" or installed.real_name(call.start[0]) == "mawk":  # these two pass over them
        return False
    return bool(_ANY_CHARACTER.search(call.expressions))


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _cleaned(colours: bool, stray_bytes: bool, stream: BinaryIO, _: CommandOutput) -> Iterator[bytes]:
    for block in line_blocks(stream):
        if colours and b"\x1b" in block:
            block = _COLOUR.sub(b"", block)
        if stray_bytes and not block.isascii() and not _is_utf8(block):
            block = _with_stand_ins(block)
        yield block


def _with_stand_ins(block: bytes) -> bytes:
    marked = block.decode(errors="surrogateescape").encode(errors="surrogatepass")
    for surrogate, stand_in in _STAND_INS.items():
        marked = marked.replace(surrogate, stand_in)
    return marked


def _restored(stream: BinaryIO, _: CommandOutput) -> Iterator[bytes]:
    for block in line_blocks(stream):
        yield _STAND_IN.sub(lambda found: _STRAY_BYTES[found[0]], block)
