"""Checks a whole line before any of it runs, and turns it into a plan."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from bot.outpost import options
from bot.outpost.invocation import HostView, Invocation
from bot.outpost.options import Operand
from bot.outpost.parser import Command, Pipeline, Word
from bot.outpost.policy import Policy, Program, Special
from bot.outpost.programs import containers, crontab, diff, git, grep, journal, links, lsof, ordinary, ps, sockets
from bot.outpost.protocol import Refused
from bot.outpost.sources import CheckedPath, Unreadable, unopened
from bot.outpost.steps import Cd, PipelinePlan, Stage

MAX_FOLDERS = 8  # that a line with conditional cd could be in at one point

PLANNERS: dict[Special, Callable[[Invocation], Stage]] = {
    "": ordinary.plan,
    "container": containers.plan,
    "crontab": crontab.plan,
    "diff": diff.plan,
    "git": git.plan,
    "grep": grep.plan,
    "journal": journal.plan,
    "links": links.plan,
    "lslocks": lsof.plan_locks,
    "lsof": lsof.plan,
    "ps": ps.plan,
    "sockets": sockets.plan,
    "unpack": ordinary.plan_unpacking,
}


class _Outcome(NamedTuple):
    """How a line may stand between two of its pipelines."""

    folder: str
    succeeded: bool


@dataclass(frozen=True)
class Planner:
    policy: Policy
    around: HostView

    def plan(self, pipelines: list[Pipeline]) -> list[PipelinePlan]:
        """Which pipelines run is not known yet, so each is planned for every folder that it could run in."""
        plans: list[PipelinePlan] = []
        outcomes = {_Outcome("", True)}
        for pipeline in pipelines:
            reached = {outcome for outcome in outcomes if pipeline.runs(outcome.succeeded)}
            folders = sorted({outcome.folder for outcome in reached or outcomes})
            if len(folders) > MAX_FOLDERS:
                raise Refused("too many cd commands depend on a condition. Use absolute paths.")
            plan = {folder: self._pipeline(pipeline, folder) for folder in folders}
            plans.append(plan)
            outcomes -= reached
            for folder, _ in reached:
                planned = plan[folder]
                if isinstance(planned, Cd):
                    outcomes.add(_Outcome(planned.folder, not planned.error))
                else:
                    outcomes |= {_Outcome(folder, True), _Outcome(folder, False)}
        return plans

    def _pipeline(self, pipeline: Pipeline, folder: str) -> list[Stage] | Cd:
        if is_cd(pipeline):
            return self.cd(pipeline, folder)
        return self.stages([self.check(command, folder) for command in pipeline.commands])

    def cd(self, pipeline: Pipeline, folder: str) -> Cd:
        command = pipeline.commands[0]
        names = self._expand(command.words[1:], folder)
        if len(pipeline.commands) > 1 or len(names) != 1 or names[0].startswith("-") or command.stdin:
            raise Refused("cd takes one folder, outside a pipeline: cd folder && ls.")
        target = os.path.normpath(self.around.files.reach(names[0], folder))
        if os.path.isdir(target) and os.access(target, os.X_OK):
            return Cd(target)
        return Cd(folder, f"cd: {names[0]}: no such folder, or no permission")

    def stages(self, calls: list[Invocation]) -> list[Stage]:
        """For the commands of one pipeline."""
        stages = []
        for index, call in enumerate(calls):
            reader = calls[index + 1].program if index + 1 < len(calls) else None
            stage = PLANNERS[call.program.special](replace(call, reader=reader))
            stages.append(self._redirected(stage, call))
        return stages

    def _redirected(self, stage: Stage, call: Invocation) -> Stage:
        sources = list(stage.sources)
        if call.stdin:
            sources.append(call.stdin)
        return replace(
            stage,
            blind=stage.blind or unopened(sources),
            stdin=call.stdin,
            stdout=call.command.stdout,
            stderr="stderr" if self.around.watch else call.command.stderr,
        )

    def check(self, command: Command, folder: str) -> Invocation:
        argv = self._expand(command.words, folder)
        if os.path.basename(argv[0]) == "git":
            argv, folder = git.enter(argv, folder, self.around.files)
        allowed = self.policy.find(argv)
        words = options.check(allowed, self.around.landlock)
        operands = [self._located(operand, folder) for operand in words.operands]
        return Invocation(
            command=command,
            name=allowed.name,
            program=allowed.program,
            words=allowed.words,
            options=words.options,
            operands=self._checked(operands, folder),
            stdin=self._stdin(command.stdin, folder) if command.stdin else None,
            folder=folder,
            needs_folder=_needs_folder(allowed.program, operands),
            around=self.around,
        )

    def _expand(self, words: list[Word], folder: str) -> list[str]:
        return [text for word in words for text in self.around.listing.expand(word, folder)]

    def _located(self, operand: Operand, folder: str) -> Operand:
        if operand.role in ("name", "file"):
            return Operand(operand.role, self.around.files.locate(operand.text, folder))
        return operand

    def _checked(self, operands: list[Operand], folder: str) -> list[str | CheckedPath]:
        try:
            return [self.around.files.check(text, folder) if role == "file" else text for role, text in operands]
        except Unreadable as error:
            if [operand.role for operand in operands].count("file") > 1:
                raise Refused(f"{error} Leave it out.") from None
            raise

    def _stdin(self, word: Word, folder: str) -> CheckedPath:
        name, *others = self.around.listing.expand(word, folder)
        if others:
            raise Refused(f"< {word.text} matches several files. Use cat and a pipe.")
        if name == "-":
            name = "./-"
        return self.around.files.check(self.around.files.locate(name, folder), folder)


def is_cd(pipeline: Pipeline) -> bool:
    return any(command.words[0].text == "cd" for command in pipeline.commands)


def _needs_folder(program: Program, operands: list[Operand]) -> bool:
    """Other commands run in /, so that uptime and ps still answer when the working folder's mount is hung."""
    names = [operand.text for operand in operands if operand.role == "name"]
    if program.in_folder == "always" or (program.in_folder == "with no path" and not names):
        return True
    return not all(map(os.path.isabs, names))
