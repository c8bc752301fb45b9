"""What a tool is: a name, a description, a schema and a way to run it."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from bot.agent.messages import Call, Output
from bot.display.blocks import Attachment, Table
from bot.settings import Settings

Role = Literal["owner", "operator", "analyst"]
Arguments = Mapping[str, Any]
MAX_MAIN_LINES = 12
SLACK_SECONDS = 150  # the built-in tools keep their own deadlines; this is for those that keep none


@dataclass(frozen=True)
class Person:
    id: int
    role: Role
    name: str = ""
    databases: tuple[str, ...] = ()  # the only ones an analyst may read; empty means all

    @property
    def operates(self) -> bool:
        return self.role != "analyst"


@dataclass(frozen=True)
class Scope:
    """The values that a call's arguments stood for when its card was made. An approval holds for these alone."""

    hosts: tuple[str, ...] = ()
    entries: tuple[int, ...] = ()  # the ids of the facts or reports that the call replaces or runs


@dataclass(frozen=True)
class Approved:
    """A person's approval of exactly this call. It is spent once."""

    id: str
    scope: Scope = Scope()


@dataclass(frozen=True)
class Standing:
    """Approving a watch lets it probe its target at every run. It allows nothing else."""

    target: str


Grant = Approved | Standing


@dataclass(frozen=True)
class Watching:
    """Marks a call that nobody is reading. A host then reports every complaint, and a digest of the whole output."""

    cursors: Mapping[str, str] | None = None  # asks for new lines only, from where each host left off


@dataclass(frozen=True)
class Context:
    """Who makes a call, and where. A tool receives it by having a parameter named `context`."""

    person: Person
    chat: str = ""  # empty in the terminal
    language: str = "en"
    grant: Grant | None = None
    uploads: Path | None = None  # the chat's own folder: uploads.duckdb, and text files under text/
    watching: Watching | None = None

    @property
    def approval(self) -> Approved | None:
        return self.grant if isinstance(self.grant, Approved) else None


@dataclass(frozen=True)
class Place:
    """What one host, or one series of a metric, gave."""

    name: str
    text: str = ""  # all of it, for a reader
    error: str = ""  # why it gave no result
    unreachable: bool = False  # the error is that the host did not answer
    unfollowable: bool = False  # the error is that the command's new lines cannot be told from its old ones
    stdout: str = ""  # for a series, its latest value
    stderr: str = ""
    exit_code: int = 0
    truncated: bool = False
    blind: str = ""  # why it may not have seen all that it was asked to
    failing: str = ""  # a probe's faults
    summary: str = ""  # a probe's outcome in a few words, or the main lines of a history or a digest
    digest: str = ""  # of the whole of stdout, for a watch
    cursor: str = ""  # where the next request for new lines carries on
    new_lines: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)  # of a series
    data: Mapping[str, Any] = field(default_factory=dict)  # the JSON that a task returned


@dataclass(frozen=True)
class Result:
    """`text` goes to the model and `files` to the person."""

    text: str
    files: Sequence[Attachment] = ()
    # The rest is the bare data, for /sql, /run and watches, which use no model.
    table: Table | None = None
    places: Sequence[Place] = ()  # one for each host that was asked, or each series that was found
    exit_code: int = 0
    truncated: bool = False
    host: str = ""  # set by the bot, for a call that belongs to one machine
    notice: str = ""  # what the bot itself tells the person, such as that something was cut
    digest: str = ""  # of the table before it was masked, so that a watch sees a change under a mask
    failed: bool = False  # set by the bot, for an approved call that ran and went wrong

    def output(self, call: Call, seconds: float) -> Output:
        main_lines = [f"{place.name}: {line}" for place in self.places for line in place.summary.splitlines()]
        summary = "\n".join(main_lines[:MAX_MAIN_LINES])
        return Output(call.id, self.text, self.failed, seconds, self.notice, self.truncated, summary)


class ToolError(Exception):
    """The call was refused or could not run. The message says why, and what to do instead."""

    places: Sequence[Place] = ()  # when hosts were asked and none gave a result

    def reworded(self, message: str, places: Sequence[Place]) -> Self:
        """The same kind of error, with another message and other places."""
        error = type(self)(message)
        error.places = places
        return error


class TimedOut(ToolError):
    """It began, and was stopped at its deadline."""


class OutcomeUnknown(ToolError):
    def __init__(self, message: str = "") -> None:
        usual = "this was started once and then interrupted, so its outcome is unknown. Check before trying again."
        super().__init__(message or usual)


class NeedsApproval(Exception):
    """Raised before any effect. `prompt` shows exactly what will run. Once approved, the call is made again."""

    def __init__(self, prompt: str, scope: Scope | None = None, by_operator: bool = False) -> None:
        super().__init__(prompt)
        self.prompt = prompt
        self.scope = scope or Scope()
        self.by_operator = by_operator


def deadline(settings: Settings, context: Context) -> float:
    seconds = settings.action_timeout if context.approval else settings.tool_timeout
    return seconds + SLACK_SECONDS


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema
    run: Callable[[Arguments, Context], Awaitable[Result]]  # the arguments are the model's, unchecked
    listed: bool = True  # False for one that only a typed command needs
    runs_first: bool = False  # it changes what other tools read, so the other calls of a reply wait for it

    @property
    def spec(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def with_choices(self, parameter: str, choices: Sequence[str]) -> "Tool":
        properties = self.parameters["properties"] | {parameter: {"type": "string", "enum": list(choices)}}
        return replace(self, parameters=self.parameters | {"properties": properties})

    def without(self, *parameters: str) -> "Tool":
        """The model is not told of these, which saves their tokens."""
        properties = {name: value for name, value in self.parameters["properties"].items() if name not in parameters}
        return replace(self, parameters=self.parameters | {"properties": properties})


def tool_of(function: Callable[..., Any], details: str = "") -> Tool:
    """From a typed function, plain or async, that returns text or a Result. `details` follow its docstring."""
    model = _arguments_model(function)
    takes_context = "context" in inspect.signature(function).parameters

    async def run(arguments: Arguments, context: Context) -> Result:
        values = _validated(model, arguments)
        if takes_context:
            values["context"] = context
        if inspect.iscoroutinefunction(function):
            value = await function(**values)
        else:
            value = await asyncio.to_thread(function, **values)
        return value if isinstance(value, Result) else Result(str(value))

    schema = model.model_json_schema(schema_generator=_UntitledSchema)
    del schema["title"]
    del schema["additionalProperties"]
    description = f"{function.__doc__ or ''} {details}"
    return Tool(function.__name__, " ".join(description.split()), schema, run)


def _arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    types = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "context":
            continue
        is_required = parameter.default is parameter.empty
        fields[name] = (types.get(name, str), ... if is_required else parameter.default)
    return create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def _validated(model: type[BaseModel], arguments: Arguments) -> dict[str, Any]:
    try:
        return dict(model.model_validate_json(json.dumps(arguments)))
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            argument = ".".join(map(str, fault["loc"])) or "arguments"
            faults.append(f"{argument}: {fault['msg']}")
        expected = ", ".join(model.model_fields) or "no arguments"
        raise ToolError(f"wrong arguments ({'; '.join(faults)}). {model.__name__} takes: {expected}.") from None


class _UntitledSchema(GenerateJsonSchema):
    """Leaves out titles and `| None`, which cost tokens in every request and tell the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().default_schema(schema).items() if value is not None}
