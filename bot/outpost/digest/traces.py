"""Keeps a stack trace with its line, and of the trace only what tells: its causes, and where the last was raised."""

import re
from itertools import compress

from bot.outpost.digest.stamps import stamp_in
from bot.outpost.secret_files import looks_like_part_of_a_key

MAX_CAUSES = 4  # that are kept
MAX_UNINDENTED = 40  # lines of a trace

# The journal, syslog and a container's engine put a time before each line of a trace too.
_RELAYED = re.compile(rb"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}(?:Z|[+-][\d:]{5}) |[\w :.+-]{15,100}? [\w./@()-]+\[\d+\]: ")
# sudo indents its own lines too, which begin with an account and a colon.
_OF_A_TRACE = re.compile(rb"\t|#011|  +(?:at |File \"|\.\.\. )|    (?! *\S+ : )|Traceback \(most|Caused by: ")
_SAYS_NOTHING = re.compile(rb"Traceback \(most|During handling of|The above exception|\s*(\.\.\. \d+ |[~^\s]*$)")


def continues(line: bytes) -> bool:
    """Whether it belongs to the line before it."""
    start = relay_end(line)
    if start and _OF_A_TRACE.match(line, start):
        return True
    return not stamp_in(line)


def runs(shapes: list[bytes], continuing: set[bytes]) -> list[range]:
    """The places of the lines that continue another, run by run."""
    found: list[range] = []
    for place in compress(range(len(shapes)), map(continuing.__contains__, shapes)):
        if found and found[-1].stop == place:
            found[-1] = range(found[-1].start, place + 1)
        else:
            found.append(range(place, place + 1))
    return found


def may_be_one(run: list[bytes]) -> bool:
    """Or else it is a program's own output, which has no times."""
    return sum(line[:1].strip() != b"" for line in map(_message, run)) <= MAX_UNINDENTED


def relay_end(line: bytes) -> int:
    """Where the program's own line begins."""
    relayed = _RELAYED.match(line)
    return relayed.end() if relayed else 0


def lacks_its_cause(trace: list[bytes]) -> bool:
    """Python names the error last. Where each line is given a time, that line looks like one of its own."""
    return is_relayed_frame(trace[-1]) and any(b"Traceback (most" in line for line in trace)


def is_relayed_frame(line: bytes) -> bool:
    start = relay_end(line)
    return start > 0 and line.startswith(b"  ", start)


def condensed(trace: list[bytes]) -> list[bytes]:
    """The lines that follow a line of the log, as a few."""
    if any(b"PRIVATE KEY" in line for line in trace):
        return [b"[a private key]"]
    lines = [line for line in map(_message, trace) if not _SAYS_NOTHING.match(line) and not is_of_a_key(line)]
    causes = [place for place, line in enumerate(lines) if not line[:1].isspace()]
    if len(causes) > MAX_CAUSES:
        causes = causes[: MAX_CAUSES // 2] + causes[-MAX_CAUSES // 2 :]
    kept = sorted({*causes, *_frame(lines, causes)})
    return [lines[place] for place in kept]


def is_of_a_key(line: bytes) -> bool:
    return looks_like_part_of_a_key(line[-80:].decode("latin-1"))


def _frame(lines: list[bytes], causes: list[int]) -> list[int]:
    """Python lists the innermost frame last, and the others list it first."""
    pythons = [place for place, line in enumerate(lines) if line.lstrip().startswith(b'File "')]
    if pythons:
        return pythons[-1:]
    indented = [place for place, line in enumerate(lines) if line[:1].isspace()]
    below = [place for place in indented if not causes or place > causes[-1]]
    return (below or indented)[:1]


def _message(line: bytes) -> bytes:
    if start := relay_end(line):
        return line[start:].replace(b"#011", b"\t")
    return line
