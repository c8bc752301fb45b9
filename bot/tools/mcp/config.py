"""MCP_CONFIG: the usual `mcpServers` JSON, with `allow` and `approve` for each server."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, TypeAdapter, ValidationError

from bot.masking import secrets_in
from bot.settings import SetupError

_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^{}]+?)(?::-(?P<default>[^{}]*))?\}")
_HOME = re.compile(r"^(?P<option>--?[\w-]+=)?~(?=/|$)")


def _as_text(value: Any) -> Any:
    """Other programs take a number or `true` where text is due."""
    return json.dumps(value) if isinstance(value, int | float) else value


def _with_variables(text: str) -> str:
    def value_of(variable: re.Match[str]) -> str:
        value = os.environ.get(variable["name"]) or variable["default"]
        if value is None:
            raise ValueError(f"{variable[0]} is not in the bot's environment")
        return value

    return _VARIABLE.sub(value_of, text)


def _with_home(text: str) -> str:
    """No shell starts the server, so nothing else would expand `~/server.py` or `--config=~/a.json`."""
    return _HOME.sub(lambda home: (home["option"] or "") + os.path.expanduser("~"), text)


Text = Annotated[str, BeforeValidator(_as_text), AfterValidator(_with_variables)]
Word = Annotated[Text, AfterValidator(_with_home)]


class ServerConfig(BaseModel):
    """Other keys are ignored, among them other programs' lists of trusted tools."""

    type: str = ""
    command: Word = ""
    args: list[Word] = []
    env: dict[str, Word] = {}
    cwd: Word | None = None
    url: Text = ""
    headers: dict[str, Text] = {}
    allow: list[str] = []
    approve: list[str] = []

    def model_post_init(self, _: Any) -> None:
        has_url = bool(urlsplit(self.url).hostname)
        if self.type == "sse" or bool(self.command) == has_url:
            raise ValueError('it needs either "command", or the http:// or https:// "url" of streamable HTTP (not SSE)')

    @property
    def offered(self) -> list[str]:
        return list(dict.fromkeys([*self.allow, *self.approve]))

    @property
    def secrets(self) -> list[str]:
        """These are masked in all text, so a log level or a port must not be among them."""
        address = urlsplit(self.url)
        named = [*self.env.items(), *self.headers.items(), *parse_qsl(address.query)]
        named.append(("password", unquote(address.password or "")))
        command_line = " ".join([self.command, *self.args])
        for nameless in (command_line, *self.args, *address.path.split("/")):
            named.append(("", nameless))
        found = [secret for name, value in named for secret in secrets_in(name, value)]
        return list(dict.fromkeys(found))


def load(path: Path) -> dict[str, ServerConfig]:
    try:
        entries = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)["mcpServers"]
        wanted = {name: entry for name, entry in entries.items() if not entry.get("disabled")}
        return TypeAdapter(dict[str, ServerConfig]).validate_python(wanted)
    except ValidationError as error:
        fault = _without_values(error)
    except (OSError, ValueError, RecursionError) as error:
        fault = f"{error}. It must be JSON in UTF-8, with straight quotes and no comments or trailing commas"
    except (KeyError, TypeError, AttributeError):
        fault = 'it must look like {"mcpServers": {"name": {"command": "…"}}}'
    raise SetupError(f"MCP_CONFIG {path}: {fault}.")


def _without_values(error: ValidationError) -> str:
    """The error's own text would quote the values, which may be secrets."""
    faults = []
    for fault in error.errors():
        where = ".".join(map(str, fault["loc"]))
        faults.append(f"{where}: {fault['msg'].removeprefix('Value error, ')}")
    return "; ".join(faults)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise SetupError(f'MCP_CONFIG: "{key}" is given twice in one place. Keep one.')
    return dict(pairs)
