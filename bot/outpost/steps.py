"""A plan: the exact programs, arguments and permissions that will run. The planner makes it and the runner obeys it."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from bot.outpost.output import CommandOutput
from bot.outpost.parser import Stream
from bot.outpost.sources import CheckedPath
from bot.sandbox.launcher import Sandbox


@dataclass(frozen=True)
class RunProgram:
    """A program, in a confined child."""

    path: str
    argv: list[str]
    sandbox: Sandbox
    folder: str = "/"
    environment: Mapping[str, str] = field(default_factory=dict)  # besides what every program gets
    verdicts: Sequence[int] = ()  # exit codes that are answers, and no failure
    if_it_fails: str = ""
    merges_stderr: bool = False  # into its output, whatever the line says


@dataclass(frozen=True)
class RunFunction:
    """Code of the bot's, in a confined child. What it returns becomes the response's data."""

    function: str  # "package.module:function"
    arguments: Mapping[str, Any]
    sandbox: Sandbox


@dataclass(frozen=True)
class RunFilter:
    """Fixed code of the bot's, in a thread and not confined. It yields its output, and may add to the notes."""

    function: Callable[[BinaryIO, CommandOutput], Iterable[bytes]]


Chain = list[RunProgram | RunFunction | RunFilter]  # each feeds the next


@dataclass(frozen=True)
class Inquiry:
    """A chain whose output nobody is shown, since it only decides which chains run next."""

    chain: Chain
    then: Callable[[bytes], list[Chain]]


@dataclass(frozen=True)
class Stage:
    """One command. Its parts run one after another; nearly always there is one chain of one program."""

    parts: Sequence[Chain | Inquiry]
    sources: Sequence[CheckedPath] = ()
    blind: str = ""
    searches: bool = False  # it succeeds if any part found something, as grep does with several files
    stdin: CheckedPath | None = None
    stdout: Stream = "stdout"
    stderr: Stream = "stderr"


@dataclass(frozen=True)
class Cd:
    folder: str
    error: str = ""  # then it stays where it was


PipelinePlan = Mapping[str, list[Stage] | Cd]  # by the folder in which the pipeline may find itself


def text_filter(function: Callable[[Iterable[str], CommandOutput], Iterable[str]]) -> RunFilter:
    """For a function from lines to lines. Bytes that are not UTF-8 pass through unchanged."""

    def in_bytes(stream: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        lines = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="\n")
        for line in function(lines, output):
            yield line.encode(errors="surrogateescape")

    return RunFilter(in_bytes)


def printing(lines: Sequence[str]) -> RunFilter:
    return text_filter(lambda *_: lines)
