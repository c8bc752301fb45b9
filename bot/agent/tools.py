"""What a tool is: a typed function with a docstring."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from bot.display.blocks import Attachment, Table

Role = Literal["owner", "operator", "analyst"]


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


class ToolError(Exception):
    """The call was refused or could not run. The message says why, and what to do instead."""


class NeedsApproval(Exception):
    """Raised before any effect. The message is exactly what will run; once approved, the call is made again."""


class _UntitledSchema(GenerateJsonSchema):
    """Leaves out titles and `| None`, which cost tokens in every request and tell the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().default_schema(schema).items() if value is not None}


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Any]  # returns text or a Result
    details: str = ""  # follows the docstring in the description
    for_analysts: bool = False
    needs_host: Callable[[Mapping[str, Any]], bool] = lambda _: False  # do these arguments tie it to one machine?

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def spec(self) -> dict[str, Any]:
        parameters = self._arguments.model_json_schema(schema_generator=_UntitledSchema)
        del parameters["title"], parameters["additionalProperties"]
        description = " ".join(f"{self.function.__doc__ or ''} {self.details}".split())
        return {"name": self.name, "description": description, "parameters": parameters}

    def spec_with(self, parameter: str, choices: Sequence[str]) -> dict[str, Any]:
        parameters = self.spec["parameters"]
        properties = parameters["properties"] | {parameter: {"type": "string", "enum": choices}}
        return self.spec | {"parameters": parameters | {"properties": properties}}

    def parse(self, arguments: str) -> dict[str, Any]:
        try:
            return dict(self._arguments.model_validate_json(arguments))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors())
            expected = ", ".join(self._arguments.model_fields) or "no arguments"
            raise ToolError(f"wrong arguments ({faults}). {self.name} takes: {expected}.") from None

    async def run(self, arguments: Mapping[str, Any], context: Context) -> Result:
        if "context" in self._parameters:
            arguments = {**arguments, "context": context}
        if inspect.iscoroutinefunction(self.function):
            value = await self.function(**arguments)
        else:
            value = await asyncio.to_thread(self.function, **arguments)
        return value if isinstance(value, Result) else Result(str(value))

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        types = get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {
            name: (types.get(name, str), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in self._parameters.items()
            if name != "context"
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
