"""MCP_CONFIG: the usual `mcpServers` JSON, with `allow` and `approve` for each server."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, TypeAdapter, ValidationError

from bot.settings import SetupError


def _variable(match: re.Match[str]) -> str:
    if (value := os.environ.get(match[1]) or match[2]) is None:
        raise ValueError(f"{match[0]} is not in the bot's environment")
    return value


Text = Annotated[
    str,
    BeforeValidator(lambda value: json.dumps(value) if isinstance(value, int | float) else value),
    AfterValidator(lambda text: re.sub(r"\$\{(?:env:)?([^{}]+?)(?::-([^{}]*))?\}", _variable, text)),
]


class ServerConfig(BaseModel):
    """Other keys are ignored, among them other programs' lists of trusted tools."""

    type: str = ""
    command: Text = ""
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text | None = None
    url: Text = ""
    headers: dict[str, Text] = {}
    allow: list[str] = []
    approve: list[str] = []

    def model_post_init(self, _: Any) -> None:
        if self.type == "sse" or bool(self.command) == bool(urlsplit(self.url).hostname):
            raise ValueError('it needs either "command", or the http:// or https:// "url" of streamable HTTP (not SSE)')

    @property
    def offered(self) -> list[str]:
        return list(dict.fromkeys([*self.allow, *self.approve]))

    @property
    def secrets(self) -> list[str]:
        address = urlsplit(self.url)
        values = [*self.env.values(), unquote(address.password or ""), *dict(parse_qsl(address.query)).values()]
        values += [re.sub(r"(?i)^(bearer|basic|token) +", "", value) for value in self.headers.values()]
        return [value for value in values if value.lower() not in ("", "true", "false")]


def load(path: Path) -> dict[str, ServerConfig]:
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)["mcpServers"]
        wanted = {name: entry for name, entry in entries.items() if not entry.get("disabled")}
        return TypeAdapter(dict[str, ServerConfig]).validate_python(wanted)
    except ValidationError as error:  # its own text would quote the values
        fault = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
    except (OSError, ValueError, RecursionError) as error:
        fault = f"{error}. It must be JSON in UTF-8, with straight quotes and no comments or trailing commas"
    except (KeyError, TypeError, AttributeError):
        fault = 'it must look like {"mcpServers": {"name": {"command": "…"}}}'
    raise SetupError(f"MCP_CONFIG {path}: {fault.replace('Value error, ', '')}.")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise SetupError(f'MCP_CONFIG: "{repeated[0]}" is given twice in one place. Keep one.')
    return dict(pairs)
