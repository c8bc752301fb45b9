"""What the bot asks of a host, and what comes back. `dataclasses.asdict` makes JSON of either, and `read` undoes it."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar, get_args, get_origin

VERSION = 1  # raised when a request, a response or the configuration changes its meaning

Status = Literal["done", "refused", "needs_approval", "timed_out", "unknown"]
Record = TypeVar("Record")


class Refused(Exception):
    """Nothing ran. The message says why, and what to do instead."""


@dataclass(frozen=True)
class Request:
    kind: Literal["command", "probe"]
    text: str
    approval: str = ""  # the id of the approval that a person gave to exactly this text
    may_probe: bool = False  # the bot vouches for a probe's target: its owner listed it, or a person approved it
    uploads: str = ""  # the folder of the chat's text uploads; only the bot's own machine may be told one
    asker: str = ""  # the chat, so that each gets a fair share of the host
    watch: bool = False  # nobody is reading: complaints cannot be thrown away, and the response gets a digest
    cursor: str | None = None  # asks for new lines only: empty at first, and then the last response's


@dataclass(frozen=True)
class Response:
    """The streams hold bytes as UTF-8 with surrogate escapes, since only the bot guesses encodings."""

    status: Status
    text: str = ""  # why it is not done; or, to be approved, exactly what will run
    stdout: str = ""
    stderr: str = ""
    exit_code: int = 0
    truncated: bool = False
    notes: list[str] = field(default_factory=list)  # what the output alone does not tell
    blind: str = ""  # why the command may not have seen all that it was asked to
    failing: str = ""  # a probe's faults: no answer, an error status, a certificate that is invalid or near its end
    digest: str = ""  # SHA-256 of the whole of stdout
    cursor: str = ""
    new_lines: int = 0  # how many; stdout shows those that fit


def read(kind: type[Record], data: Any) -> Record:
    """Builds a record from untrusted JSON, or raises ValueError. Keys that it does not know are left out."""
    types = {each.name: each.type for each in fields(kind)}  # type: ignore[arg-type]
    try:
        values = {name: value for name, value in dict.items(data) if name in types}
        if wrong := [name for name, value in values.items() if not _is(value, types[name])]:
            raise TypeError(f"{wrong[0]} has the wrong type")
        return kind(**values)
    except TypeError as error:
        raise ValueError(f"not a {kind.__name__}: {error}") from None


def _is(value: Any, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is list:
        return isinstance(value, list) and all(_is(each, get_args(kind)[0]) for each in value)
    return isinstance(value, dict if get_origin(kind) is dict else (int, float) if kind is float else kind)
