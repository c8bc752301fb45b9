"""Checks a whole line, and turns it into the exact programs, arguments and permissions that will run."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from bot.outpost import processes
from bot.outpost.files import MAX_FILES, Files, Source, Unreadable
from bot.outpost.parser import Command, Pipeline, Stream
from bot.outpost.policy import PATH, Arguments, Policy, Program, locate
from bot.outpost.protocol import Refused
from bot.sandbox.launcher import Sandbox

MAX_FOLDERS = 8  # that a line with conditional cd could be in at one point
ACCOUNTS = ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf"]  # to show names for user ids


@dataclass(frozen=True)
class Run:
    program: str
    argv: list[str]
    sandbox: Sandbox
    if_it_fails: str = ""


@dataclass(frozen=True)
class Filter:
    """Fixed code of the bot's, from lines to lines. It may add to the notes."""

    function: Callable[[Iterable[str], list[str]], Iterable[str]]


@dataclass(frozen=True)
class Stage:
    """One command. Its chains run one after another, each a pipe of steps; nearly always there is one of one."""

    chains: list[list[Run | Filter]]
    stdin: Source | None = None
    stdout: Stream = "stdout"
    stderr: Stream = "stderr"
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Cd:
    folder: str
    error: str = ""  # then it stays where it was


Step = list[Stage] | Cd


