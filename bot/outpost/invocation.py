"""One command whose words and paths have passed the checks, and the confined steps that can be made of it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.outpost import installed
from bot.outpost.files import Files
from bot.outpost.listing import Lister
from bot.outpost.options import Options
from bot.outpost.parser import Command
from bot.outpost.policy import Program
from bot.outpost.protocol import Refused
from bot.outpost.sources import STANDARD_INPUT, CheckedPath
from bot.outpost.steps import RunProgram
from bot.sandbox.launcher import Sandbox

ACCOUNTS = ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf"]  # to show names for user ids
IN_BYTES = {"LANG": "C"}  # the environment in which a pattern takes each byte for a character


@dataclass(frozen=True)
class HostView:
    """What all the commands of one request share."""

    files: Files
    listing: Lister
    landlock: bool
    watch: bool


@dataclass(frozen=True)
class Invocation:
    command: Command  # as it was written
    name: str
    program: Program
    words: Sequence[str]  # those after the name, with wildcards expanded
    options: Options
    operands: Sequence[str | CheckedPath]
    stdin: CheckedPath | None
    folder: str  # where its relative paths start; "" is the working folder
    needs_folder: bool
    around: HostView
    reader: Program | None = None  # the program that it is piped to

    @property
    def start(self) -> list[str]:
        return self.program.start(self.name)

    @property
    def texts(self) -> list[str]:
        """The operands whose content is not read."""
        return [operand for operand in self.operands if isinstance(operand, str)]

    @property
    def sources(self) -> list[CheckedPath]:
        return [operand for operand in self.operands if isinstance(operand, CheckedPath)]

    @property
    def expressions(self) -> str:
        """Its patterns and scripts, among the rest of what is not a file."""
        return " ".join([*self.options.spelt(), *self.texts])

    @property
    def patterns(self) -> list[str]:
        """Those of grep, or the scripts of sed."""
        return [*self.options.values("-e", "--regexp", "--expression"), *self.texts]

    def reading(self, sources: Sequence[CheckedPath]) -> "Invocation":
        """The same command on other files. With none, it reads its input."""
        return replace(self, operands=[*self.texts, *sources])

    def argv(self, start: Sequence[str] = ()) -> list[str]:
        start = start or self.start
        if self.program.style != "getopt":
            return [*start, *self.words]
        options = self.options.spelt(() if self.program.joined else self.program.values)
        operands = [each if isinstance(each, str) else self._path_of(each) for each in self.operands]
        if self.program.file_option and operands:
            options.append(self.program.file_option)
        elif any(operand.startswith("-") for operand in operands):
            options.append("--")
        return [*start, *options, *operands]

    def _path_of(self, source: CheckedPath) -> str:
        """The name to give the program."""
        if self.around.landlock or source == STANDARD_INPUT:
            return source.name
        # Nothing else now makes sure that the program opens the file that was checked: gzip would try NAME.gz.
        if not os.path.exists(source.real):
            raise Refused(f"{source.name} does not exist. List the folder with ls.")
        path = os.path.normpath(self.around.files.reach(source.name, self.folder))
        if ".." not in source.name and path == source.real:
            return source.name
        return source.real

    def step(self, argv: Sequence[str] = ()) -> RunProgram:
        """Its own program, with the rights that the policy gives it."""
        step = _confined(list(argv or self.argv()), self.program, self.sources)
        if self.needs_folder or any(map(_is_relative, self.sources)):
            return replace(step, folder=self.folder or self.around.files.working_folder)
        return step

    def helper(self, start: Sequence[str], sources: Sequence[CheckedPath] = ()) -> RunProgram:
        """A fixed program that prepares its input or its output, with no rights but to read `sources`."""
        if not installed.path_of(start[0]):
            raise Refused(f"that needs {start[0]}, which is not installed here.")
        helper = replace(self, program=Program(), options=Options(), operands=sources, needs_folder=False)
        return helper.step(helper.argv(start))


def _is_relative(source: CheckedPath) -> bool:
    return source != STANDARD_INPUT and not os.path.isabs(source.name)


def _confined(argv: list[str], program: Program, sources: Sequence[CheckedPath]) -> RunProgram:
    path = installed.path_of(argv[0]) or f"/usr/bin/{argv[0]}"
    sandbox = replace(
        sandbox_for(sources, program.reads),
        execute=[path, *program.starts, "/usr/bin/coreutils"],  # some systems have one program behind many names
        unix_sockets=program.unix_sockets,
        network=program.network,
    )
    verdicts = [int(code) for code in program.verdicts]
    return RunProgram(path, argv, sandbox, verdicts=verdicts, if_it_fails=program.if_it_fails)


def sandbox_for(sources: Sequence[CheckedPath], reads: Sequence[str]) -> Sandbox:
    """A command's confinement: names can be listed anywhere, and content is read only from what was checked."""
    # A rule cannot hold on to one file of /proc/net, which gets a new inode at each look.
    kernel = [re.sub(r"^/proc/net/.*", "/proc/net", source.real) for source in sources if source.kernel]
    checked = [(source.real, *source.identity) for source in sources if source.identity]
    return Sandbox(read=[*ACCOUNTS, *reads, *kernel], checked=checked, listable=["/"], gives_way=True)
