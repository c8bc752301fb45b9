"""Checks a whole line, and turns it into the exact programs, arguments and permissions that will run."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from bot.outpost import git, processes
from bot.outpost.files import MAX_FILES, Files, Source, Unreadable
from bot.outpost.parser import Command, Pipeline, Stream, Word
from bot.outpost.policy import PATH, Arguments, Policy, Program
from bot.outpost.protocol import Refused
from bot.sandbox.launcher import Sandbox

MAX_FOLDERS = 8  # that a line with conditional cd could be in at one point
ACCOUNTS = ["/etc/passwd", "/etc/group", "/etc/nsswitch.conf"]  # to show names for user ids
RECURSIVE = ("-r", "--recursive", "-R", "--dereference-recursive")
_CHINESE = re.compile("[\u3000-\u9fff\uff00-\uffef]")
_NEEDS_CHARACTERS = re.compile(  # what would mean something else in bytes
    r"\[[^]]*[^\0-\x7f]|[^\0-\x7f]\\?[*+?{]"  # a wide character in brackets, or repeated
    r"|\\[wW]|\[:al(pha|num):"  # any letter
    r"|\.(\\?\{|\$)|substr|length"  # a count of characters
)


@dataclass(frozen=True)
class Run:
    program: str
    argv: list[str]
    sandbox: Sandbox
    if_it_fails: str = ""
    bytewise: bool = False  # in the C locale


@dataclass(frozen=True)
class Filter:
    """Fixed code of the bot's, from lines to lines. It may add to the notes."""

    function: Callable[[Iterable[str], list[str]], Iterable[str]]


Chains = list[list[Run | Filter]]
Operands = list[str | Source]


@dataclass(frozen=True)
class Stage:
    """One command. Its chains run one after another, each a pipe of steps; nearly always there is one of one."""

    chains: Chains
    stdin: Source | None = None
    stdout: Stream = "stdout"
    stderr: Stream = "stderr"
    sources: Sequence[Source] = ()
    blind: str = ""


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
    start: str  # the working folder
    watch: bool

    def plan(self, pipelines: list[Pipeline]) -> list[dict[str, Step]]:
        """For each pipeline, what it does in each folder that it could run in."""
        plans = []
        states = {(self.start, True)}  # the folder, and whether the last pipeline succeeded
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
            stages = [self._stage(command, argv, folder) for command, argv in zip(commands, argvs, strict=True)]
            self.files.notes += _still_packed(stages)
            blind = _blindness([source for stage in stages for source in stage.sources], argvs, self.files.notes)
            return [replace(stages[0], blind=blind), *stages[1:]]
        if len(argvs) > 1 or len(argvs[0]) != 2 or argvs[0][1].startswith("-") or commands[0].stdin:
            raise Refused("cd takes one folder, outside a pipeline: cd folder && ls.")
        target = os.path.normpath(os.path.join(folder, argvs[0][1]))
        if os.path.isdir(target) and os.access(target, os.X_OK):
            return Cd(target)
        return Cd(folder, f"cd: {argvs[0][1]}: no such folder, or no permission\n")

    def _stage(self, command: Command, argv: list[str], folder: str) -> Stage:
        if os.path.basename(argv[0]) == "git":
            argv, folder = git.enter(argv, folder)
        name, program, words = self.policy.find(argv)
        arguments = program.check(name, words, self.landlock)
        stdin = self._stdin(command.stdin, folder) if command.stdin else None
        if program.on_a_pipe and not (stdin or arguments.operands):
            program = replace(program, run=program.on_a_pipe)
        operands = self._operands(arguments, program, folder)
        sources = [each for each in (*operands, stdin) if isinstance(each, Source)]
        if program.special == "lsof":
            chains: Chains = [[Filter(partial(processes.lsof, dict(arguments.options)))]]
        elif program.special == "git":
            chains = [self._git(name, program, arguments, words, folder)]
        else:
            chains = self._chains(name, program, arguments, words, operands, folder)
        return Stage(chains, stdin, command.stdout, "stderr" if self.watch else command.stderr, sources)

    def _stdin(self, word: Word, folder: str) -> Source:
        first, *others = self.files.expand(word, folder)
        if others:
            raise Refused(f"< {word.text} matches several files. Use cat and a pipe.")
        return self.files.check(
            self.files.locate(first, folder, folder != self.start) if first != "-" else "./-", folder
        )

    def _chains(
        self, name: str, program: Program, arguments: Arguments, words: Sequence[str], operands: Operands, folder: str
    ) -> Chains:
        start = program.run or name.split()
        sources = [operand for operand in operands if isinstance(operand, Source)]
        texts = [self._spelt(operand, folder) for operand in operands]
        if program.style != "getopt":
            return [[_run([*start, *words], program, sources)]]
        options = arguments.spelt_options(() if program.joined else program.values)
        if program.file_option and texts:
            options.append(program.file_option)
        elif any(text.startswith("-") for text in texts):
            options.append("--")

        if program.special == "zgrep":  # the real one is a shell script
            chains: Chains = []
            patterns = [operand for operand in operands if isinstance(operand, str)]
            for source in sources or [Source("-", "-")]:
                packer = "xz" if source.packer == "xz" else "gzip"
                unzip = _run([packer, "-dcf", "--", self._spelt(source, folder)], program, [source])
                label = [f"--label={source.name}", *(["-H"] if len(sources) > 1 else [])]
                chains.append([unzip, _run([*start, *label, *options, *patterns], program, [])])
            return chains
        if program.special == "socket_owners" and arguments.values("-p", "--processes", "--program"):
            return [[_run([*start, "-n", *options, *texts], program, []), Filter(processes.socket_owners)]]
        then = [_run(program.then, Program(), [])] if program.then else []
        return [[_run([*start, *options, *texts], program, sources), *then]]

    def _git(
        self, name: str, program: Program, arguments: Arguments, words: Sequence[str], folder: str
    ) -> list[Run | Filter]:
        top, texts = git.repository(folder, self.files), [text for _, text in arguments.operands]
        after_dashes = len(words) - words.index("--") - 1 if "--" in words else 0
        argv = [*git.start(folder, top), *program.run[1:], *arguments.spelt_options()]
        argv += git.operands(name.split()[1], texts, after_dashes, folder, top, self.files)
        screen = Filter(partial(git.screen, top, self.files))
        return [_run(argv, replace(program, reads=[*program.reads, top]), []), screen]

    def _operands(self, arguments: Arguments, program: Program, folder: str) -> Operands:
        operands: Operands = []
        for role, text in arguments.operands:
            located = self.files.locate(text, folder, folder != self.start) if role in ("name", "file") else text
            try:
                operands.append(self.files.check(located, folder) if role == "file" else located)
            except Unreadable as error:
                among_others = any(isinstance(operand, Source) for operand in operands)
                raise Refused(f"{error} Leave it out." if among_others else error) from None
        if "grep" in program.special and arguments.values(*RECURSIVE):
            return self._recurse(arguments, operands, folder)
        return operands

    def _recurse(self, arguments: Arguments, operands: Operands, folder: str) -> Operands:
        """Does the walking for grep -r, which is then given only files that passed the check."""
        tops = [operand for operand in operands if isinstance(operand, Source)] or [self.files.check("", folder)]
        include, skip = arguments.values("--include"), [name.rstrip("/") for name in arguments.values("--exclude-dir")]
        found: list[Source | None] = []
        follow = bool(arguments.values("-R", "--dereference-recursive"))
        for top in tops:
            is_folder = top.name != "-" and os.path.isdir(top.real)
            found += islice(self.files.walk(top, folder, include, skip, follow), MAX_FILES + 1) if is_folder else [top]
            if len(found) > MAX_FILES:
                raise Refused(f"that would search more than {MAX_FILES} files. Name a smaller folder, or --include.")
        if skipped := found.count(None):
            self.files.notes.append(f"grep left out {skipped} file(s) or folder(s) that may not be read.")
        kept = [option for option in arguments.options if option[0] not in RECURSIVE]
        arguments.options = [("-d", "skip"), *([("-H", None)] if found != tops else []), *kept]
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


