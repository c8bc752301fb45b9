"""Runs a checked line: joins confined programs with pipes, and keeps the deadline."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bot.outpost.files import Source
from bot.outpost.output import Capture, Output
from bot.outpost.parser import MAX_STAGES, Pipeline
from bot.outpost.plan import Cd, Filter, Run, Stage, Step
from bot.outpost.policy import PATH
from bot.outpost.protocol import Refused, Response
from bot.sandbox.launcher import MAX_JOBS, ChildError, Launcher, within

ENVIRONMENT = {"PATH": PATH, "LANG": "C.UTF-8", "TERM": "dumb", "COLUMNS": "200", "HOME": "/nonexistent"}
GRACE = 0.3  # at the deadline the first program dies; the rest get this long to pass on what they hold

# Started only when needed, and enough for all who hold a slot, so that nobody waits for a thread.
THREADS = ThreadPoolExecutor(MAX_JOBS * MAX_STAGES, "outpost")

Part = Callable[[int, int, float], Awaitable[int]]  # given its input, its output and its deadline


class Runner:
    """Good for one line."""

    def __init__(self, launcher: Launcher, folder: str, timeout: float) -> None:
        self.launcher, self.folder, self.timeout = launcher, folder, timeout
        self.output = Output()
        self.late = False

    async def run(self, pipelines: list[Pipeline], plans: list[dict[str, Step]]) -> Response:
        status = 0
        deadline = asyncio.get_running_loop().time() + self.timeout
        with (
            _captured(self.output.stdout) as stdout,
            _captured(self.output.stderr) as self.stderr,
            open(os.devnull, "r+b", buffering=0) as self.null,
        ):
            for pipeline, plan in zip(pipelines, plans, strict=True):
                if self.late or not pipeline.runs(status == 0):
                    continue
                if isinstance(step := plan[self.folder], Cd):
                    self.folder, status = step.folder, int(bool(step.error))
                    self.output.blind = self.output.blind or step.error.strip()
                    if pipeline.commands[0].stderr != "null":  # a write to our own pipe could block the loop
                        self.output.stderr.add(os.fsencode(step.error))
                else:
                    parts = [partial(self._stage, stage) for stage in step]
                    status = (await _piped(parts, self.null.fileno(), stdout, deadline))[-1]
        if self.late:
            return self.output.late(f"stopped after {self.timeout:g} s. Ask for less at a time.")
        return self.output.done(status)

    def _stream(self, name: str, stdout: int) -> int:
        return {"stdout": stdout, "stderr": self.stderr, "null": self.null.fileno()}[name]

    async def _stage(self, stage: Stage, stdin: int, stdout: int, deadline: float) -> int:
        stdout, stderr = self._stream(stage.stdout, stdout), self._stream(stage.stderr, stdout)
        self.output.blind = self.output.blind or stage.blind
        with contextlib.ExitStack() as stack:
            if stage.stdin:
                try:
                    stack.callback(os.close, stdin := _open(stage.stdin))
                except OSError as error:
                    self.output.stderr.add(os.fsencode(f"{stage.stdin.name}: {error.strerror}\n"))
                    return 1
            statuses = []
            for chain in stage.chains:
                parts = [partial(self._step, step, stderr) for step in chain]
                *first, last = await _piped(parts, stdin, stdout, deadline)
                failed = first and first[0] not in (0, 128 + signal.SIGPIPE)
                statuses.append(max(first[0], 2) if failed else last)
                if self.late or statuses[-1] > 2:
                    break
        return max(statuses) if max(statuses) > 1 else min(statuses)  # as grep sums up several files

    async def _step(self, step: Run | Filter, stderr: int, stdin: int, stdout: int, deadline: float) -> int:
        seconds = deadline - asyncio.get_running_loop().time()
        try:
            if isinstance(step, Filter):
                work = partial(_filter, step, os.dup(stdin), os.dup(stdout), self.output.notes)
                await within(seconds, asyncio.shield(asyncio.wrap_future(THREADS.submit(work))))  # it closes its copies
                return 0
            status = await within(seconds, self._execute(step, (stdin, stdout, stderr)))
        except TimeoutError:
            self.late = True
            return 128 + signal.SIGKILL
        except ChildError as error:
            raise Refused(f"{step.argv[0] if isinstance(step, Run) else 'it'} could not run: {error}") from None
        if status > 0 and step.if_it_fails:
            self.output.notes.append(step.if_it_fails)
        if status < 0 and status != -signal.SIGPIPE:
            self.output.notes.append(f"{step.argv[0]} was ended by a signal: {signal.strsignal(-status)}.")
            self.output.blind = self.output.notes[-1]
        return status if status >= 0 else 128 - status

    async def _execute(self, step: Run, streams: Sequence[int]) -> int:
        environment = ENVIRONMENT | ({"TZ": os.environ["TZ"]} if "TZ" in os.environ else {})
        async with self.launcher.execute(
            step.program,
            step.argv,
            streams=streams,
            folder=self.folder,
            environment=environment | {"LANG": "C"} if step.bytewise else environment,
            sandbox=step.sandbox,
            timeout=self.timeout,
        ) as child:
            return await child.wait()


async def _piped(parts: Sequence[Part], stdin: int, stdout: int, deadline: float) -> list[int]:
    """Runs the parts side by side, each feeding the next. A part's pipe ends close when it is done, as in a shell."""
    if len(parts) == 1:
        return [await parts[0](stdin, stdout, deadline)]
    pipes = [os.pipe() for _ in parts[1:]]
    ends = [stdin, *(end for reader, writer in pipes for end in (writer, reader)), stdout]

    def close(source: int, sink: int, _: object) -> None:
        for end in {source, sink} - {stdin, stdout}:
            os.close(end)

    tasks = []
    for index, (part, source, sink) in enumerate(zip(parts, ends[::2], ends[1::2], strict=True)):
        tasks.append(asyncio.ensure_future(part(source, sink, deadline + GRACE if index else deadline)))
        tasks[-1].add_done_callback(partial(close, source, sink))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@contextlib.contextmanager
def _captured(capture: Capture) -> Iterator[int]:
    """The writing end of a pipe that is read into `capture` as it fills."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    def read() -> None:
        with contextlib.suppress(BlockingIOError):
            capture.add(os.read(reader, 1 << 20))

    loop = asyncio.get_running_loop()
    loop.add_reader(reader, read)
    try:
        yield writer
    finally:
        loop.remove_reader(reader)
        read()  # one read empties a pipe
        os.close(reader)
        os.close(writer)


def _open(source: Source) -> int:
    fd = os.open(source.real, os.O_RDONLY | os.O_NONBLOCK)
    found = os.fstat(fd)
    if source.kernel or (found.st_dev, found.st_ino) == source.identity:
        return fd
    os.close(fd)
    raise OSError(0, "not the regular file that was checked")


def _filter(step: Filter, stdin: int, stdout: int, notes: list[str]) -> None:
    with (
        contextlib.suppress(BrokenPipeError),
        open(stdin, encoding="utf-8", errors="surrogateescape", newline="\n") as source,
        open(stdout, "w", encoding="utf-8", errors="surrogateescape", newline="\n") as sink,
    ):
        sink.writelines(step.function(source, notes))
