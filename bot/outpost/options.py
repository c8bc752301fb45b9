"""Reads one command's options and operands, and checks them against its program's entry in the policy."""

import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.outpost.policy import Allowed, Program, hint_for
from bot.outpost.protocol import Refused
from bot.outpost.scripts import check_awk, check_sed

_SCRIPTS = {"sed": check_sed, "awk": check_awk}
ROLES = ("text", "name", "file", *_SCRIPTS)


class CommandOption(NamedTuple):
    name: str
    value: str | None = None


class Operand(NamedTuple):
    role: str
    text: str


@dataclass(frozen=True)
class Options:
    given: Sequence[CommandOption] = ()

    def has(self, *names: str) -> bool:
        return any(option.name in names for option in self.given)

    def values(self, *names: str) -> list[str]:
        return [option.value or "" for option in self.given if option.name in names]

    def without(self, *names: str) -> "Options":
        return Options([option for option in self.given if option.name not in names])

    def plus(self, name: str, value: str | None = None) -> "Options":
        return Options([*self.given, CommandOption(name, value)])

    def spelt(self, apart: Sequence[str] = ()) -> list[str]:
        """One word for each option and its value, so that the program cannot split them in another way."""
        return [word for option in self.given for word in _spelt(option, option.name in apart)]


def _spelt(option: CommandOption, apart: bool) -> list[str]:
    name, value = option
    if value is None:
        return [name]
    if apart and not value.startswith("-"):
        return [name, value]
    if name.startswith("--"):
        return [f"{name}={value}"]
    if not value:
        return [name, value]
    return [name + value]


@dataclass(frozen=True)
class CheckedWords:
    options: Options
    operands: list[Operand]


class _NotAllowed(Exception):
    """Becomes a refusal that carries the program's name and hint."""


def check(allowed: Allowed, landlock: bool) -> CheckedWords:
    program = allowed.program
    try:
        words = _read(program, allowed.words)
        _check_form(program, words, landlock)
    except _NotAllowed as fault:
        raise Refused(f"{allowed.name}: {fault}. {program.hint}".strip()) from None
    return words


def _read(program: Program, words: Sequence[str]) -> CheckedWords:
    given: list[CommandOption] = []
    texts: list[str] = []
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if word == "--" and program.style == "getopt":
            texts += rest
            break
        if program.file_option and word == program.file_option:
            continue
        if word.startswith("-") and word != "-" and program.style != "free":
            given += _options_in(program, word, rest)
        else:
            texts.append(word)
    for option in given:
        _check_option(program, option)
    options = Options(given)
    return CheckedWords(options, _operands(program, options, texts))


def _options_in(program: Program, word: str, rest: deque[str]) -> list[CommandOption]:
    """Takes the next word from `rest` if it is a value."""
    if word in program.flags:
        may_have_value = word in program.values and word in program.match
        if may_have_value and rest and re.fullmatch(program.match[word], rest[0]):
            return [CommandOption(word, rest.popleft())]
        return [CommandOption(word)]
    if "-NUM" in program.flags and re.fullmatch(r"-[0-9]+", word):
        return [CommandOption(word)]
    if word in program.values:
        if not rest:
            raise _NotAllowed(f"the option {word} needs a value")
        return [CommandOption(word, rest.popleft())]
    name, equals, value = word.partition("=")
    if word.startswith("--") and equals and (name in program.values or f"{name}=" in program.flags):
        return [CommandOption(name, value)]
    if word.startswith("--") or program.style == "words":
        raise _unknown_option(program, name)
    return _cluster(program, word[1:], rest)


def _cluster(program: Program, letters: str, rest: deque[str]) -> list[CommandOption]:
    """Such as -rn, or -xeu nginx."""
    options: list[CommandOption] = []
    for index, letter in enumerate(letters):
        name = f"-{letter}"
        if name in program.values:
            value = letters[index + 1 :]
            if value:
                return [*options, CommandOption(name, value)]
            return options + _options_in(program, name, rest)
        if name not in program.flags:
            raise _unknown_option(program, name)
        options.append(CommandOption(name))
    return options


def _unknown_option(program: Program, name: str) -> Exception:
    if advice := hint_for(name, program.instead):
        return Refused(f"the option {name} is not allowed. {advice}")
    longer = [each for each in program.flags + program.values if each.startswith(name)]
    if longer and len(name) > 3:
        return _NotAllowed(f"the option {name} is not allowed; write {longer[0]}")
    return _NotAllowed(f"the option {name} is not allowed; leave it out")


def _check_option(program: Program, option: CommandOption) -> None:
    if option.value is None:
        return
    if option.name in program.lists:
        for item in option.value.split(","):
            _check_value(program, program.lists[option.name], item)
    elif option.name in program.instead_of_first:
        _check_value(program, program.operands[0], option.value)
    else:
        _check_value(program, option.name, option.value)


def _operands(program: Program, options: Options, texts: list[str]) -> list[Operand]:
    roles = deque(program.operands)
    if options.has(*program.instead_of_first):
        roles.popleft()
    operands = []
    for text in texts:
        if not roles:
            raise _NotAllowed(f"the operand {text!r} is one too many")
        role = roles[0].removesuffix("...")
        if len(roles) > 1 or not roles[0].endswith("..."):
            roles.popleft()
        _check_value(program, role, text)
        operands.append(Operand(role, text))
    return operands


def _check_value(program: Program, role: str, value: str) -> None:
    if role in _SCRIPTS:
        _SCRIPTS[role](value)
    elif role in program.match and not re.fullmatch(program.match[role], value):
        raise _NotAllowed(f"{value!r} is not allowed as {role}")


def _check_form(program: Program, words: CheckedWords, landlock: bool) -> None:
    whole = " ".join([*words.options.spelt(), *(operand.text for operand in words.operands)])
    if program.needs and not words.options.has(*program.needs):
        raise _NotAllowed("this form is not allowed")
    if program.require and not re.fullmatch(program.require, whole):
        raise _NotAllowed("this form is not allowed")
    if program.without_landlock and not landlock and not re.fullmatch(program.without_landlock, whole):
        raise _NotAllowed("this form cannot be checked on a kernel without Landlock")
