"""From the owner's settings to a host's Config. TOML is read and checked here, so that a host needs only JSON."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bot import outpost
from bot.outpost.actions import read_action
from bot.outpost.config import Config
from bot.outpost.options import ROLES
from bot.outpost.policy import Policy, Program
from bot.outpost.protocol import Refused, read
from bot.outpost.targets import read_target
from bot.settings import Settings, SetupError


class _WordShape(NamedTuple):
    pattern: str
    meaning: str


_OPTION = _WordShape(r"-[^\s,]+", "one option, starting with a dash and with no comma")
_PATH = _WordShape(r"/.*[^,]", "an absolute path")
_SHAPES = {
    "flags": _OPTION,
    "values": _OPTION,
    "instead_of_first": _OPTION,
    "needs": _OPTION,
    "reads": _PATH,
    "files": _PATH,
    "verdicts": _WordShape(r"[0-9]{1,3}", "an exit code"),
}
_ADDING_UP = ("flags", "values", "reads")
_ADDED = {  # what is assumed of a program that the owner adds
    "joined": False,
    "in_folder": "always",
    "takes": ["any"],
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
        try:
            read_target(target)
        except Refused as error:  # the target is not quoted, since it may hold a password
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
    _extend(policy, _packaged("policy.toml"), {})
    for engine in presets:
        _extend(policy, _packaged("containers.toml").replace("ENGINE", engine), {})
    if not owners:
        return policy
    try:
        _extend(policy, owners.read_text("utf-8-sig"), _ADDED)
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise SetupError(f"COMMAND_POLICY {owners} must be a TOML file, saved as UTF-8: {error}") from None
    except ValueError as error:
        raise SetupError(f"COMMAND_POLICY {owners}: {error}. See docs/extending.md.") from None
    return policy


def _packaged(name: str) -> str:
    return Path(outpost.__file__).with_name(name).read_text("utf-8")


def _extend(policy: dict[str, Any], toml: str, defaults: dict[str, Any]) -> None:
    added = _checked(Policy, tomllib.loads(toml), "")
    policy["files"] += added.get("files", [])
    policy["hints"] |= added.get("hints", {})
    programs = policy["programs"]
    for name, table in added.get("programs", {}).items():
        if not re.fullmatch(r"[\w.+\[-]+( [\w-]+){0,2}", name) or not isinstance(table, dict):
            raise ValueError(f"programs.{name} must be a table, named after a program and its subcommand, if any")
        keys = _checked(Program, table, f"programs.{name}.")
        like = keys.pop("like", "")
        if like and like not in programs:
            raise ValueError(f"{name} is like {like}, which is not listed before it")
        programs[name] = _merged(programs.get(like or name, defaults), keys)
        _check_program(name, Program(**programs[name]))


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Options, paths and patterns add to what a program already has; any other key replaces it."""
    merged = old | new
    for key in _ADDING_UP:
        if key in old and key in new:
            merged[key] = old[key] + new[key]
    merged["match"] = old.get("match", {}) | new.get("match", {})
    return merged


def _checked(kind: type[Policy | Program], table: dict[str, Any], where: str) -> dict[str, Any]:
    """A list may be written as one string with spaces."""
    defaults = vars(kind())
    values = {}
    for key, written in table.items():
        if key not in defaults:
            raise ValueError(f"{where}{key} is not a known key")
        value = written
        if isinstance(written, str) and isinstance(defaults[key], list):
            value = written.split()
        try:
            read(kind, {key: value})
        except ValueError:
            raise ValueError(f"{where}{key} cannot be {written!r}") from None
        if key in _SHAPES:
            _check_words(value, _SHAPES[key], where + key)
        values[key] = value
    return values


def _check_words(words: Sequence[str], shape: _WordShape, where: str) -> None:
    for word in words:
        if not re.fullmatch(shape.pattern, word):
            raise ValueError(f"{where}: {word!r} must be {shape.meaning}")


def _check_program(name: str, program: Program) -> None:
    for role in program.operands:
        if role.removesuffix("...") not in (*ROLES, *program.match):
            raise ValueError(f"programs.{name}: the operand {role!r} must be text, name, file or a key of match")
    for pattern in (*program.match.values(), program.require, program.without_landlock):
        try:
            re.compile(pattern)
        except (re.error, TypeError):
            raise ValueError(f"programs.{name}: {pattern!r} is not a regular expression") from None
