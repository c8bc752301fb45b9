"""From the owner's settings to a host's Config. TOML is read and checked here, so that a host needs only JSON."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bot import outpost
from bot.outpost.actions import read_action
from bot.outpost.config import Config
from bot.outpost.policy import ROLES, Policy, Program
from bot.outpost.protocol import Refused, read
from bot.settings import Settings, SetupError

_OPTION = r"-[^\s,]+", "one option, starting with a dash and with no comma"
_PATH = r"/.*[^,]", "an absolute path"
_SHAPES = dict.fromkeys(("flags", "values", "instead_of_first", "needs"), _OPTION) | {"reads": _PATH, "files": _PATH}
_ADDED = {  # what is assumed of a program that the owner adds
    "joined": False,
    "if_it_fails": "Commands cannot use the network, write or start programs, so this failure may be the sandbox's "
    "and says nothing of any site. To test one, use probe.",
}


def local_config(settings: Settings, protected: Sequence[Path]) -> Config:
    """`protected` are files and folders that are never readable, even inside a root."""
    for entry in settings.command_actions:
        try:
            read_action(entry)
        except ValueError as error:
            raise SetupError(f"COMMAND_ACTIONS, {error}") from None
    for number, target in enumerate(settings.probe_targets, 1):
        from bot.outpost.probes import read_target

        try:
            read_target(target)
        except Refused as error:  # not quoted, since it may hold a password
            raise SetupError(f"PROBE_TARGETS, entry {number}: {error}") from None
    return Config(
        roots=list(map(str, settings.command_roots)),
        state=str(settings.pocketops_home / "spent"),
        policy=load_policy(settings.command_presets, settings.command_policy),
        protected=[str(path.absolute()) for path in protected],
        actions=list(settings.command_actions),
        probe_targets=list(settings.probe_targets),
        timeout=settings.tool_timeout,
        action_timeout=settings.action_timeout,
    )


def load_policy(presets: Sequence[str], owners: Path | None) -> dict[str, Any]:
    policy: dict[str, Any] = {"files": [], "hints": {}, "programs": {}}
    packaged = [Path(outpost.__file__).with_name(f"{name}.toml") for name in ("policy", *presets)]
    for file in [*packaged, *filter(None, [owners])]:
        try:
            _extend(policy, tomllib.loads(file.read_text("utf-8-sig")), _ADDED if file == owners else {})
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise SetupError(f"COMMAND_POLICY {file} must be a TOML file, saved as UTF-8: {error}") from None
        except ValueError as error:
            raise SetupError(f"COMMAND_POLICY {file}: {error}. See docs/commands.md.") from None
    return policy


def _extend(policy: dict[str, Any], data: dict[str, Any], defaults: dict[str, Any]) -> None:
    """Options, paths and patterns add to what a program already has; any other key replaces it."""
    added = _checked(Policy, data, "")
    policy["files"] += added.get("files", [])
    policy["hints"] |= added.get("hints", {})
    for name, table in added.get("programs", {}).items():
        if not re.fullmatch(r"[\w.+\[-]+( [\w-]+){0,2}", name) or not isinstance(table, dict):
            raise ValueError(f"programs.{name} must be a table, named after a program and its subcommand, if any")
        new = _checked(Program, table, f"programs.{name}.")
        if (like := new.pop("like", "")) and like not in policy["programs"]:
            raise ValueError(f"{name} is like {like}, which is not listed before it")
        old = policy["programs"].get(like or name, defaults)
        new |= {key: old[key] + new[key] for key in ("flags", "values", "reads") if key in old and key in new}
        policy["programs"][name] = merged = old | new | {"match": old.get("match", {}) | new.get("match", {})}
        _check_program(name, Program(**merged))


def _checked(kind: type[Policy | Program], table: dict[str, Any], where: str) -> dict[str, Any]:
    """A list may be written as one string with spaces."""
    defaults, values = asdict(kind()), {}
    for key, value in table.items():
        if key not in defaults:
            raise ValueError(f"{where}{key} is not a known key")
        values[key] = value.split() if isinstance(value, str) and defaults[key] == [] else value
        try:
            read(kind, {key: values[key]})
        except ValueError:
            raise ValueError(f"{where}{key} cannot be {value!r}") from None
        if key in _SHAPES and (wrong := [word for word in values[key] if not re.fullmatch(_SHAPES[key][0], word)]):
            raise ValueError(f"{where}{key}: {wrong[0]!r} must be {_SHAPES[key][1]}")
    return values


def _check_program(name: str, program: Program) -> None:
    for role in program.operands:
        if role.removesuffix("...") not in (*ROLES, *program.match):
            raise ValueError(f"programs.{name}: the operand {role!r} must be text, name, file or a key of match")
    for pattern in (*program.match.values(), program.require, program.without_landlock):
        try:
            re.compile(pattern)
        except (re.error, TypeError):
            raise ValueError(f"programs.{name}: {pattern!r} is not a regular expression") from None