@dataclass
class Planner:
    policy: Policy
    files: Files
    landlock: bool

    def plan(self, pipelines: list[Pipeline], start: str) -> list[dict[str, Step]]:
        """For each pipeline, what it does in each folder that it could run in."""
        plans = []
        states = {(start, True)}  # the folder, and whether the last pipeline succeeded
        for pipeline in pipelines:
            reached = {state for state in states if pipeline.runs(state[1])}
            folders = sorted({folder for folder, _ in reached or states})
            if len(folders) > MAX_FOLDERS:
                raise Refused("too many cd commands depend on a condition. Use absolute paths.")
            plans.append(steps := {folder: self._pipeline(pipeline.commands, folder) for folder in folders})
            states -= reached
            for folder, _ in reached:
                step = steps[folder]
                states |= {(step.folder, not step.error)} if isinstance(step, Cd) else {(folder, True), (folder, False)}
        return plans

    def _pipeline(self, commands: list[Command], folder: str) -> Step:
        argvs = [[text for word in command.words for text in self.files.expand(word, folder)] for command in commands]
        if all(argv[0] != "cd" for argv in argvs):
            return [self._stage(command, argv, folder) for command, argv in zip(commands, argvs, strict=True)]
        if len(argvs) > 1 or len(argvs[0]) != 2 or argvs[0][1].startswith("-") or commands[0].stdin:
            raise Refused("cd takes one folder, outside a pipeline: cd folder && ls.")
        target = os.path.normpath(os.path.join(folder, argvs[0][1]))
        if os.path.isdir(target) and os.access(target, os.X_OK):
            return Cd(target)
        return Cd(folder, f"cd: {argvs[0][1]}: no such folder, or no permission\n")

    def _stage(self, command: Command, argv: list[str], folder: str) -> Stage:
        name, program, words = self.policy.find(argv)
        arguments = program.check(name, words, self.landlock)
        stage = Stage([], None, command.stdout, command.stderr)
        if command.stdin:
            first, *others = self.files.expand(command.stdin, folder)
            if others:
                raise Refused(f"< {command.stdin.text} matches several files. Use cat and a pipe.")
            stage = replace(stage, stdin=self.files.check(first if first != "-" else "./-", folder))
        if program.special == "deleted_files":
            return replace(stage, chains=[[Filter(processes.deleted_files)]])
        if program.on_a_pipe and not (command.stdin or arguments.operands):
            program = replace(program, run=program.on_a_pipe)

        path, start = str(locate(name, program)), program.run or name.split()
        operands = self._operands(arguments, program, folder, stage.notes)
        sources = [operand for operand in operands if isinstance(operand, Source)]
        texts = [self._spelt(operand, folder) for operand in operands]
        if program.style != "getopt":
            return replace(stage, chains=[[_run(path, [*start, *words], program, sources)]])
        dashes = ["--"] * any(text.startswith("-") for text in texts)
        start = [*start, *arguments.spelt_options()]

        if program.special == "zgrep":  # the real one is a shell script
            patterns = [operand for operand in operands if isinstance(operand, str)]
            for source in sources or [Source("-", "-")]:
                unzip = ["gzip", "-dcf", "--", self._spelt(source, folder)]
                label = [f"--label={source.name}", *["-H"] * (len(sources) > 1)]
                search = _run(path, [start[0], *label, *start[1:], *dashes, *patterns], program, [])
                stage.chains.append([_run(shutil.which("gzip", path=PATH) or "gzip", unzip, program, [source]), search])
        elif program.special == "socket_owners" and arguments.values("-p", "--processes", "--program"):
            stage.chains.append(
                [_run(path, [*start, "-n", *dashes, *texts], program, []), Filter(processes.socket_owners)]
            )
        else:
            stage.chains.append([_run(path, [*start, *dashes, *texts], program, sources)])
        return stage

    def _operands(self, arguments: Arguments, program: Program, folder: str, notes: list[str]) -> list[str | Source]:
        operands: list[str | Source] = []
        for role, text in arguments.operands:
            try:
                located = self.files.locate(text, folder) if role == "name" else text
                operands.append(self.files.check(text, folder) if role == "file" else located)
            except Unreadable as error:
                several = sum(role == "file" for role, _ in arguments.operands) > 1
                raise Refused(f"{error}{' Leave it out, or use grep -r, which skips such files.' * several}") from None
        if program.special and "grep" in program.special and arguments.values("-r", "--recursive"):
            return self._recurse(arguments, operands, folder, notes)
        return operands

    def _recurse(
        self, arguments: Arguments, operands: list[str | Source], folder: str, notes: list[str]
    ) -> list[str | Source]:
        """Does the walking for grep -r, which is then given only files that passed the check."""
        tops = [operand for operand in operands if isinstance(operand, Source)] or [self.files.check("", folder)]
        include, skip = arguments.values("--include"), [name.rstrip("/") for name in arguments.values("--exclude-dir")]
        found: list[Source | None] = []
        for top in tops:
            is_folder = top.name != "-" and os.path.isdir(top.real)
            found += islice(self.files.walk(top, folder, include, skip), MAX_FILES + 1) if is_folder else [top]
            if len(found) > MAX_FILES:
                raise Refused(f"that would search more than {MAX_FILES} files. Name a smaller folder, or --include.")
        if skipped := found.count(None):
            notes.append(f"grep left out {skipped} file(s) or folder(s) that may not be read.")
        kept = [option for option in arguments.options if option[0] not in ("-r", "--recursive")]
        arguments.options = [("-d", "skip"), *[("-H", None)] * (found != tops), *kept]
        nothing = [replace(tops[0], name=tops[0].name or ".")]  # with no operand, grep would search its input
        return [*(text for text in operands if isinstance(text, str)), *(list(filter(None, found)) or nothing)]

    def _spelt(self, operand: str | Source, folder: str) -> str:
        if isinstance(operand, str):
            return operand
        if self.landlock or operand.name == "-":
            return operand.name
        # Nothing else now makes sure that the program opens the file that was checked: gzip would try NAME.gz.
        if not os.path.exists(operand.real):
            raise Refused(f"{operand.name} does not exist. List the folder with ls.")
        direct = ".." not in operand.name and operand.real == os.path.normpath(os.path.join(folder, operand.name))
        return operand.name if direct else operand.real


def _run(path: str, argv: list[str], program: Program, sources: list[Source]) -> Run:
    # A rule cannot hold on to one file of /proc/net, which gets a new inode at each look.
    kernel = [re.sub(r"^/proc/net/.*", "/proc/net", source.real) for source in sources if source.kernel]
    sandbox = Sandbox(
        read=[*ACCOUNTS, *program.reads, *kernel],
        checked=[(source.real, *source.identity) for source in sources if source.identity],
        listable=["/"],
        execute=[path, "/usr/bin/coreutils"],  # some systems have one program behind many names
        unix_sockets=program.unix_sockets,
    )
    return Run(path, argv, sandbox, program.if_it_fails)
