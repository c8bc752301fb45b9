"""The allowlist: checks one command's options and operands against its entry in policy.toml."""

import os
import re
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bot.outpost.protocol import Refused
from bot.outpost.scripts import check_awk, check_sed

SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin", "/usr/local/sbin")
PATH = ":".join(SYSTEM_FOLDERS)
_SCRIPTS = {"sed": check_sed, "awk": check_awk}
ROLES = ("text", "name", "file", *_SCRIPTS)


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


@dataclass(frozen=True)
class Program:
    """docs/commands.md says what each key means."""

    enabled: bool = True
    flags: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    match: dict[str, str] = field(default_factory=dict)
    reads: list[str] = field(default_factory=list)
    run: list[str] = field(default_factory=list)
    hint: str = ""
    # The keys below describe the quirks of the packaged programs.
    like: str = ""  # takes its other keys from this program
    style: Literal["getopt", "words", "free"] = "getopt"  # words: options are never joined; free: all are operands
    instead_of_first: list[str] = field(default_factory=list)  # options that stand in for the first operand
    needs: list[str] = field(default_factory=list)  # one of these must be given
    require: str = ""  # of all the arguments, as spelt for the program
    without_landlock: str = ""  # the same, where the kernel does not back the check
    if_it_fails: str = ""  # said on exit code 1, even if stderr was thrown away
    on_a_pipe: list[str] = field(default_factory=list)  # replaces `run` when no file is given
    unix_sockets: bool = False
    special: Literal["grep", "zgrep", "socket_owners", "deleted_files", ""] = ""

    def check(self, name: str, words: Sequence[str], landlock: bool) -> Arguments:
        try:
            arguments = self._read(words)
            whole = " ".join([*arguments.spelt_options(), *(text for _, text in arguments.operands)])
            if (self.needs and not arguments.values(*self.needs)) or (
                self.require and not re.fullmatch(self.require, whole)
            ):
                raise ValueError("this form is not allowed")
            if self.without_landlock and not landlock and not re.fullmatch(self.without_landlock, whole):
                raise ValueError("this form cannot be checked on a kernel without Landlock")
        except ValueError as error:
            short = [option for option in dict.fromkeys(self.flags + self.values) if not option.startswith("--")]
            allowed = f"Allowed, besides long forms: {' '.join(short)}" if short else ""
            raise Refused(f"{name}: {error}. {self.hint} {allowed}".replace("  ", " ").strip()) from None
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
            yield word, rest.popleft() if optional and rest and re.fullmatch(self.match[word], rest[0]) else None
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
        elif role in self.match and not re.fullmatch(self.match[role], value):
            raise ValueError(f"{value!r} is not allowed as {role}")


@dataclass(frozen=True)
class Policy:
    files: list[str] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)  # what to write instead of a program that is not allowed

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Policy":
        return cls(data["files"], {name: Program(**keys) for name, keys in data["programs"].items()}, data["hints"])

    def installed(self) -> list[str]:
        return [name for name, program in self.programs.items() if program.enabled and locate(name, program)]

    def find(self, argv: Sequence[str]) -> tuple[str, Program, Sequence[str]]:
        """The entry for a command, with its name and the arguments that follow the name."""
        folder, base = os.path.split(argv[0])
        for name, rest in ((" ".join([base, *argv[1:2]]), argv[2:]), (base, argv[1:])):
            if (program := self.programs.get(name)) and program.enabled and folder in ("", *SYSTEM_FOLDERS):
                if not locate(name, program):
                    raise Refused(f"{name} is not installed here. Installed: {', '.join(self.installed())}.")
                return name, program, rest
        hint = next((hint for names, hint in self.hints.items() if base in names.split()), "")
        if re.match(r"\w+=", argv[0]):
            hint = "Variables cannot be set; leave that out."
        hint = hint or f"Allowed: {', '.join(self.installed())}."
        raise Refused(f"{argv[0]} is not an allowed program. {hint}")


def locate(name: str, program: Program) -> str | None:
    if program.special == "deleted_files":  # answered by the bot itself
        return "/proc" if os.path.isdir("/proc") else None
    return shutil.which((program.run or name.split())[0], path=PATH)
