"""ls -l and readlink on a process's links under /proc, which a confined program may not read."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import partial

from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.programs import ordinary
from bot.outpost.steps import Stage, text_filter

_LINKS = re.compile(r"/proc/(\d+|self|thread-self)/(cwd|exe|root|fd/?|fd/\d+)")


def plan(call: Invocation) -> Stage:
    shows_targets = call.name == "readlink" or call.options.has("-l")
    if not shows_targets or not call.texts or not all(map(_LINKS.fullmatch, call.texts)):
        return ordinary.plan(call)
    return Stage([[text_filter(partial(_targets, call.texts, call.name == "ls"))]])


def _targets(paths: list[str], with_names: bool, _: Iterable[str], output: CommandOutput) -> Iterator[str]:
    for path in paths:
        try:
            for link in _links_at(path):
                target = _target(link)
                if target and with_names:
                    yield f"{link} -> {target}\n"
                elif target:
                    yield f"{target}\n"
        except OSError as error:
            output.cannot_see(f"{path}: {error.strerror}")


def _links_at(path: str) -> list[str]:
    if not path.endswith(("fd", "fd/")):
        os.lstat(path)  # raises if there is no such process
        return [path]
    return [os.path.join(path, fd) for fd in sorted(os.listdir(path), key=int)]


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except FileNotFoundError:  # it was closed meanwhile
        return ""