def _still_packed(stages: list[Stage]) -> list[str]:
    programs = {step.argv[0] for stage in stages for chain in stage.chains for step in chain if isinstance(step, Run)}
    packed = [source.name for stage in stages for source in stage.sources if source.packer not in ("", *programs)]
    advice = "so their text was not seen. zgrep searches gzip and xz files; zcat and xzcat print them."
    return [f"{len(packed)} compressed file(s), such as {packed[0]}, were not unpacked, {advice}"] if packed else []


def _blindness(sources: list[Source], argvs: list[list[str]], notes: list[str]) -> str:
    """What would make a pipeline's empty answer mean nothing. What only might is added to the notes."""
    if closed := [source.name for source in sources if source.closed]:
        return f"{closed[0]} is missing or cannot be opened" + (f", like {len(closed) - 1} more" if closed[1:] else "")
    names, programs = {source.name for source in sources}, {os.path.basename(argv[0]) for argv in argvs}
    searched = "".join(w for argv in argvs if re.search("(grep|awk|sed)$", argv[0]) for w in argv if w not in names)
    if searched and any(source.coloured for source in sources):
        notes.append("The log has colour codes, which are not shown. A pattern needs .* between words, and no -w or ^.")
    for source in () if "iconv" in programs else sources:
        retry = f"iconv -c -f {source.encoding} -t UTF-8 {source.name} | grep …"
        wide = source.encoding == "UTF-16" and (searched or programs & {"tail", "tac", "cut", "sort"})
        if wide or (source.encoding and not searched.isascii()):
            return f"{source.name} is not in the UTF-8 encoding, so this search misses its text. Try: {retry}"
    if "iconv" not in programs and _CHINESE.search(searched) and any(source.unsure for source in sources):
        notes.append("Only UTF-8 text can match. If nothing did, try: iconv -c -f GB18030 -t UTF-8 FILE | grep …")
    return ""


def _run(argv: list[str], program: Program, sources: list[Source]) -> Run:
    path = shutil.which(argv[0], path=PATH) or f"/usr/bin/{argv[0]}"
    # A rule cannot hold on to one file of /proc/net, which gets a new inode at each look.
    kernel = [re.sub(r"^/proc/net/.*", "/proc/net", source.real) for source in sources if source.kernel]
    sandbox = Sandbox(
        read=[*ACCOUNTS, *program.reads, *kernel],
        checked=[(source.real, *source.identity) for source in sources if source.identity],
        listable=["/"],
        execute=[path, *program.starts, "/usr/bin/coreutils"],  # some systems have one program behind many names
        unix_sockets=program.unix_sockets,
    )
    # In UTF-8, .* does not match across a stray byte, and the line is dropped.
    words = " ".join(argv[: len(argv) - len(sources)])
    plain = _CHINESE.sub("", words).isascii() and not _NEEDS_CHARACTERS.search(words)  # other letters have cases
    bytewise = argv[0] in ("grep", "sed", "awk") and plain and (".*" in words or ".+" in words)
    return Run(path, argv, sandbox, program.if_it_fails, bytewise)
