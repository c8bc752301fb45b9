"""Tasks: requests that run the bot's own code on a host, under a command's rules and confinement.

To add one, write two functions and list the first in TASKS:

- `prepare(arguments, planner) -> HostJob` runs in the outpost. It treats the arguments as untrusted, takes each path
  through `planner.around.listing.expand` and `planner.around.files.check`, and raises Refused for what is wrong.
- The job's function runs in a confined child, which can open only the job's `sources` and `reads`. It gets the job's
  arguments as keywords, and returns a dictionary of JSON, which becomes `Response.data`.

The bot then sends `Request("task", NAME, arguments={...})`. It imports neither function.
"""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bot.outpost.invocation import sandbox_for
from bot.outpost.parser import parse
from bot.outpost.plan import Planner
from bot.outpost.protocol import Refused
from bot.outpost.sources import CheckedPath, unopened
from bot.outpost.steps import RunFunction, Stage

# "package.module:prepare" by the task's name; a module is imported at its first use
TASKS: dict[str, str] = {
    "digest": "bot.outpost.digest.task:prepare",
}


@dataclass(frozen=True)
class HostJob:
    function: str  # "package.module:function"
    arguments: Mapping[str, Any]
    sources: Sequence[CheckedPath] = ()  # files that passed the check; the function opens their `real` paths
    reads: Sequence[str] = ()  # fixed paths that are read unchecked, such as /proc. Never from the arguments
    command: str = ""  # one pipeline, checked as if it were typed, whose output is the function's standard input


def plan(name: str, arguments: dict[str, Any], planner: Planner) -> list[Stage]:
    if name not in TASKS:
        raise Refused(f"this host does not know the task {name[:40]!r}. Run `pocketops hosts update`.")
    module, _, function = TASKS[name].partition(":")
    prepare = getattr(importlib.import_module(module), function)
    job: HostJob = prepare(arguments, planner)
    stages = []
    if job.command:
        (pipeline,) = parse(job.command)
        stages = planner.stages([planner.check(command, "") for command in pipeline.commands])
    step = RunFunction(job.function, job.arguments, sandbox_for(job.sources, job.reads))
    return [*stages, Stage([[step]], blind=unopened(list(job.sources)))]
