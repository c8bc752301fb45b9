"""git, for reading. History holds files that the disk no longer does, so its output is screened as well."""

import os
import re
from dataclasses import replace
from functools import partial

from bot.outpost.disk import is_below
from bot.outpost.files import Files
from bot.outpost.invocation import Invocation
from bot.outpost.programs.git_screen import screen
from bot.outpost.protocol import Refused
from bot.outpost.steps import Stage, text_filter

SETTINGS = "core.fsmonitor=false core.quotePath=false log.showSignature=false diff.relative=false diff.context=3"
_REVISION = r"\^?\w(?:[\w/@~^+-]|\.(?!\.)|\{[\w .-]+\})*"
_RANGE = re.compile(rf"({_REVISION})?(\.\.\.?({_REVISION})?)?")
_NOT_A_PATH = re.compile(r"(?i)-g[0-9a-f]{4,}$|\^|[^/]\.\.|\.\.[^/]")  # git takes HEAD:x-g1234 for the object 1234


def enter(argv: list[str], folder: str, files: Files) -> tuple[list[str], str]:
    """Takes off the options that may come before the subcommand. Gives the rest, and the folder that git works in."""
    rest = [word for word in argv[1:] if word != "--no-pager"]
    target = "."
    if len(rest) > 1 and rest[0] == "-C":
        target = rest[1]
        rest = rest[2:]
    return [argv[0], *rest], os.path.realpath(files.reach(target, folder))


def plan(call: Invocation) -> Stage:
    files = call.around.files
    top = _repository(call.folder, files)
    # Naming the repository lets git read one that another user owns. Landlock lets its settings start nothing.
    argv = ["git", "-C", call.folder, f"--git-dir={top}/.git", f"--work-tree={top}", "--no-pager"]
    argv.append("--no-optional-locks")
    for setting in SETTINGS.split():
        argv += ["-c", setting]
    argv += [*call.start[1:], *call.options.spelt(), *_operands(call, top)]
    program = replace(call.program, reads=[*call.program.reads, top])
    return Stage([[replace(call, program=program).step(argv), text_filter(partial(screen, top, files))]])


def _repository(folder: str, files: Files) -> str:
    top = folder
    while not os.path.exists(f"{top}/.git"):
        if top == "/":
            raise Refused(f"{folder} is not in a git repository. Name one with git -C FOLDER.")
        top = os.path.dirname(top)
    if os.path.isfile(f"{top}/.git") or os.path.exists(f"{top}/.git/objects/info/alternates"):
        raise Refused(f"{top} keeps its history in another repository, which git may not reach from here. Use that.")
    return files.check(top, "/").real


def _operands(call: Invocation, top: str) -> list[str]:
    revisions = []
    paths = []
    for index, text in enumerate(call.texts):
        if not _is_path(call, index):
            revisions.append(_revision(call, text, top))
            continue
        source = call.around.files.check(text, call.folder, past=call.name == "git blame")
        if not is_below(source.real, top):  # git diff would compare any two files
            raise Refused(f"{text} is outside the repository {top}.")
        paths.append(text)
    return [*revisions, "--", *paths]


def _is_path(call: Invocation, index: int) -> bool:
    from_the_end = len(call.texts) - index
    if call.name == "git status" or (call.name == "git blame" and from_the_end == 1):
        return True
    if "--" in call.words and from_the_end < len(call.words) - call.words.index("--"):
        return True
    return os.path.lexists(f"{call.folder}/{call.texts[index]}")


def _revision(call: Invocation, text: str, top: str) -> str:
    """Each must name a commit: a blob or a tree has no path by which to tell a secret."""
    revision, colon, path = text.partition(":")
    if not revision or not _RANGE.fullmatch(revision) or (colon and call.name != "git show"):
        raise Refused(f"{text} is not a revision such as HEAD~2 or v1..v2. Put -- before a path.")
    if _NOT_A_PATH.search(path):
        raise Refused(f"git could take {path} for a revision. Use git log -p -1 {revision} -- PATH.")
    if colon:
        folder = call.folder if path.startswith(("./", "../")) else top
        call.around.files.check(os.path.normpath(path), folder, past=True)
    return re.sub(_REVISION, r"\g<0>^{commit}", revision) + colon + path
