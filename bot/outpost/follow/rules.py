"""Which commands can be followed: those that read a log, and treat each of its lines by itself."""

from dataclasses import dataclass, replace

from bot.outpost.actions import spell
from bot.outpost.invocation import Invocation
from bot.outpost.options import Options
from bot.outpost.parser import Word
from bot.outpost.programs import containers, grep, journal
from bot.outpost.protocol import Unfollowable
from bot.outpost.scripts import awk_counts_lines, sed_counts_lines

LOGS = "a file, journalctl or docker logs"


@dataclass(frozen=True)
class _ByLine:
    refused: str = ""  # options with which it looks at more than one line
    passed_over: str = ""  # options that mean nothing when only new lines are read


_GREP = _ByLine(
    refused="-c -l -L -m -q -z --count --files-with-matches --files-without-match --max-count --quiet",
    passed_over="-n -b --line-number --byte-offset",
)
_FILTERS = {
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "zgrep": _GREP,
    "awk": _ByLine(),
    "sed": _ByLine(refused="-z"),
    "jq": _ByLine(refused="-n -s --null-input --slurp", passed_over="-e --exit-status"),
    "cut": _ByLine(),
    "tr": _ByLine(),
    "iconv": _ByLine(),
}
_JOURNAL = _ByLine(
    refused=" ".join(["-U", "--until", *journal.NO_ENTRIES]),
    passed_over=" ".join(["-b", "--boot", *journal.COUNT, *journal.END, *journal.SINCE, *journal.REVERSE]),
)
_CONTAINER = _ByLine(refused="--until", passed_over="-n --tail --since")


def only_passes_on(call: Invocation) -> bool:
    """tail is one of these: it asks for the newest lines, and it would drop those of a burst."""
    return call.name in ("cat", "tail") or call.program.special == "unpack"


def followable(calls: list[Invocation]) -> list[Invocation]:
    """The commands of one pipeline, as they run on new lines. Raises Unfollowable."""
    first, *later = calls
    if first.name == "dmesg":
        raise Unfollowable("dmesg has no place to keep. Follow the same lines with: journalctl -k")
    if not _reads_a_log(first):
        raise Unfollowable(f"{first.name} reads no log here, and new lines come only from {LOGS}. Use when: changed.")
    for call in calls:
        if fault := _fault(call, call is first):
            raise Unfollowable(f"{fault}, so it cannot be given only the new lines. This can: {_suggestion(calls)}")
    return [_adapted(first), *(_adapted(call) for call in later if not only_passes_on(call))]


def _reads_a_log(call: Invocation) -> bool:
    if call.program.special == "journal" or containers.is_logs(call):
        return True
    if call.program.special == "grep" and call.options.has(*grep.RECURSIVE):
        return True
    sources = [call.stdin] if call.stdin else call.sources
    return bool(sources) and not any(source.kernel or source.name == "-" for source in sources)


def _rule(call: Invocation) -> _ByLine | None:
    if call.program.special == "journal":
        return _JOURNAL
    if containers.is_logs(call):
        return _CONTAINER
    if only_passes_on(call):
        return _ByLine()
    return _FILTERS.get(call.name)


def _fault(call: Invocation, is_first: bool) -> str:
    rule = _rule(call)
    if not rule or _script_counts_lines(call):
        return f"{call.name} looks at its input as a whole"
    if not is_first and _reads_a_log(call):
        return f"{call.name} does not read the pipe"
    if call.command.stdout != "stdout":
        return f"the output of {call.name} is redirected"
    for option in call.options.given:
        if option.name in rule.refused.split():
            return f"{call.name} {option.name} looks at its input as a whole"
    return ""


def _script_counts_lines(call: Invocation) -> bool:
    if call.name == "awk":
        return any(map(awk_counts_lines, call.texts))
    if call.name == "sed":
        return any(map(sed_counts_lines, call.patterns))
    return False


def _adapted(call: Invocation) -> Invocation:
    """One odd line must not stop a program, since every later run would meet it again."""
    rule = _rule(call) or _ByLine()
    call = replace(call, options=call.options.without(*rule.passed_over.split()))
    if call.name == "iconv":
        return replace(call, options=call.options.plus("-c"), program=replace(call.program, verdicts=["1"]))
    if call.name == "jq":
        call = replace(call, program=replace(call.program, verdicts=["5"]))  # its filter failed on the last line
        if not call.options.has("-R", "--raw-input"):
            (expression,) = call.texts or ["."]
            skipping_other_lines = f"(try fromjson catch empty) | ({expression}\n)"
            return replace(call, options=call.options.plus("-R"), operands=[skipping_other_lines, *call.sources])
    return call


def _suggestion(calls: list[Invocation]) -> str:
    """The pipeline without what cannot be followed."""
    first, *later = calls
    files = " ".join(_spelt(word) for word in _file_words(first))
    commands = [f"{_by_line(first) or 'cat'} {files}".strip()]
    commands += [_by_line(call) for call in later if not _reads_a_log(call)]
    return " | ".join(filter(None, commands))


def _by_line(call: Invocation) -> str:
    rule = _rule(call)
    if not rule or only_passes_on(call) or _script_counts_lines(call):
        return ""
    options: Options = call.options.without(*rule.refused.split(), *rule.passed_over.split())
    return spell([*call.name.split(), *options.spelt(call.program.values), *call.texts])


def _file_words(call: Invocation) -> list[Word]:
    """As they were written, so that a wildcard stays one."""
    if call.command.stdin:
        return [call.command.stdin]
    names = {source.name for source in call.sources}
    words = [word for word in call.command.words[1:] if not word.text.startswith("-")]
    return [word for word in words if word.text in names or (word.pattern and word.text not in call.texts)]


def _spelt(word: Word) -> str:
    return word.text if word.pattern else spell([word.text])
