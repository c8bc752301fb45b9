"""What the bot asks of a host, and what comes back. `dataclasses.asdict` makes JSON of either, and `read` undoes it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar, get_args, get_origin

VERSION = 2  # raised when a request, a response or the configuration changes its meaning

Status = Literal["done", "refused", "unfollowable", "needs_approval", "timed_out", "unknown"]
Record = TypeVar("Record")


class Refused(Exception):
    """There is no result. The message says why, and what to do instead."""


class Unfollowable(Refused):
    """The command may run, but its new lines cannot be told from its old ones."""


@dataclass(frozen=True)
class Request:
    kind: Literal["command", "probe", "task", "readiness"]
    text: str  # a command line, a probe's target or a task's name
    approval: str = ""  # the id of the approval that a person gave to exactly this text
    uploads: str = ""  # the folder of the chat's text uploads; only the bot's own machine may be told one
    may_probe: bool = False  # the bot vouches for a probe's target: its owner listed it, or a person approved it
    asker: str = ""  # the chat, so that each gets a fair share of the host
    watch: bool = False  # nobody is reading: complaints are kept, output gets a digest, and a probe follows redirects
    cursor: str | None = None  # asks for new lines only: empty at first, and then the last response's
    arguments: dict[str, Any] = field(default_factory=dict)  # a task's


@dataclass(frozen=True)
class Response:
    """The streams hold bytes as UTF-8 with surrogate escapes, since only the bot decodes."""

    status: Status
    text: str = ""  # why it is not done; or, to be approved, exactly what will run
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    truncated: bool = False
    notes: list[str] = field(default_factory=list)  # what the output alone does not tell
    blind: str = ""  # why it may not have seen all that it was asked to
    failing: str = ""  # a probe's faults: no answer, an error status, a certificate that is invalid or near its end
    summary: str = ""  # a probe's outcome in a few words
    digest: str = ""  # SHA-256 of the whole of stdout
    cursor: str = ""
    new_lines: int = 0  # how many; stdout shows them, grouped by pattern if they are many
    data: dict[str, Any] = field(default_factory=dict)  # what a task returned


def read(kind: type[Record], data: Any) -> Record:
    """Builds a record from untrusted JSON, or raises ValueError. Keys that it does not know are left out."""
    if not isinstance(data, dict):
        raise ValueError(f"not a {kind.__name__}: it is no object")
    types = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    values = {name: value for name, value in data.items() if name in types}
    for name, value in values.items():
        if not _has_type(value, types[name]):
            raise ValueError(f"not a {kind.__name__}: {name} has the wrong type")
    try:
        return kind(**values)
    except TypeError as error:
        raise ValueError(f"not a {kind.__name__}: {error}") from None


def _has_type(value: Any, kind: Any) -> bool:
    origin = get_origin(kind)
    if origin is Literal:
        return value in get_args(kind)
    if origin is list:
        (item_kind,) = get_args(kind)
        return isinstance(value, list) and all(_has_type(item, item_kind) for item in value)
    if origin is dict:
        return isinstance(value, dict)
    if kind is float:
        return isinstance(value, int | float)
    return isinstance(value, kind)
