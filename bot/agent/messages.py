"""The history of a chat. It is also the checkpoint: a turn resumes from whatever the history ends with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# Why an answer is incomplete: a bound of the loop, or the model's own output limit.
Cut = Literal["rounds", "time", "calls", "repeats", "length"]


@dataclass(frozen=True)
class Question:
    text: str
    images: tuple[str, ...] = ()  # data URLs, or references to them until the request is sent
    notice: str = ""  # for the person: what could not be read to go with it
    kind: Literal["question"] = "question"


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str  # always a JSON object: providers reject a history that holds anything else
    fault: str = ""  # why it must not run
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Usage:
    input: int = 0
    cached: int = 0  # the part of `input` that the provider had cached
    output: int = 0


@dataclass(frozen=True)
class Reply:
    text: str
    calls: tuple[Call, ...] = ()
    cut: Cut | None = None
    usage: Usage = Usage()
    source: str = ""  # the model that wrote it; `extra` means something to that model only
    extra: dict[str, Any] = field(default_factory=dict)
    kind: Literal["reply"] = "reply"


@dataclass(frozen=True)
class Output:
    call_id: str
    text: str
    failed: bool = False
    seconds: float = 0
    notice: str = ""  # for the person
    truncated: bool = False
    kind: Literal["output"] = "output"


@dataclass(frozen=True)
class Summary:
    """Stands first, in place of the turns that it summarises."""

    text: str
    kind: Literal["summary"] = "summary"


Message = Question | Reply | Output | Summary


def split_turns(messages: Sequence[Message]) -> list[list[Message]]:
    turns: list[list[Message]] = []
    for message in messages:
        if isinstance(message, Question) or not turns:
            turns.append([])
        turns[-1].append(message)
    return turns


def steps(messages: Sequence[Message]) -> list[tuple[Call, Output | None]]:
    """The execution record: each call, with its output once it has one."""
    outputs = {message.call_id: message for message in messages if isinstance(message, Output)}
    return [(call, outputs.get(call.id)) for m in messages if isinstance(m, Reply) for call in m.calls]


def with_output(messages: Sequence[Message], call: Call, output: Output, to_end: bool) -> list[Message] | None:
    """Puts a late output in the turn that made the call, which may move to the end to go on. None if it is gone."""
    turns = split_turns(messages)
    for index, turn in enumerate(turns):
        if any(made == call for made, _ in steps(turn)):
            turn[:] = [*(each for each in turn if not isinstance(each, Output) or each.call_id != call.id), output]
            if to_end:
                turns.append(turns.pop(index))
            return [message for each in turns for message in each]
    return None


def repaired(messages: Sequence[Message]) -> list[Message]:
    """A history that every provider accepts, however its turns ended: one output right after each call."""
    outputs = {message.call_id: message for message in messages if isinstance(message, Output)}
    valid: list[Message] = []
    for message in messages:
        if isinstance(message, Output):
            continue
        if isinstance(message, Question) and valid and isinstance(valid[-1], Question | Output):
            valid.append(Reply("(This turn ended without an answer.)"))
        valid.append(message)
        for call in message.calls if isinstance(message, Reply) else ():
            valid.append(outputs.get(call.id) or Output(call.id, "Error: stopped before a result came back.", True))
    return valid
