"""What is asked of a digest, and what a host answers. Times are seconds since 1970, and 0 means none."""

from dataclasses import dataclass, field
from typing import Literal

SLICES = 12  # equal parts of the span, in which lines are counted

PatternVerdict = Literal["new", "surged", "slower", "stopped", "rare", "untimed", "routine"]


@dataclass(frozen=True)
class DigestOrder:
    source: str
    start: float
    end: float
    seconds: float  # that the reading may take
    match: str = ""
    until_now: bool = False  # then lines a little after the end count too, since the host's clock may be ahead


@dataclass(frozen=True)
class LogPattern:
    key: str  # the same on every host
    log: str
    verdict: PatternVerdict
    example: str  # raw bytes, as UTF-8 with surrogate escapes
    count: int  # in the span
    first: float
    last: float  # of one that has stopped, perhaps before the span
    before: int = 0
    usual: float = 0  # how many the time before would suggest for the span
    began: float = 0  # if that was shortly before the span
    slices: list[int] = field(default_factory=list)
    troubled: bool = False  # it has a word such as error or refused
    took: float = 0  # of one that is slower: the median of its slow samples, in the line's own unit or else in ms
    usually_took: float = 0
    example_share: float = 1  # of sampled lines, that name the same peers as the example
    other_example: str = ""  # of the next commonest peers

    @property
    def weight(self) -> tuple[float, ...]:
        """Sorts the patterns of one verdict, with those that tell most first."""
        if self.verdict in ("rare", "untimed"):
            return (not self.troubled, self.count + self.before, -self.last)
        if self.verdict == "routine":
            return (-self.count,)
        if self.verdict == "stopped":
            return (-self.before - self.count,)
        return (not self.troubled, -self.count / (self.usual + 1), self.first)


@dataclass(frozen=True)
class Traffic:
    """Requests, with latencies in milliseconds."""

    statuses: dict[str, int] = field(default_factory=dict)
    median: float | None = None
    p95: float | None = None

    @property
    def count(self) -> int:
        return sum(self.statuses.values())


@dataclass(frozen=True)
class Sender:
    """A client's address, or a user agent."""

    name: str
    count: int  # from a sample, in a large log


@dataclass(frozen=True)
class RequestRow:
    kind: Literal["all", "route", "upstream"]
    name: str
    span: Traffic
    before: Traffic
    usual: float  # how many requests the time before would suggest for the span
    departs: bool  # from the time before: in its statuses, its latency or its number
    first_failure: float = 0  # a status from 500
    last_failure: float = 0
    example: str = ""  # a real line, of the kind that departs
    client: Sender | None = None  # the busiest, if there are more requests or more are refused
    agent: Sender | None = None
    slices: list[int] = field(default_factory=list)
    slice_p95s: list[float] = field(default_factory=list)  # only if it has become slower


@dataclass(frozen=True)
class LogSummary:
    """One log, with its rotated files."""

    name: str
    files: int = 1
    lines: int = 0  # in the span; a stack trace counts as one with its line
    before_seconds: float = 0  # how much of the time before was read
    oldest: float = 0  # of all the lines that were read
    newest: float = 0
    untimed: int = 0
    ungrouped: int = 0  # lines in the span whose patterns there was no room for
    unfinished: bool = False  # the deadline came
    whole: bool = True  # all of the span was read, even so
    skipped: list[str] = field(default_factory=list)  # what else was not read, and why
    requests: list[RequestRow] = field(default_factory=list)
    more_routes: int = 0


@dataclass(frozen=True)
class HostDigest:
    logs: list[LogSummary]
    patterns: list[LogPattern]  # the most telling
    left_out: dict[PatternVerdict, int]  # how many more there are
    counts: dict[str, int]  # by key, for those that are left out too
    skipped: list[str]  # files that could not be read, and why
