"""git, for reading. History holds files that the disk no longer does, so its output is screened as well."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from bot.outpost.files import Files, Unreadable
from bot.outpost.protocol import Refused

SETTINGS = "core.fsmonitor=false core.quotePath=false log.showSignature=false diff.relative=false diff.context=3"
_REVISION = r"\^?\w(?:[\w/@~^+-]|\.(?!\.)|\{[\w .-]+\})*"
_NOT_A_PATH = re.compile(r"(?i)-g[0-9a-f]{4,}$|\^|[^/]\.\.|\.\.[^/]")  # git takes HEAD:x-g1234 for the object 1234
_KEY_MARK = re.compile(r"---- ?(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-")
_KEY_LINE = re.compile(r"[\s+-](?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{64,72}\s*$")  # blame -L can leave the marks out
KEY_LINES = 60  # that are hidden after a key's first line, if its last never comes


def enter(argv: list[str], folder: str) -> tuple[list[str], str]:
    """Takes off the options that may come before the subcommand."""
    rest = [word for word in argv[1:] if word != "--no-pager"]
    if rest[:1] == ["-C"] and len(rest) > 1:
        rest, folder = rest[2:], os.path.join(folder, rest[1])
    return [argv[0], *rest], os.path.realpath(folder)


def repository(folder: str, files: Files) -> str:
    top = folder
    while not os.path.exists(f"{top}/.git"):
        if top == "/":
            raise Refused(f"{folder} is not in a git repository. Name one with git -C FOLDER.")
        top = os.path.dirname(top)
    if os.path.isfile(f"{top}/.git") or os.path.exists(f"{top}/.git/objects/info/alternates"):
        raise Refused(f"{top} keeps its history in another repository, which git may not reach from here. Use that.")
    return files.check(top, "/").real


def start(folder: str, top: str) -> list[str]:
    """Naming the repository lets git read one that another user owns. Landlock lets its settings start nothing."""
    argv = ["git", "-C", folder, f"--git-dir={top}/.git", f"--work-tree={top}", "--no-pager", "--no-optional-locks"]
    return argv + [word for setting in SETTINGS.split() for word in ("-c", setting)]


def operands(verb: str, texts: list[str], after_dashes: int, folder: str, top: str, files: Files) -> list[str]:
    """Each revision must name a commit: a blob or a tree has no path by which to tell a secret."""
    revisions, paths = [], []
    for index, text in enumerate(texts):
        revision, colon, path = text.partition(":")
        is_last = verb == "blame" and index == len(texts) - 1
        if is_last or verb == "status" or index >= len(texts) - after_dashes or os.path.lexists(f"{folder}/{text}"):
            if not f"{files.check(text, folder, verb == 'blame').real}/".startswith(os.path.join(top, "")):
                raise Refused(f"{text} is outside the repository {top}.")  # git diff would compare any two files
            paths.append(text)
        elif (
            re.fullmatch(rf"({_REVISION})?(\.\.\.?({_REVISION})?)?", revision)
            and revision
            and (verb == "show" or not colon)
        ):
            if _NOT_A_PATH.search(path):
                raise Refused(f"git could take {path} for a revision. Use git log -p -1 {revision} -- PATH.")
            if colon:
                files.check(os.path.normpath(path), folder if path.startswith(("./", "../")) else top, past=True)
            revisions.append(re.sub(_REVISION, r"\g<0>^{commit}", revision) + colon + path)
        else:
            raise Refused(f"{text} is not a revision such as HEAD~2 or v1..v2. Put -- before a path.")
    return [*revisions, "--", *paths]


def screen(top: str, files: Files, lines: Iterable[str], _: list[str]) -> Iterator[str]:
    for is_key, run in groupby(_keys_marked(_without_secret_files(lines, top, files)), lambda line: line is None):
        if is_key:
            yield f"[what may be a private key is left out: {sum(1 for _ in run)} line(s)]\n"
        else:
            yield from filter(None, run)


def _without_secret_files(lines: Iterable[str], top: str, files: Files) -> Iterator[str]:
    secret = hiding = False
    for line in lines:
        hiding = (hiding and line[0] in " +-\\\n") or (secret and line.startswith("@@"))
        if header := re.match(r'diff --(?:git "?a/|cc |combined )(.*)', line):
            try:
                secret = not all(files.check(path.strip('"'), top, past=True) for path in re.split(' "?b/', header[1]))
            except Unreadable:
                secret = True
            yield f"{line}[content left out: this file is never readable]\n" if secret else line
        elif not hiding:
            yield line


def _keys_marked(lines: Iterable[str]) -> Iterator[str | None]:
    """With None for each line that may be part of a private key."""
    ahead = 0
    for line in lines:
        ahead = 0 if line.startswith("diff --") else max(0, ahead - 1)
        if marks := _KEY_MARK.findall(line):
            ahead = 0 if marks[-1] == "END" else KEY_LINES
        yield None if marks or ahead or _KEY_LINE.search(f" {line[-80:]}") else line
