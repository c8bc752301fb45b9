"""The allowlist: checks one command's options and operands against its entry in policy.toml."""

import difflib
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

    def spelt_options(self, apart: Sequence[str] = ()) -> list[str]:
        """One word for each option and its value, so that the program cannot split them in another way."""
        words = []
        for name, value in self.options:
            if value is None:
                words.append(name)
            elif (name in apart and not value.startswith("-")) or not (value or name.startswith("--")):
                words += [name, value]
            else:
                words.append(f"{name}={value}" if name.startswith("--") else name + value)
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
    joined: bool = True  # its values are joined to their options; false for a program that the owner adds
    # The keys below describe the quirks of the packaged programs.
    like: str = ""  # takes its other keys from this program
    style: Literal["getopt", "words", "free"] = "getopt"  # words: options are never joined; free: all are operands
    instead_of_first: list[str] = field(default_factory=list)  # options that stand in for the first operand
    needs: list[str] = field(default_factory=list)  # one of these must be given
    require: str = ""  # of all the arguments, as spelt for the program
    without_landlock: str = ""  # the same, where the kernel does not back the check
    if_it_fails: str = ""  # said when it fails, even if stderr was thrown away
    on_a_pipe: list[str] = field(default_factory=list)  # replaces `run` when no file is given
    instead: dict[str, str] = field(default_factory=dict)  # for options that are refused, what to write
    file_option: str = ""  # comes before the file operand
    then: list[str] = field(default_factory=list)  # a fixed command that its output passes through
    starts: list[str] = field(default_factory=list)  # other programs that it may start
    unix_sockets: bool = False
    special: Literal["grep", "zgrep", "socket_owners", "lsof", "git", ""] = ""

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
            raise Refused(f"{name}: {error}. {self.hint}".strip()) from None
        return arguments

    def _read(self, words: Sequence[str]) -> Arguments:
        arguments, operands, rest = Arguments(), list[str](), deque[str](words)
        while rest:
            word = rest.popleft()
            if word == "--" and self.style == "getopt":
                operands += rest
                rest.clear()
            elif self.file_option and word == self.file_option:
                continue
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
            raise self._refusal(name)
        else:
            for index, letter in enumerate(word[1:], 2):
                if f"-{letter}" in self.values:
                    yield from [(f"-{letter}", word[index:])] if word[index:] else self._options(f"-{letter}", rest)
                    return
                if f"-{letter}" not in self.flags:
                    raise self._refusal(f"-{letter}")
                yield f"-{letter}", None

    def _refusal(self, option: str) -> Exception:
        if advice := _lookup(self.instead, option):
            return Refused(f"the option {option} is not allowed. {advice}")
        near = [each for each in self.flags + self.values if len(option) > 3 and each.startswith(option)]
        return ValueError(f"the option {option} is not allowed; " + (f"write {near[0]}" if near else "leave it out"))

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
        enabled = [name for name, program in self.programs.items() if program.enabled]
        for size in (3, 2, 1):
            if (name := " ".join([base, *argv[1:size]])) in enabled and folder in ("", *SYSTEM_FOLDERS):
                if not locate(name, self.programs[name]):
                    raise Refused(
                        f"{base} is not installed here. {_lookup(self.hints, base) or 'Use another program.'}"
                    )
                return name, self.programs[name], argv[size:]
        if forms := [name for name in enabled if name.startswith(f"{base} ")]:
            hint = _lookup(self.hints, ":".join([base, *argv[1:2]])) or f"Start with one of: {', '.join(forms)}."
            raise Refused(f"{' '.join(argv[:2])} is not an allowed form. {hint}")
        hint = "Variables cannot be set; leave that out." if re.match(r"\w+=", argv[0]) else _lookup(self.hints, base)
        near = difflib.get_close_matches(base[:40].lower(), enabled, 1, 0.85)
        hint = hint or (f"Try {near[0]}." if near else "Use another, or ask the owner to add it to COMMAND_POLICY.")
        raise Refused(f"{argv[0]} is not an allowed program. {hint}")


def _lookup(hints: dict[str, str], word: str) -> str:
    return next((hint for words, hint in hints.items() if word in words.split()), "")


def locate(name: str, program: Program) -> str | None:
    if program.special == "lsof":  # answered by the bot itself
        return "/proc" if os.path.isdir("/proc") else None
    return shutil.which((program.run or name.split())[0], path=PATH)
