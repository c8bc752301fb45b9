"""Keeps secret files and private keys out of git's output."""

import re
from collections.abc import Iterable, Iterator

from bot.outpost.files import Files
from bot.outpost.output import CommandOutput
from bot.outpost.secret_files import looks_like_part_of_a_key
from bot.outpost.sources import Unreadable

KEY_LINES = 60  # that are hidden after a key's first line, if its last never comes

_PATCH_HEADER = re.compile(r'diff --(?:git "?a/|cc |combined )(.*)')
_KEY_MARK = re.compile(r"---- ?(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-")


def screen(top: str, files: Files, lines: Iterable[str], _: CommandOutput) -> Iterator[str]:
    return _without_keys(_without_secret_files(lines, top, files))


def _without_secret_files(lines: Iterable[str], top: str, files: Files) -> Iterator[str]:
    in_secret_file = False
    in_its_hunk = False
    for line in lines:
        if in_secret_file and line.startswith("@@"):
            in_its_hunk = True
        elif line[0] not in " +-\\\n":
            in_its_hunk = False
        if in_its_hunk:
            continue
        yield line
        if header := _PATCH_HEADER.match(line):
            in_secret_file = _names_a_secret(header[1], top, files)
            if in_secret_file:
                yield "[content left out: this file is never readable]\n"


def _names_a_secret(names: str, top: str, files: Files) -> bool:
    try:
        for path in re.split(' "?b/', names):
            files.check(path.strip('"'), top, past=True)
    except Unreadable:
        return True
    return False


def _without_keys(lines: Iterable[str]) -> Iterator[str]:
    still_to_hide = 0
    hidden = 0
    for line in lines:
        still_to_hide = 0 if line.startswith("diff --") else max(0, still_to_hide - 1)
        marks = _KEY_MARK.findall(line)
        if marks:
            still_to_hide = 0 if marks[-1] == "END" else KEY_LINES
        if marks or still_to_hide or looks_like_part_of_a_key(line):  # blame -L can leave the marks out
            hidden += 1
            continue
        if hidden:
            yield _left_out(hidden)
            hidden = 0
        yield line
    if hidden:
        yield _left_out(hidden)


def _left_out(count: int) -> str:
    return f"[what may be a private key is left out: {count} line(s)]\n"
