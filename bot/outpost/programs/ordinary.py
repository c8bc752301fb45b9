"""A program that runs as it was written."""

import re

from bot.outpost.invocation import Invocation
from bot.outpost.policy import Program
from bot.outpost.programs import chinese, text
from bot.outpost.protocol import Refused
from bot.outpost.sources import CheckedPath
from bot.outpost.steps import Chain, Stage


def plan(call: Invocation) -> Stage:
    return Stage([steps(call)], call.sources)


def steps(call: Invocation) -> Chain:
    if _needs_converting(call):
        return [*text.converting(call, call.sources[0]), *steps(call.reading([]))]
    require_text(call)
    if any(source.guarded for source in call.sources):
        chain = _on_guarded_files(call)
    elif call.program.searches:
        chain = _search(call)
    elif call.program.on_a_pipe and not call.operands and not call.stdin:
        chain = [call.step(call.argv(call.program.on_a_pipe))]
    else:
        chain = [call.step()]
    if call.program.then:
        chain.append(call.helper(call.program.then))
    return chain


def _needs_converting(call: Invocation) -> bool:
    """One file in UTF-16 can be given as the input instead. Several could not be told apart there."""
    if len(call.sources) != 1 or call.program.file_option:
        return False
    (source,) = call.sources
    return source.form == "utf16" and not _reads_rightly(call, source)


def require_text(call: Invocation) -> None:
    """Counting or searching the bytes of a packed file would give a wrong answer."""
    for source in (*call.sources, call.stdin):
        if source and source.form and not _reads_rightly(call, source):
            raise text.not_text(source)


def _reads_rightly(call: Invocation, source: CheckedPath) -> bool:
    if _takes(call.program, source) or call.options.has(*call.program.takes_any_with):
        return True
    return call.name == "cat" and call.reader is not None and _takes(call.reader, source)


def _takes(program: Program, source: CheckedPath) -> bool:
    return "any" in program.takes or source.form in program.takes


def _on_guarded_files(call: Invocation) -> Chain:
    if not all(source.guarded for source in call.sources):
        raise Refused("wchan and io under /proc are read apart from other files. Use two commands.")
    return [text.from_proc(call.sources), call.reading([]).step()]


def _search(call: Invocation) -> Chain:
    chain = chinese.guard(call)
    if call.sources:
        coloured = any(source.coloured for source in call.sources) and not _tells_files_apart(call)
    else:
        coloured = call.coloured_input
    if coloured and text.hides_colours(call):
        return [*chain, text.uncolouring(call, call.sources), text.searching(call.reading([]))]
    return [*chain, text.searching(call)]


def _tells_files_apart(call: Invocation) -> bool:
    """Then its files cannot be joined into one input."""
    return len(call.sources) > 1 and bool(call.options.has("-s") or re.search("FILENAME|FNR", call.expressions))


def plan_unpacking(call: Invocation) -> Stage:
    """zcat and xzcat. Each file is unpacked by what it is, and a plain one is passed on."""
    if not call.sources:
        return plan(call)
    chains = []
    for source in call.sources:
        chains.append(text.converting(call, source) or [call.helper(["cat"], [source])])
    return Stage(chains, call.sources)
