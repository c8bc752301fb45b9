"""A program that runs as it was written."""

import re
from dataclasses import replace

from bot.outpost.invocation import IN_BYTES, Invocation
from bot.outpost.policy import Program
from bot.outpost.programs import chinese, cleaning, text
from bot.outpost.protocol import Refused
from bot.outpost.sources import CheckedPath
from bot.outpost.steps import Chain, RunProgram, Stage


def plan(call: Invocation) -> Stage:
    converted = [source for source in call.sources if _needs_converting(call, source)]
    _note_packed_files(call, converted)
    only_joins = call.name == "cat" and not call.options.given
    if only_joins and (converted or any(source.guarded for source in call.sources)):
        return plan_unpacking(call)
    if converted and len(call.sources) == 1:  # several files could not be told apart in the input
        return Stage([[*text.converting(call, converted[0]), *steps(call.reading([]))]], call.sources)
    return Stage([steps(call)], call.sources)


def steps(call: Invocation) -> Chain:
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


def _note_packed_files(call: Invocation, converted: list[CheckedPath]) -> None:
    packed = [source for source in call.sources if source.packed]
    if not packed:
        return
    some = f"{len(packed)} compressed file(s), such as {packed[0].name},"
    if packed[0] in converted:
        call.around.files.notes.append(f"{some} were unpacked first.")
    elif call.options.has(*call.program.takes_any_with):
        call.around.files.notes.append(f"{some} were read as bytes, and not as text.")


def _needs_converting(call: Invocation, source: CheckedPath) -> bool:
    return source.form in text.CONVERTERS and not call.program.file_option and not _reads_rightly(call, source)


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
        if not any(cleaning.is_needed(call, source) for source in call.sources):
            return [*chain, cleaning.searching(call)]
        if _tells_files_apart(call):
            call.around.files.notes.append(
                f"{call.name} read its files as they are, so a colour code or a stray byte could hide a line."
            )
            return [*chain, cleaning.searching(call)]
        chain.append(_joined(call))
    return [*chain, *cleaning.around(call, cleaning.searching(call.reading([])))]


def _tells_files_apart(call: Invocation) -> bool:
    """Then its files cannot be given as its input."""
    if re.search("FILENAME|input_filename", call.expressions):
        return True
    return len(call.sources) > 1 and (call.options.has("-s") or bool(re.search("FNR|nextfile", call.expressions)))


def _joined(call: Invocation) -> RunProgram:
    if len(call.sources) == 1:
        return call.helper(["cat"], call.sources)
    return replace(call.helper(["sed", "-n", "p"], call.sources), environment=IN_BYTES)  # it ends each last line


def plan_unpacking(call: Invocation) -> Stage:
    """zcat, xzcat and cat. Each file is unpacked by what it is, and a plain one is passed on."""
    if not call.sources:
        return plan(call)
    return Stage([text.as_input(call, source) for source in call.sources], call.sources)
