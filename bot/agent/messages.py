"""The history of a chat. It is also the checkpoint: a turn resumes from whatever the history ends with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# Why an answer is incomplete: a bound of the loop, or the model's own output limit.
Cut = Literal["rounds", "time", "calls", "repeats", "length"]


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
    summary: str = ""  # its main lines, each after its place's name
    kind: Literal["output"] = "output"


class Step(NamedTuple):
    """A call, with its output once it has one."""

    call: Call
    output: Output | None


@dataclass(frozen=True)
class Question:
    text: str
    images: tuple[str, ...] = ()  # data URLs, or references to them until the request is sent
    notice: str = ""  # for the person: what could not be read to go with it
    steps: tuple[Step, ...] = ()  # that the bot made beforehand; the text holds their outputs
    asker: int = 0
    public: str = ""  # in a group, the part of the text that its members have seen
    kind: Literal["question"] = "question"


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


def steps(messages: Sequence[Message]) -> list[Step]:
    """The calls that the model made."""
    outputs = _outputs(messages)
    replies = [message for message in messages if isinstance(message, Reply)]
    return [Step(call, outputs.get(call.id)) for reply in replies for call in reply.calls]


def evidence(turn: Sequence[Message]) -> list[Step]:
    """All steps of a turn: the bot's own, and then the model's."""
    prepared = [step for message in turn if isinstance(message, Question) for step in message.steps]
    return [*prepared, *steps(turn)]


def with_output(messages: Sequence[Message], call: Call, output: Output, to_end: bool) -> list[Message] | None:
    """Puts a late output in the turn that made the call, which may move to the end to go on. None if it is gone."""
    turns = split_turns(messages)
    for place, turn in enumerate(turns):
        if any(step.call == call for step in steps(turn)):
            others = [each for each in turn if not (isinstance(each, Output) and each.call_id == call.id)]
            del turns[place]
            turns.insert(len(turns) if to_end else place, [*others, output])
            return [message for each in turns for message in each]
    return None


def repaired(messages: Sequence[Message]) -> list[Message]:
    """A history that every provider accepts, however its turns ended: one output right after each call."""
    outputs = _outputs(messages)
    valid: list[Message] = []
    for message in messages:
        if isinstance(message, Output):
            continue
        if isinstance(message, Question) and valid and isinstance(valid[-1], Question | Output):
            valid.append(Reply("(This turn ended without an answer.)"))
        valid.append(message)
        if isinstance(message, Reply):
            for call in message.calls:
                missing = Output(call.id, "Error: stopped before a result came back.", failed=True)
                valid.append(outputs.get(call.id, missing))
    return valid


def _outputs(messages: Sequence[Message]) -> dict[str, Output]:
    return {message.call_id: message for message in messages if isinstance(message, Output)}
