"""Reads the part of the shell's language that diagnostics need, and refuses the rest. No shell ever sees the line."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from bot.outpost.protocol import Refused

MAX_LENGTH = 8000
MAX_COMMANDS = 60
MAX_STAGES = 16

Stream = Literal["stdout", "stderr", "null"]

_TOKEN = re.compile(
    r"""(?P<blank> [ \t]+ | \\\n | \#[^\n]* )
      | (?P<redirect> &>>? | [0-9]*(?: <<<? | <[>&(]? | >[>&|(]? ) )
      | (?P<operator> && | \|[|&]? | [;\n&()] )
      | (?P<word> (?: '[^']*' | "(?:\\.|[^"\\])*" | \\. | [^ \t\n;&|<>()'"\\] )+ )""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_EXPANSION = re.compile(r"`|\$[A-Za-z0-9_{(\[@*#?$!-]")
_NO_EXPANSION = (
    "variables and substitutions ($x, $(…), `…`, $'…') are not supported. Write the value out, running one command "
    "to find it if need be, and put a literal $ in single quotes. Exit codes are reported anyway."
)


@dataclass(frozen=True)
class Word:
    text: str
    pattern: str | None = None  # set if it has wildcards outside quotes


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    stdin: Word | None = None
    stdout: Stream = "stdout"
    stderr: Stream = "stderr"


@dataclass
class Pipeline:
    after: str  # ";", "&&" or "||"
    commands: list[Command]

    def runs(self, succeeded: bool) -> bool:
        return self.after == ";" or succeeded == (self.after == "&&")


def parse(line: str) -> list[Pipeline]:
    pipelines: list[Pipeline] = []
    command, joint = Command(), ";"
    tokens = _tokens(line)
    for kind, text in tokens:
        if kind == "word":
            command.words.append(_word(text))
        elif kind == "redirect":
            _redirect(command, text, *next(tokens))
        elif text == "&":
            raise Refused("background jobs (&) are not supported. Separate commands with ; or &&.")
        elif text in "()":
            raise Refused("subshells are not supported. Leave the parentheses out, or quote them: \\( and \\).")
        elif command.words:
            if text == "|&":
                command.stderr = command.stdout
            if joint not in ("|", "|&"):
                pipelines.append(Pipeline(joint, []))
            pipelines[-1].commands.append(command)
            command, joint = Command(), ";" if text == "\n" else text
        elif text != "\n" or command != Command():
            raise Refused(f"a command is missing before {text!r}.")
    if joint != ";" or not pipelines:
        raise Refused(f"a command is missing after {joint!r}." if pipelines else "the command is empty.")
    stages = [len(pipeline.commands) for pipeline in pipelines]
    if sum(stages) > MAX_COMMANDS or max(stages) > MAX_STAGES:
        raise Refused(f"a line may hold {MAX_COMMANDS} commands, {MAX_STAGES} in one pipeline. Send it in parts.")
    return pipelines


def _tokens(line: str) -> Iterator[tuple[str, str]]:
    if len(line) > MAX_LENGTH:
        raise Refused(f"the command is longer than {MAX_LENGTH} characters. Send it in parts.")
    if re.search("[\0\ud800-\udfff]", line):
        raise Refused("the command holds a NUL or a broken character. Send plain text.")
    line, position = line.replace("\r\n", "\n"), 0
    while position < len(line):
        if not (match := _TOKEN.match(line, position)):
            raise Refused(f"a quote or backslash is left open at {line[position:][:30]!r}. Close it.")
        if match.lastgroup != "blank":
            yield str(match.lastgroup), match[0]
        position = match.end()
    yield "operator", "\n"


def _word(source: str) -> Word:
    text = pattern = bare = ""  # in `bare`, each quoted piece is one NUL
    for single, double, escaped, plain in _PIECE.findall(source):
        if escaped == "\n":
            continue
        if _EXPANSION.search(re.sub(r"(\\\n)|\\.", lambda found: "" if found[1] else " ", double)):
            raise Refused(_NO_EXPANSION)
        quoted = single + escaped + re.sub(r'\\([$`"\\])|\\\n', r"\1", double)
        text += plain or quoted
        pattern += plain.replace("[^", "[!") or glob.escape(quoted)
        bare += plain or "\0"
    if _EXPANSION.search(bare) or "$\0" in bare:
        raise Refused(_NO_EXPANSION)
    if re.match(r"(\w+\+?=(.*:)?)?~", bare):
        raise Refused("~ is not expanded. Write the full path.")
    if re.search(r",|\.\.", bare.partition("{")[2].rpartition("}")[0]):
        raise Refused(f"braces are not expanded. Write out each word of {text}, or quote it.")
    if re.search(r"\[:\w+:\]", bare.partition("[")[2]):
        raise Refused(f"named classes are not supported in wildcards. Quote {text}, or use a range such as [0-9].")
    return Word(text, pattern if re.search(r"[*?\[]", bare) else None)


def _redirect(command: Command, operator: str, kind: str, source: str) -> None:
    target = _word(source) if kind == "word" else Word("")
    to: Stream | None = "null" if target.text == "/dev/null" else None
    if operator in ("<", "0<") and target.text and not command.stdin:
        command.stdin = target
        return
    if operator.endswith(">&"):
        to = {"1": command.stdout, "2": command.stderr}.get(target.text)
    if not to or not re.fullmatch(r"[12]?>[>&]?|&>>?", operator):
        raise Refused(
            f"the redirect {operator}{target.text} is not supported: nothing can be written, and output is returned "
            "to you anyway. Only one < file, 2>&1, >/dev/null and 2>/dev/null work; use a pipe for the rest."
        )
    if operator[0] != "2":
        command.stdout = to
    if operator[0] in "2&":
        command.stderr = to


_TYPED = re.compile(
    r"""(?P<kept> '[^']*' | "(?:\\.|[^"\\])*" | \\. )
      | [“”„＂] (?P<double>[^“”„＂"]*) [“”＂"]
      | [‘’‚＇] (?P<single>[^‘’‚＇']*) [‘’＇']
      | (?P<space> [^\S\n] )
      | (?<!\S) (?P<dash> —+ | [–−] )""",
    re.VERBOSE | re.DOTALL,
)


def untype(line: str) -> str:
    """Undoes what a phone's keyboard does to a command. Text inside straight quotes stays as it is."""

    def undo(found: re.Match[str]) -> str:
        match found.lastgroup:
            case "double":
                return f'"{found["double"]}"'
            case "single":  # such as an awk program, whose own strings were curled too
                return "'" + re.sub("[“”]", '"', found["single"]) + "'"
            case "space":
                return " "
            case "dash":
                return "--" if "—" in found[0] else "-"
        return found[0]

    return _TYPED.sub(undo, line) if len(line) <= MAX_LENGTH else line  # which parse refuses
