"""The allowlist: loads the TOML files, and checks one command's options and operands against them."""

import os
import re
import shutil
import tomllib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_validator,
)

from bot.agent.tools import ToolError
from bot.outpost.scripts import check_awk, check_sed
from bot.settings import SetupError

SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin", "/usr/local/sbin")
PATH = ":".join(SYSTEM_FOLDERS)
_SCRIPTS = {"sed": check_sed, "awk": check_awk}


def _words(value: Any) -> Any:
    return value.split() if isinstance(value, str) else value


def _each(pattern: str, expected: str) -> AfterValidator:
    def check(words: list[str]) -> list[str]:
        if wrong := [word for word in words if not re.fullmatch(pattern, word)]:
            raise ValueError(f"{wrong[0]!r} must be {expected}")
        return words

    return AfterValidator(check)


Words = Annotated[list[str], BeforeValidator(_words)]
Options = Annotated[Words, _each(r"-[^\s,]+", "one option, starting with a dash and with no comma")]
Paths = Annotated[Words, _each(r"/.*[^,]", "an absolute path")]


@dataclass
class Arguments:
    options: list[tuple[str, str | None]] = field(default_factory=list)
    operands: list[tuple[str, str]] = field(default_factory=list)  # each with its role

    def values(self, *names: str) -> list[str]:
        return [value or "" for name, value in self.options if name in names]

    def spelt_options(self) -> list[str]:
        """One word for each option and its value, so that the program cannot split them in another way."""
        words = []
        for name, value in self.options:
            if value is None:
                words.append(name)
            else:
                words += [f"{name}={value}"] if name.startswith("--") else [name + value] if value else [name, ""]
        return words


