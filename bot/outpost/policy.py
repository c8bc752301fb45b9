"""The allowlist, as policy.toml and the owner's own file give it."""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from bot.outpost import installed
from bot.outpost.protocol import Refused

# Each names a module or a function in programs/ that plans the command.
Special = Literal[
    "", "container", "crontab", "diff", "git", "grep", "journal", "links", "lslocks", "lsof", "ps", "sockets", "unpack"
]
_ANSWERED_FROM_PROC = ("lsof", "lslocks")


@dataclass(frozen=True)
class Program:
    """docs/extending.md says what the first keys mean."""

    enabled: bool = True
    flags: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    match: dict[str, str] = field(default_factory=dict)
    reads: list[str] = field(default_factory=list)
    run: list[str] = field(default_factory=list)
    hint: str = ""
    joined: bool = True  # its values are joined to their options; false for a program that the owner adds
    verdicts: list[str] = field(default_factory=list)  # exit codes that are answers, as grep's 1 is, and no failure

    # The keys below describe the quirks of the packaged programs.
    like: str = ""  # takes its other keys from this program
    style: Literal["getopt", "words", "free"] = "getopt"  # words: options are never joined; free: all are operands
    instead_of_first: list[str] = field(default_factory=list)  # options that stand in for the first operand
    lists: dict[str, str] = field(default_factory=dict)  # options whose value has commas, and the key of `match`
    needs: list[str] = field(default_factory=list)  # one of these options must be given
    require: str = ""  # a pattern for all the arguments, as spelt for the program
    without_landlock: str = ""  # the same, where the kernel does not back the check
    instead: dict[str, str] = field(default_factory=dict)  # for options that are refused, what to write
    if_it_fails: str = ""  # what its failure means for its output
    on_a_pipe: list[str] = field(default_factory=list)  # replaces `run` when no file is given
    on_busybox: list[str] = field(default_factory=list)  # replaces `run` where the program is BusyBox's
    on_podman: list[str] = field(default_factory=list)  # and where the engine is podman, which lacks some fields
    file_option: str = ""  # comes before the file operand
    then: list[str] = field(default_factory=list)  # a fixed command that its output passes through
    starts: list[str] = field(default_factory=list)  # other programs that it may start
    unix_sockets: bool = False
    network: bool = False
    in_folder: Literal["", "with no path", "always"] = ""  # when it needs the working folder, besides for a path
    searches: bool = False  # it matches patterns against lines
    takes: list[str] = field(default_factory=list)  # the forms of file that it reads rightly besides text, or "any"
    takes_any_with: list[str] = field(default_factory=list)  # options with which it goes by bytes
    special: Special = ""

    def start(self, name: str) -> list[str]:
        """The program and its fixed first arguments."""
        words = self.run or name.split()
        if self.on_busybox and installed.is_busybox(words[0]):
            return self.on_busybox
        return words

    def is_installed(self, name: str) -> bool:
        if self.special in _ANSWERED_FROM_PROC:
            return os.path.isdir("/proc/self")
        return installed.path_of(self.start(name)[0]) is not None


@dataclass(frozen=True)
class Allowed:
    """A command whose program is on the list."""

    name: str  # with its subcommand, if it has one
    program: Program
    words: Sequence[str]  # those after the name


@dataclass(frozen=True)
class Policy:
    files: list[str] = field(default_factory=list)
    programs: dict[str, Program] = field(default_factory=dict)
    hints: dict[str, str] = field(default_factory=dict)  # what to write instead of a program that is not allowed

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Policy":
        programs = {name: Program(**keys) for name, keys in data["programs"].items()}
        return cls(data["files"], programs, data["hints"])

    def available(self) -> list[str]:
        return [name for name in self._enabled() if self.programs[name].is_installed(name)]

    def find(self, argv: Sequence[str]) -> Allowed:
        folder, base = os.path.split(argv[0])
        if folder and folder not in installed.SYSTEM_FOLDERS:
            raise self._refusal(argv)
        for size in (3, 2, 1):
            name = " ".join([base, *argv[1:size]])
            program = self.programs.get(name)
            if not program or not program.enabled:
                continue
            if not program.is_installed(name):
                hint = hint_for(base, self.hints) or "Use another program."
                raise Refused(f"{base} is not installed here. {hint}")
            return Allowed(name, program, argv[size:])
        raise self._refusal(argv)

    def _enabled(self) -> list[str]:
        return [name for name, program in self.programs.items() if program.enabled]

    def _refusal(self, argv: Sequence[str]) -> Refused:
        base = os.path.basename(argv[0])
        forms = [name for name in self._enabled() if name.startswith(f"{base} ")]
        if not forms:
            return Refused(f"{argv[0]} is not an allowed program. {self._advice(argv[0])}")
        hint = hint_for(":".join([base, *argv[1:2]]), self.hints) or f"Start with one of: {', '.join(forms)}."
        return Refused(f"{' '.join(argv[:2])} is not an allowed form. {hint}")

    def _advice(self, word: str) -> str:
        if re.match(r"\w+=", word):
            return "Variables cannot be set; leave that out."
        base = os.path.basename(word)
        if hint := hint_for(base, self.hints):
            return hint
        if near := difflib.get_close_matches(base[:40].lower(), self._enabled(), 1, 0.85):
            return f"Try {near[0]}."
        return "Use another, or ask the owner to add it to COMMAND_POLICY."


def hint_for(word: str, hints: dict[str, str]) -> str:
    """Each key of `hints` is some words with spaces between them."""
    return next((hint for words, hint in hints.items() if word in words.split()), "")
