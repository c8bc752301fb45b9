"""ps with the column wchan, which the kernel hides from a confined program.

ps prints each thread's id in that column instead, and the outpost puts in what the thread waits on.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from bot.outpost.invocation import Invocation
from bot.outpost.options import CommandOption, Options
from bot.outpost.output import CommandOutput
from bot.outpost.programs import ordinary
from bot.outpost.protocol import Refused
from bot.outpost.steps import Stage, text_filter

WIDTH = 24
WITH_SPACES = {"args", "cmd", "command", "comm", "ucmd", "ucomm", "fname", "lstart", "start", "bsdstart"}
_WCHAN = re.compile(r"\bwchan(:\d+)?")


def plan(call: Invocation) -> Stage:
    if not any(map(_WCHAN.search, [*call.options.values("-o", "-O", "--format"), *call.texts])):
        if call.options.has("-l"):
            call.around.files.notes.append("WCHAN is blank in ps -l; ps -eo pid,stat,wchan,comm shows it.")
        return ordinary.plan(call)
    position = _position(call)
    options = Options([CommandOption(name, value and _WCHAN.sub("lwp", value)) for name, value in call.options.given])
    with_ids = replace(call, options=options, operands=[_WCHAN.sub("lwp", text) for text in call.texts])
    return Stage([[with_ids.step(), text_filter(partial(_filled_in, position))]])


def _position(call: Invocation) -> int:
    """Which word of a row is wchan's. It is counted from the end if a column before it may hold spaces."""
    lists = [*call.options.values("-o", "--format"), *filter(_WCHAN.search, call.texts)]
    columns = [re.split("[:=]", column)[0] for column in re.split("[, ]", ",".join(lists))]
    if columns.count("wchan") == 1:
        index = columns.index("wchan")
        if WITH_SPACES.isdisjoint(columns[:index]):
            return index
        if WITH_SPACES.isdisjoint(columns[index:]):
            return index - len(columns)
    raise Refused("name wchan once, with -o, and before any command or date: ps -eo pid,stat,wchan,args.")


def _filled_in(position: int, rows: Iterable[str], output: CommandOutput) -> Iterator[str]:
    for row in rows:
        words = list(re.finditer(r"\S+", row))
        if not -len(words) <= position < len(words):
            yield row
            continue
        word = words[position]
        value = _waits_on(word[0], output) if word[0].isdigit() else "WCHAN"
        yield (row[: word.start()].rstrip() + " " + value.ljust(WIDTH) + row[word.end() :]).rstrip() + "\n"


def _waits_on(thread: str, output: CommandOutput) -> str:
    try:
        with open(f"/proc/{thread}/wchan") as file:
            function = file.read().strip()
        if function != "0":
            return function
        os.readlink(f"/proc/{thread}/cwd")  # needs the same right as wchan, but fails aloud
    except PermissionError:
        output.notes.append("WCHAN is ? for processes that are hidden from this user.")
        return "?"
    except OSError:  # it has ended
        pass
    return "-"