class Program(BaseModel):
    """docs/commands.md says what each key means."""

    model_config = ConfigDict(extra="forbid")

    enabled: bool = True
    flags: Options = []
    values: Options = []
    operands: Words = []
    match: dict[str, re.Pattern[str]] = {}
    reads: Paths = []
    run: Words = []
    hint: str = ""
    # The keys below describe the quirks of the packaged programs.
    like: str = ""  # takes its other keys from this program
    style: Literal["getopt", "words", "free"] = "getopt"  # words: options are never joined; free: all are operands
    instead_of_first: Options = []  # options that stand in for the first operand
    needs: Options = []  # one of these must be given
    require: re.Pattern[str] | None = None  # of all the arguments, as spelt for the program
    without_landlock: re.Pattern[str] | None = None  # the same, where the kernel does not back the check
    if_it_fails: str = ""  # said on exit code 1, even if stderr was thrown away
    on_a_pipe: Words = []  # replaces `run` when no file is given
    unix_sockets: bool = False
    special: Literal["grep", "zgrep", "socket_owners", "deleted_files"] | None = None

    @model_validator(mode="after")
    def _known_roles(self) -> Self:
        for role in self.operands:
            if role.removesuffix("...") not in ("text", "name", "file", *_SCRIPTS, *self.match):
                raise ValueError(f"the operand {role!r} must be text, name, file or a key of match")
        return self

    def check(self, name: str, words: Sequence[str], landlock: bool) -> Arguments:
        try:
            arguments = self._read(words)
            whole = " ".join([*arguments.spelt_options(), *(text for _, text in arguments.operands)])
            if (self.needs and not arguments.values(*self.needs)) or (
                self.require and not self.require.fullmatch(whole)
            ):
                raise ValueError("this form is not allowed")
            if self.without_landlock and not landlock and not self.without_landlock.fullmatch(whole):
                raise ValueError("this form cannot be checked on a kernel without Landlock")
        except ValueError as error:
            short = [option for option in dict.fromkeys(self.flags + self.values) if not option.startswith("--")]
            allowed = f"Allowed, besides long forms: {' '.join(short)}" if short else ""
            raise ToolError(f"{name}: {error}. {self.hint} {allowed}".replace("  ", " ").strip()) from None
        return arguments

    def _read(self, words: Sequence[str]) -> Arguments:
        arguments, operands, rest = Arguments(), list[str](), deque[str](words)
        while rest:
            word = rest.popleft()
            if word == "--" and self.style == "getopt":
                operands += rest
                rest.clear()
            elif word.startswith("-") and word != "-" and self.style != "free":
                arguments.options += self._options(word, rest)
            else:
                operands.append(word)
        for option, value in arguments.options:
            if value is not None:
                self._check_value(self.operands[0] if option in self.instead_of_first else option, value)
        roles = self.operands[1:] if arguments.values(*self.instead_of_first) else self.operands
        for index, operand in enumerate(operands):
            if index >= len(roles) and not (roles and roles[-1].endswith("...")):
                raise ValueError(f"the operand {operand!r} is one too many")
            role = roles[min(index, len(roles) - 1)].removesuffix("...")
            self._check_value(role, operand)
            arguments.operands.append((role, operand))
        return arguments

    def _options(self, word: str, rest: deque[str]) -> Iterator[tuple[str, str | None]]:
        name, equals, value = word.partition("=")
        if word in self.flags or ("-NUM" in self.flags and re.fullmatch(r"-[0-9]+", word)):
            optional = word in self.values and word in self.match  # it takes the next word if that fits
            yield word, rest.popleft() if optional and rest and self.match[word].fullmatch(rest[0]) else None
        elif word in self.values:
            if not rest:
                raise ValueError(f"the option {word} needs a value")
            yield word, rest.popleft()
        elif word.startswith("--") and equals and (name in self.values or f"{name}=" in self.flags):
            yield name, value
        elif word.startswith("--") or self.style == "words":
            raise ValueError(f"the option {name} is not allowed (nor are abbreviations)")
        else:
            for index, letter in enumerate(word[1:], 2):
                if f"-{letter}" in self.values:
                    yield from [(f"-{letter}", word[index:])] if word[index:] else self._options(f"-{letter}", rest)
                    return
                if f"-{letter}" not in self.flags:
                    raise ValueError(f"the option -{letter} is not allowed")
                yield f"-{letter}", None

    def _check_value(self, role: str, value: str) -> None:
        if role in _SCRIPTS:
            _SCRIPTS[role](value)
        elif role in self.match and not self.match[role].fullmatch(value):
            raise ValueError(f"{value!r} is not allowed as {role}")


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid")

    files: Paths = []
    programs: dict[Annotated[str, StringConstraints(pattern=r"^[\w.+\[-]+( [\w-]+)?$")], Program] = {}
    hints: dict[str, str] = {}  # what to write instead of a program that is not allowed

    def installed(self) -> list[str]:
        return [name for name, program in self.programs.items() if program.enabled and locate(name, program)]

    def find(self, argv: Sequence[str]) -> tuple[str, Program, Sequence[str]]:
        """The entry for a command, with its name and the arguments that follow the name."""
        folder, base = os.path.split(argv[0])
        for name, rest in ((" ".join([base, *argv[1:2]]), argv[2:]), (base, argv[1:])):
            if (program := self.programs.get(name)) and program.enabled and folder in ("", *SYSTEM_FOLDERS):
                if not locate(name, program):
                    raise ToolError(f"{name} is not installed here. Installed: {', '.join(self.installed())}.")
                return name, program, rest
        hint = next((hint for names, hint in self.hints.items() if base in names.split()), "")
        if re.match(r"\w+=", argv[0]):
            hint = "Variables cannot be set; leave that out."
        hint = hint or f"Allowed: {', '.join(self.installed())}."
        raise ToolError(f"{argv[0]} is not an allowed program. {hint}")


def locate(name: str, program: Program) -> str | None:
    if program.special == "deleted_files":  # answered by the bot itself
        return "/proc" if os.path.isdir("/proc") else None
    return shutil.which((program.run or name.split())[0], path=PATH)


def load(presets: Sequence[str], owners: Path | None) -> Policy:
    policy = Policy()
    packaged = [Path(__file__).with_name(f"{name}.toml") for name in ("policy", *presets)]
    for file in [*packaged, *filter(None, [owners])]:
        try:
            _extend(policy, tomllib.loads(file.read_text("utf-8-sig")))
        except ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise SetupError(f"COMMAND_POLICY {file}: {faults}. See docs/commands.md.") from None
        except (OSError, ValueError) as error:
            raise SetupError(f"COMMAND_POLICY {file} must be a TOML file, saved as UTF-8: {error}") from None
    return policy


def _extend(policy: Policy, data: dict[str, Any]) -> None:
    """Options, paths and patterns add to what a program already has; any other key replaces it."""
    added = Policy.model_validate(data)
    policy.files = policy.files + added.files
    policy.hints = policy.hints | added.hints
    for name, new in added.programs.items():
        if new.like and new.like not in policy.programs:
            raise SetupError(f"COMMAND_POLICY: {name} is like {new.like}, which is not listed before it.")
        old = policy.programs.get(new.like or name, new)
        changes = {key: getattr(new, key) for key in new.model_fields_set}
        if old is not new:
            changes |= {key: getattr(old, key) + getattr(new, key) for key in ("flags", "values", "reads")}
            changes["match"] = old.match | new.match
        policy.programs[name] = old.model_copy(update=changes)
