"""A task, as the tests add one."""

import os

from bot.outpost.tasks import HostJob


def prepare(arguments, planner):
    source = planner.around.files.check(arguments["path"], "")
    counted = {"path": arguments.get("opens", source.real)}
    return HostJob("tests.outpost.counting:count", counted, [source], command=arguments.get("command", ""))


def count(path):
    with open(path) as file, open(0, closefd=False) as piped:
        return {"file": len(file.readlines()), "piped": len(piped.readlines()), "nice": os.nice(0)}
