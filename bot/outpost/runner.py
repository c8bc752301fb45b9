"""Runs a plan, keeps its deadline, and says what failed on the way."""

import asyncio
import contextlib
import os
import signal
from dataclasses import dataclass, replace
from functools import partial

from bot.outpost import disk, installed
from bot.outpost.output import CommandOutput, up_to_a_break
from bot.outpost.parser import Pipeline
from bot.outpost.pipes import Ends, pipe_into, piped
from bot.outpost.protocol import Refused, Response
from bot.outpost.sources import open_checked
from bot.outpost.steps import Cd, Chain, Inquiry, PipelinePlan, RunFilter, RunFunction, RunProgram, Stage
from bot.sandbox.deadline import within
from bot.sandbox.launcher import ChildCrowdedOut, ChildError, Launcher

ENVIRONMENT = {"LANG": "C.UTF-8", "TERM": "dumb", "COLUMNS": "200", "HOME": "/nonexistent"}
COMPLAINT_BYTES = 300  # kept of a failing program's stderr, though the line threw it away

GRACE = 0.4  # seconds past the deadline for a pipeline's later commands, and half of it for a command's later steps
KILLED = 128 + signal.SIGKILL
UNHEARD = 128 + signal.SIGPIPE  # the next program had read enough, as head does
TROUBLE = 2  # as grep and diff use it


@dataclass(frozen=True)
class _Complaints:
    """Where a stage's stderr goes."""

    fd: int | None  # None if it is thrown away
    evident: bool  # a failure shows by itself: the stage is the pipeline's last, and its stderr is kept


