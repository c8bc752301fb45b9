"""What a tool is: a name, a description, a schema and a way to run it."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from bot.agent.messages import Call, Output
from bot.display.blocks import Attachment, Table
from bot.settings import Settings

Role = Literal["owner", "operator", "analyst"]
Arguments = Mapping[str, Any]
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
class Context:
    """Who makes a call, and where. A tool receives it by having a parameter named `context`."""

    person: Person
    chat: str = ""  # empty in the terminal
    language: str = "en"
    approval: str = ""  # the id of the approval that a person gave to exactly this call
    uploads: Path | None = None  # the chat's own folder: uploads.duckdb, and text files under text/
    approved_host: str = ""  # the host that they were shown
    approved_prompt: str = ""  # and the words


@dataclass(frozen=True)
class Result:
    """`text` goes to the model and `files` to the person."""

    text: str
    files: Sequence[Attachment] = ()
    # The rest is the bare data, for /sql, /run and watches, which use no model.
    table: Table | None = None
    stdout: str | None = None
    stderr: str = ""
    exit_code: int = 0
    truncated: bool = False
    host: str = ""  # set by the bot, for a call that belongs to one machine
    notice: str = ""  # what the bot itself tells the person, such as that something was cut
    failed: bool = False  # set by the bot, for an approved call that ran and went wrong

    def output(self, call: Call, seconds: float) -> Output:
        return Output(call.id, self.text, self.failed, seconds, self.notice, self.truncated)


class ToolError(Exception):
    """The call was refused or could not run. The message says why, and what to do instead."""


class TimedOut(ToolError):
    """It began, and was stopped at its deadline."""


class OutcomeUnknown(ToolError):
    def __init__(self, message: str = "") -> None:
        usual = "this was started once and then interrupted, so its outcome is unknown. Check before trying again."
        super().__init__(message or usual)


class NeedsApproval(Exception):
    """Raised before any effect. `prompt` is exactly what will run; once approved, the call is made again."""

    def __init__(self, prompt: str, host: str = "", by_operator: bool = False) -> None:
        super().__init__(prompt)
        self.prompt, self.host, self.by_operator = prompt, host, by_operator


def deadline(settings: Settings, context: Context) -> float:
    return (settings.action_timeout if context.approval else settings.tool_timeout) + SLACK_SECONDS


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


def tool_of(function: Callable[..., Any], details: str = "") -> Tool:
    """From a typed function, plain or async, that returns text or a Result. `details` follow its docstring."""
    name, signature = function.__name__, inspect.signature(function).parameters
    types = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        field: (types.get(field, str), ... if parameter.default is parameter.empty else parameter.default)
        for field, parameter in signature.items()
        if field != "context"
    }
    model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)

    async def run(arguments: Arguments, context: Context) -> Result:
        try:
            values = dict(model.model_validate_json(json.dumps(arguments)))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors())
            expected = ", ".join(fields) or "no arguments"
            raise ToolError(f"wrong arguments ({faults}). {name} takes: {expected}.") from None
        values |= {"context": context} if "context" in signature else {}
        is_async = inspect.iscoroutinefunction(function)
        value = await (function(**values) if is_async else asyncio.to_thread(function, **values))
        return value if isinstance(value, Result) else Result(str(value))

    schema = model.model_json_schema(schema_generator=_UntitledSchema)
    del schema["title"], schema["additionalProperties"]
    return Tool(name, " ".join(f"{function.__doc__ or ''} {details}".split()), schema, run)


class _UntitledSchema(GenerateJsonSchema):
    """Leaves out titles and `| None`, which cost tokens in every request and tell the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().default_schema(schema).items() if value is not None}
