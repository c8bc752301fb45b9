"""What must happen to a file before a program sees its lines: unpacking it, or converting it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO

from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.protocol import Refused
from bot.outpost.sources import UNPACKED, CheckedPath
from bot.outpost.steps import Chain, RunFilter

CONVERTERS = {"gzip": ["gzip", "-dc"], "xz": ["xz", "-dc"], "utf16": ["iconv", "-c", "-f", "UTF-16", "-t", "UTF-8"]}


def converting(call: Invocation, source: CheckedPath) -> Chain:
    """The step that writes a file's text, if a program could not read it as it is."""
    if source.guarded:
        return [from_proc([source])]
    if not source.form:
        return []
    if source.form not in CONVERTERS:
        raise not_text(source)
    return [call.helper(CONVERTERS[source.form], [source])]


def as_input(call: Invocation, source: CheckedPath) -> Chain:
    """The step that writes a file's text, whatever its form."""
    return converting(call, source) or [call.helper(["cat"], [source])]


def not_text(source: CheckedPath) -> Refused:
    if source.form in UNPACKED:
        return Refused(f"{source.name} is compressed. Give it to grep, or start with cat FILES | …")
    if source.packed:
        return Refused(f"{source.name} is packed with {source.form}, and only gzip and xz can be read. Leave it out.")
    return Refused(f"{source.name} is in UTF-16. Give it to grep, or start with cat FILES | …")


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
