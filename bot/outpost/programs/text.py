"""What must happen to a file before a program sees its lines: unpacking, converting, or taking out colours."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from bot.outpost.invocation import IN_BYTES, Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.programs import chinese
from bot.outpost.protocol import Refused
from bot.outpost.sources import UNPACKED, CheckedPath
from bot.outpost.steps import Chain, RunFilter, RunProgram

CONVERTERS = {"gzip": ["gzip", "-dc"], "xz": ["xz", "-dc"], "utf16": ["iconv", "-c", "-f", "UTF-16", "-t", "UTF-8"]}

_UNCOLOUR = ["sed", "-e", "s/\x1b\\[[0-9;]*[mK]//g"]
_ABOUT_COLOURS = re.compile(r"(?i)\x1b|\\x1b|\\033|\\e|\[[\d;]+m|\[:cntrl:\]")
ANY_RUN = re.compile(r"(\.|\[\^[^]]*\]|\\S)\\?[*+]")


def converting(call: Invocation, source: CheckedPath) -> Chain:
    """The step that writes a file's text, if a program could not read it as it is."""
    if source.guarded:
        return [from_proc([source])]
    if not source.form:
        return []
    if source.form not in CONVERTERS:
        raise not_text(source)
    return [call.helper(CONVERTERS[source.form], [source])]


def not_text(source: CheckedPath) -> Refused:
    if source.form in UNPACKED:
        return Refused(f"{source.name} is compressed. Give it to grep, or start with zcat -f FILES | …")
    if source.packed:
        return Refused(f"{source.name} is packed with {source.form}, and only gzip and xz can be read. Leave it out.")
    return Refused(f"{source.name} is in UTF-16. Name it by itself, as the only file of a command.")


def from_proc(sources: Sequence[CheckedPath]) -> RunFilter:
    return RunFilter(partial(_read_guarded, sources))


def _read_guarded(sources: Sequence[CheckedPath], _: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
    for source in sources:
        try:
            with open(source.real, "rb") as file:
                content = file.read().rstrip(b"\n")
        except OSError as error:
            output.cannot_see(f"{source.name}: {error.strerror}")
            continue
        if content == b"0":
            output.notes.append("A wchan of 0 means that the process is running, or is hidden from this user.")
        yield content + b"\n"


def hides_colours(call: Invocation) -> bool:
    """The reader is not shown colour codes, so a pattern should not meet them either, unless it asks for them."""
    return call.program.searches and not _ABOUT_COLOURS.search(call.expressions)


def uncolouring(call: Invocation, sources: Sequence[CheckedPath] = ()) -> RunProgram:
    return replace(call.helper(_UNCOLOUR, sources), environment=IN_BYTES)


def searching(call: Invocation) -> RunProgram:
    """In UTF-8, .* does not match across a stray byte, so the line would be dropped. In bytes it does."""
    if ANY_RUN.search(call.expressions) and chinese.same_in_bytes(call.expressions):
        return replace(call.step(), environment=IN_BYTES)
    return call.step()