class Runner:
    """Good for one line."""

    def __init__(self, launcher: Launcher, timeout: float) -> None:
        self.output = CommandOutput()
        self.failure = ""  # of the first step that failed
        self._launcher = launcher
        self._timeout = timeout
        self._folder = ""
        self._late = False

    async def run(self, pipelines: list[Pipeline], plans: list[PipelinePlan]) -> Response:
        status = 0
        deadline = asyncio.get_running_loop().time() + self._timeout
        with (
            pipe_into(self.output.stdout.add) as stdout,
            pipe_into(self.output.stderr.add) as self._stderr,
            open(os.devnull, "r+b", buffering=0) as null,
        ):
            self._null = null.fileno()
            for pipeline, plan in zip(pipelines, plans, strict=True):
                if self._late or not pipeline.runs(status == 0):
                    continue
                planned = plan[self._folder]
                if isinstance(planned, Cd):
                    status = self._cd(planned)
                else:
                    status = await self._pipeline(planned, Ends(self._null, stdout, deadline))
        if self._late:
            return self.output.late(f"stopped after {self._timeout:g} s. Ask for less at a time.")
        return self.output.done(status)

    def _cd(self, cd: Cd) -> int:
        self._folder = cd.folder
        if cd.error:
            self._fail(cd.error)
            return 1
        return 0

    def _fail(self, why: str) -> None:
        self.failure = self.failure or why
        self.output.cannot_see(why)

    async def _pipeline(self, stages: list[Stage], ends: Ends) -> int:
        statuses = await piped([partial(self._stage, stage, stage is stages[-1]) for stage in stages], ends, GRACE)
        return statuses[-1]

    async def _stage(self, stage: Stage, is_last: bool, ends: Ends) -> int:
        self.output.cannot_see(stage.blind)
        streams = {"stdout": ends.stdout, "stderr": self._stderr, "null": self._null}
        if stage.stderr == "null":
            complaints = _Complaints(None, evident=False)
        else:
            complaints = _Complaints(streams[stage.stderr], evident=is_last)
        ends = replace(ends, stdout=streams[stage.stdout])
        if not stage.stdin:
            return await self._parts(stage, complaints, ends)
        try:
            file = await disk.in_thread(partial(open_checked, stage.stdin), _seconds_left(ends))
        except OSError as error:
            self._fail(f"{stage.stdin.name}: {error.strerror}")
            return 1
        try:
            return await self._parts(stage, complaints, replace(ends, stdin=file.fileno()))
        finally:
            with contextlib.suppress(disk.Hung):  # even closing a file can wait for its mount
                await disk.in_thread(file.close, 1)

    async def _parts(self, stage: Stage, complaints: _Complaints, ends: Ends) -> int:
        statuses = []
        pending = list(reversed(stage.parts))
        while pending and not self._late:
            part = pending.pop()
            if isinstance(part, Inquiry):
                answer = bytearray()
                with pipe_into(answer.extend) as fd:
                    status = await self._chain(part.chain, complaints, replace(ends, stdout=fd))
                if status >= TROUBLE and status != UNHEARD:
                    return status
                pending += reversed(part.then(bytes(answer)))
                continue
            status = await self._chain(part, complaints, ends)
            if status > 128:  # a signal ended it, and would end the rest
                return status
            statuses.append(status)
        worst = max(statuses, default=0)
        if stage.searches and worst < TROUBLE:
            return min(statuses, default=1)
        return worst

    async def _chain(self, chain: Chain, complaints: _Complaints, ends: Ends) -> int:
        """The status of its last program, unless another of its steps failed."""
        statuses = await piped([partial(self._step, step, complaints) for step in chain], ends, GRACE / 2)
        programs = [index for index, step in enumerate(chain) if isinstance(step, RunProgram)]
        deciding = statuses.pop(programs[-1] if programs else -1)
        failed = [status for status in statuses if status not in (0, UNHEARD)]
        if failed:
            return max(*failed, TROUBLE)
        return deciding

    async def _step(self, step: RunProgram | RunFunction | RunFilter, complaints: _Complaints, ends: Ends) -> int:
        try:
            if isinstance(step, RunFilter):
                return await self._filter(step, ends)
            if isinstance(step, RunFunction):
                return await within(_seconds_left(ends), self._function(step, ends))
            return await self._program(step, complaints, ends)
        except (TimeoutError, disk.Overdue):
            self._late = True
            return KILLED

    async def _filter(self, step: RunFilter, ends: Ends) -> int:
        # The thread may outlive this call, so it has copies of the two ends, and closes them itself.
        source = open(os.dup(ends.stdin), "rb")  # noqa: SIM115
        sink = open(os.dup(ends.stdout), "wb")  # noqa: SIM115

        def work() -> None:
            with source, sink:
                for data in step.function(source, self.output):
                    sink.write(data)

        try:
            await disk.in_thread(work, _seconds_left(ends))
        except BrokenPipeError:
            return UNHEARD
        except OSError as error:
            self._fail(f"reading failed: {error}")
            return TROUBLE
        return 0

    async def _function(self, step: RunFunction, ends: Ends) -> int:
        module, _, _ = step.function.partition(":")
        try:
            self.output.data = await self._launcher.invoke(
                step.function,
                step.arguments,
                sandbox=step.sandbox,
                timeout=self._timeout,
                preload=[module],  # a confined child cannot open the archive that an enrolled host runs from
                streams=(ends.stdin, self._null, self._null),
            )
        except ChildError as error:
            raise Refused(str(error)) from None
        return 0

    async def _program(self, step: RunProgram, complaints: _Complaints, ends: Ends) -> int:
        name = step.argv[0]
        discarded = bytearray()

        def keep_the_start(data: bytes) -> None:
            discarded.extend(data[: COMPLAINT_BYTES - len(discarded)])

        with contextlib.ExitStack() as stack:
            if step.merges_stderr:
                stderr = ends.stdout
            elif complaints.fd is None:
                stderr = stack.enter_context(pipe_into(keep_the_start))
            else:
                stderr = complaints.fd
            try:
                status = await within(_seconds_left(ends), self._execute(step, (ends.stdin, ends.stdout, stderr)))
            except ChildCrowdedOut as error:
                self._fail(f"{name} was stopped, {error}. Give it less, or try again.")
                return KILLED
            except ChildError as error:
                raise Refused(f"{name} could not run: {error}") from None
        if status == -signal.SIGPIPE:
            return UNHEARD
        if status < 0:
            self._fail(f"{name} was ended by a signal: {signal.strsignal(-status)}.")
            return 128 - status
        if status > 0:
            self._judge(step, status, _as_one_line(bytes(discarded)), complaints.evident)
        return status

    def _judge(self, step: RunProgram, status: int, complaint: str, evident: bool) -> None:
        """Says that a program failed wherever a shell would have hidden it."""
        if status in step.verdicts and not complaint:
            return
        failure = f"{step.argv[0]} failed with exit code {status}"
        if complaint:
            failure += f": {complaint}"
        self.failure = self.failure or failure
        if step.if_it_fails:
            self.output.notes.append(step.if_it_fails)
        if not evident:
            self.output.notes.append(failure)
            self.output.cannot_see(failure)

    async def _execute(self, step: RunProgram, streams: tuple[int, int, int]) -> int:
        environment = {**ENVIRONMENT, "PATH": installed.search_path(), **step.environment}
        if "TZ" in os.environ:
            environment["TZ"] = os.environ["TZ"]
        return await self._launcher.execute(
            step.path,
            step.argv,
            streams=streams,
            folder=step.folder,
            environment=environment,
            sandbox=step.sandbox,
            timeout=self._timeout,
        )


def _as_one_line(complaint: bytes) -> str:
    if len(complaint) == COMPLAINT_BYTES:
        complaint = up_to_a_break(complaint) + b" [cut]"
    return " ".join(complaint.decode(errors="surrogateescape").split())


def _seconds_left(ends: Ends) -> float:
    return ends.deadline - asyncio.get_running_loop().time()
