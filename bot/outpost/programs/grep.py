"""grep. The outpost walks folders and unpacks files for it, so it is given only text that passed the check."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import BinaryIO

from bot.outpost.invocation import IN_BYTES, Invocation
from bot.outpost.listing import Walked, WalkRules
from bot.outpost.output import CommandOutput
from bot.outpost.programs import chinese, cleaning, ordinary, text
from bot.outpost.sources import STANDARD_INPUT, CheckedPath
from bot.outpost.steps import Chain, RunFilter, RunProgram, Stage

FOLLOWING_LINKS = ("-R", "--dereference-recursive")
RECURSIVE = ("-r", "--recursive", *FOLLOWING_LINKS)
CHOOSING_FILES = (*RECURSIVE, "--include", "--exclude", "--exclude-dir")
PRINTING_NAMES = ("-H", "--with-filename", "-l", "--files-with-matches", "-L", "--files-without-match")
NOT_IN_TWO_ENCODINGS = ("-P", "--perl-regexp", "-w", "--word-regexp")
INPUT_NAME = b"(standard input)"

_RUN_OF_LETTERS = re.compile(r"(?<!\\)\\w(?=\\?[+*])")
_LETTERS_IN_BRACKETS = re.compile(r"\[[^]]*\\w")
_LETTER_IN_BYTES = b"[0-9A-Za-z_\x80-\xff]".decode("ascii", "surrogateescape")


@dataclass(frozen=True)
class FileSearch:
    call: Invocation  # with the files that it comes to, and without the options that chose them
    blind: str = ""


def plan(call: Invocation) -> Stage:
    if not call.sources and not call.options.has(*RECURSIVE):
        ordinary.require_text(call)
        return Stage([on_input(replace(call, options=call.options.without(*CHOOSING_FILES)))])
    search = resolve(call)
    call = search.call
    chains = []
    for is_ready, sources in groupby(call.sources, partial(_is_ready, call)):
        if is_ready:
            chains.append(_on_files(call.reading(list(sources))))
        else:
            chains += [[*text.as_input(call, source), *on_input(call, source.name)] for source in sources]
    return Stage(chains, call.sources, search.blind, searches=True)


def resolve(call: Invocation) -> FileSearch:
    rules = WalkRules(
        follow_links=call.options.has(*FOLLOWING_LINKS),
        include=call.options.values("--include"),
        exclude=call.options.values("--exclude"),
        exclude_folders=[name.rstrip("/") for name in call.options.values("--exclude-dir")],
    )
    tops = call.sources or [call.around.files.check("", call.folder)]
    walked = Walked()
    several = len(tops) > 1
    for top in tops:
        if top.is_folder and call.options.has(*RECURSIVE):
            call.around.listing.walk(top, call.folder, rules, walked)
            several = True
        elif top.closed or top == STANDARD_INPUT or rules.takes_file(os.path.basename(top.name)):
            walked.sources.append(top)
    notes = call.around.files.notes
    if walked.unreadable:
        notes.append(f"grep left out {len(walked.unreadable)} file(s) or folder(s) that may not be read.")
    if walked.links:
        notes.append("grep -r left out symbolic links; grep -R follows them.")

    # A file that cannot be unpacked refuses the search if it was named, and is left out if it was only met.
    sealed = [each for each in walked.sources if each.form and each.form not in text.CONVERTERS and each not in tops]
    blind = ""
    if sealed:
        blind = f"{len(sealed)} file(s), such as {sealed[0].name}, were not searched: only gzip and xz are unpacked"
    options = call.options.without(*CHOOSING_FILES)
    if several and not options.has("-h", "--no-filename"):
        options = options.plus("-H")
    left_out = set(sealed)
    sources = [source for source in walked.sources if source not in left_out]
    return FileSearch(replace(call, options=options).reading(sources), blind)


def on_input(call: Invocation, name: str = "") -> Chain:
    """Searches what is piped to it, and calls that `name` where grep would print a file's."""
    call = call.reading([])
    in_bytes = _in_bytes(call)
    if in_bytes:
        chain = cleaning.around(call, in_bytes)
    else:
        chain = [*chinese.guard(call), *cleaning.around(call, cleaning.searching(call))]
    if name and call.options.has(*PRINTING_NAMES):
        chain.append(RunFilter(partial(_named, name)))  # BusyBox's grep has no --label
    return chain


def _on_files(call: Invocation) -> Chain:
    search = _in_bytes(call)
    if search:
        return [search]
    return [*chinese.guard(call), cleaning.searching(call)]


def _is_ready(call: Invocation, source: CheckedPath) -> bool:
    return not (source.form or source.guarded or cleaning.is_needed(call, source))


def _in_bytes(call: Invocation) -> RunProgram | None:
    reworded = _in_both_encodings(call) or _with_letters_in_bytes(call)
    if not reworded:
        return None
    return replace(reworded.step(), environment=IN_BYTES)


def _in_both_encodings(call: Invocation) -> Invocation | None:
    """None if it looks for no Chinese, or cannot look for it in GBK."""
    patterns = call.patterns
    if not any(map(chinese.WORD.search, patterns)) or call.options.has(*NOT_IN_TWO_ENCODINGS):
        return None
    both = list(patterns)
    for pattern in patterns:
        in_gbk = chinese.in_gbk(pattern)
        if in_gbk is None:
            return None
        both.append(in_gbk)
    return _looking_for(both, call)


def _with_letters_in_bytes(call: Invocation) -> Invocation | None:
    r"""So that the .* of ERROR.*user=\w+ passes over GBK or a stray byte, and \w+ still takes any script."""
    if call.name == "fgrep" or call.options.has("-F", "--fixed-strings"):
        return None
    if not _RUN_OF_LETTERS.search(call.expressions) or _LETTERS_IN_BRACKETS.search(call.expressions):
        return None
    rest = _RUN_OF_LETTERS.sub("x", call.expressions)
    if not (cleaning.ANY_RUN.search(rest) and rest.isascii() and chinese.same_in_bytes(rest)):
        return None
    return _looking_for([_RUN_OF_LETTERS.sub(_LETTER_IN_BYTES, pattern) for pattern in call.patterns], call)


def _looking_for(patterns: list[str], call: Invocation) -> Invocation:
    options = call.options.without("-e", "--regexp")
    for pattern in patterns:
        options = options.plus("-e", pattern)
    return replace(call, options=options, operands=call.sources)


def _named(name: str, lines: BinaryIO, _: CommandOutput) -> Iterator[bytes]:
    label = name.encode(errors="surrogateescape")
    for line in lines:
        if line.startswith(INPUT_NAME):
            yield label + line.removeprefix(INPUT_NAME)
        else:
            yield line
