"""Joins running things with pipes."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

PIPE_BYTES = 1 << 18  # a filter in Python is slow with the usual quarter of this


@dataclass(frozen=True)
class Ends:
    stdin: int
    stdout: int
    deadline: float


async def piped(parts: Sequence[Callable[[Ends], Awaitable[int]]], ends: Ends, grace: float) -> list[int]:
    """Runs the parts side by side, each feeding the next. A part's pipe ends close when it is done, as in a shell.

    At the deadline the first part dies, and the rest get `grace` seconds more to pass on what they hold.
    """
    if len(parts) == 1:
        return [await parts[0](ends)]
    pipes = [_wide_pipe() for _ in parts[1:]]
    inputs = [ends.stdin, *(reader for reader, _ in pipes)]
    outputs = [*(writer for _, writer in pipes), ends.stdout]
    tasks: list[asyncio.Task[int]] = []
    for part, stdin, stdout in zip(parts, inputs, outputs, strict=True):
        deadline = ends.deadline + grace if tasks else ends.deadline
        task = asyncio.ensure_future(part(Ends(stdin, stdout, deadline)))
        own_ends = {stdin, stdout} - {ends.stdin, ends.stdout}
        task.add_done_callback(partial(_close, own_ends))
        tasks.append(task)
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _wide_pipe() -> tuple[int, int]:
    reader, writer = os.pipe()
    with contextlib.suppress(OSError, AttributeError):  # only Linux has it, and an account has a quota
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    return reader, writer


def _close(fds: set[int], _: object) -> None:
    for fd in fds:
        os.close(fd)


@contextlib.contextmanager
def pipe_into(take: Callable[[bytes], None]) -> Iterator[int]:
    """The writing end of a pipe whose content is handed to `take` as it comes."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)

    def read() -> None:
        with contextlib.suppress(BlockingIOError):
            take(os.read(reader, 1 << 20))

    loop = asyncio.get_running_loop()
    loop.add_reader(reader, read)
    try:
        yield writer
    finally:
        loop.remove_reader(reader)
        read()  # one read empties a pipe
        os.close(reader)
        os.close(writer)
