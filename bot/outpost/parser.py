"""Reads the part of the shell's language that diagnostics need, and refuses the rest. No shell ever sees the line."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
        if self.after == "&&":
            return succeeded
        if self.after == "||":
            return not succeeded
        return True


class _Lexeme(NamedTuple):
    kind: str  # the name of the group in _TOKEN
    text: str


def parse(line: str) -> list[Pipeline]:
    pipelines: list[Pipeline] = []
    command = Command()
    joint = ";"  # the operator before the command that is being read
    tokens = _tokens(line)
    for token in tokens:
        if token.kind == "word":
            command.words.append(_word(token.text))
        elif token.kind == "redirect":
            _redirect(command, token.text, next(tokens))
        elif token.text == "&":
            raise Refused("background jobs (&) are not supported. Separate commands with ; or &&.")
        elif token.text in ("(", ")"):
            raise Refused("subshells are not supported. Leave the parentheses out, or quote them: \\( and \\).")
        elif command.words:
            if token.text == "|&":
                command.stderr = command.stdout
            if joint not in ("|", "|&"):
                pipelines.append(Pipeline(joint, []))
            pipelines[-1].commands.append(command)
            command = Command()
            joint = ";" if token.text == "\n" else token.text
        elif token.text != "\n" or command != Command():
            raise Refused(f"a command is missing before {token.text!r}.")
    if not pipelines:
        raise Refused("the command is empty.")
    if joint != ";":
        raise Refused(f"a command is missing after {joint!r}.")
    stages = [len(pipeline.commands) for pipeline in pipelines]
    if sum(stages) > MAX_COMMANDS or max(stages) > MAX_STAGES:
        raise Refused(f"a line may hold {MAX_COMMANDS} commands, {MAX_STAGES} in one pipeline. Send it in parts.")
    return pipelines


def _tokens(line: str) -> Iterator[_Lexeme]:
    if len(line) > MAX_LENGTH:
        raise Refused(f"the command is longer than {MAX_LENGTH} characters. Send it in parts.")
    if re.search("[\0\ud800-\udfff]", line):
        raise Refused("the command holds a NUL or a broken character. Send plain text.")
    line = line.replace("\r\n", "\n")
    position = 0
    while position < len(line):
        match = _TOKEN.match(line, position)
        if not match:
            raise Refused(f"a quote or backslash is left open at {line[position:][:30]!r}. Close it.")
        if match.lastgroup != "blank":
            yield _Lexeme(str(match.lastgroup), match[0])
        position = match.end()
    yield _Lexeme("operator", "\n")


def _word(source: str) -> Word:
    text = ""
    pattern = ""
    bare = ""  # the word with one NUL for each quoted piece
    for single, double, escaped, plain in _PIECE.findall(source):
        if plain:
            text += plain
            pattern += plain.replace("[^", "[!")
            bare += plain
        elif escaped != "\n":  # a backslash at the end of a line only joins it to the next
            quoted = single or escaped or _double_quoted(double)
            text += quoted
            pattern += glob.escape(quoted)
            bare += "\0"
    _refuse_expansions(bare, text)
    if re.search(r"[*?\[]", bare):
        return Word(text, pattern)
    return Word(text)


def _double_quoted(content: str) -> str:
    unescaped = re.sub(r"(\\\n)|\\.", lambda found: "" if found[1] else " ", content)
    if _EXPANSION.search(unescaped):
        raise Refused(_NO_EXPANSION)
    return re.sub(r'\\([$`"\\])|\\\n', r"\1", content)


def _refuse_expansions(bare: str, text: str) -> None:
    """A shell would turn these into other words, so taking them as they stand would give a wrong answer."""
    if _EXPANSION.search(bare) or "$\0" in bare:
        raise Refused(_NO_EXPANSION)
    if re.match(r"(\w+\+?=(.*:)?)?~", bare):
        raise Refused("~ is not expanded. Write the full path.")
    in_braces = bare.partition("{")[2].rpartition("}")[0]
    if "," in in_braces or ".." in in_braces:
        raise Refused(f"braces are not expanded. Write out each word of {text}, or quote it.")
    if re.search(r"\[:\w+:\]", bare.partition("[")[2]):
        raise Refused(f"named classes are not supported in wildcards. Quote {text}, or use a range such as [0-9].")


def _redirect(command: Command, operator: str, following: _Lexeme) -> None:
    target = _word(following.text) if following.kind == "word" else Word("")
    if operator in ("<", "0<") and target.text and not command.stdin:
        command.stdin = target
        return
    stream = _stream(command, operator, target.text)
    if not stream:
        raise Refused(
            f"the redirect {operator}{target.text} is not supported: nothing can be written, and output is returned "
            "to you anyway. Only one < file, 2>&1, >/dev/null and 2>/dev/null work; use a pipe for the rest."
        )
    if not operator.startswith("2"):
        command.stdout = stream
    if operator.startswith(("2", "&")):
        command.stderr = stream


def _stream(command: Command, operator: str, target: str) -> Stream | None:
    if re.fullmatch(r"[12]?>&", operator):
        return {"1": command.stdout, "2": command.stderr}.get(target)
    if re.fullmatch(r"[12&]?>>?", operator) and target == "/dev/null":
        return "null"
    return None
