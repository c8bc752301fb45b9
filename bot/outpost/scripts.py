"""Accepts sed and awk programs that can only print. Text that two implementations could read differently is refused."""

import re

from bot.outpost.protocol import Refused

# A bracket's start can be read in one way only: a first ^ negates, and a ] after that is a member.
_OPEN = r"\[(?:\^|(?!\^))(?:\]|(?!\]))"


def _sed_regex(end: str) -> str:
    """A regular expression up to `end`. Inside brackets, neither `end` nor a backslash is special."""
    return rf"(?:\\.|{_OPEN}(?:\[:\w+:\]|\[(?![:.=])|[^][\n])*\]|[^[\\\n{end}])*"


_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|(?:/{_sed_regex('/')}/|\\#{_sed_regex('#')}#|\\\|{_sed_regex('|')}\|)I?)"
_SUBSTITUTE = "|".join(rf"s[{e}]{_sed_regex(e)}[{e}](?:\\.|[^\\\n{e}])*[{e}][gpiI\d]*" for e in "/|#,@!:~%")
_SELECT = rf"(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|\+\d+))? *)?(?:! *)?"
_SED_COMMAND = rf"[\s;}}]|{_SELECT}(?:\{{|(?:[pPdDnNgGhHxlq=]|{_SUBSTITUTE}) *(?![^;}}\n]))"

# Implementations disagree on escapes inside brackets, so a bracket may hold a bare / or escapes, but not both.
_AWK_BRACKET = rf"\[[^][\\\n/]*/[^][\\\n]*\]|{_OPEN}(?:\[:\w+:\]|\\(?!\[[:.=]).|[^][\\\n/])*\]"
_AWK_REGEX = rf"/(?:\\.|{_AWK_BRACKET}|[^[\\\n/])*/"
_AWK_TOKEN = r'"(?:\\.|[^"\\\n])*"|\.?\d[\w.]*|[A-Za-z_]\w*|\|\||\+\+|--|>=|[-+*/%^<>=!~?:&$,;(){}\[\]\n]'
_AWK_REACHES_OUT = {"system", "getline", "ENVIRON", "ARGV", "ARGC", "PROCINFO", "SYMTAB", "FUNCTAB", "extension"}
_AWK_UNCLEAR_SLASH = re.compile(r"\+\+|--|condition|length|printf?|return|exit|else|do|in|case")


def check_sed(script: str) -> None:
    command_at, position = re.compile(_SED_COMMAND, re.ASCII).match, 0
    while match := command_at(script, position):
        position = match.end()
    if position < len(script):
        raise Refused(
            "sed may only print: use p, d, q, n, N, h, g, x, = and s/a/b/ with line numbers or /patterns/, "
            "as in sed -n '10,20p' or sed -n '/from/,/to/p'."
        )


def check_awk(program: str) -> None:
    if fault := _awk_fault(program):
        raise Refused(
            f"awk may only compute and print, so {fault!r} is refused here: no system, getline, ENVIRON, ARGV, pipes, "
            "redirects or comments. In print, put a comparison in parentheses; in a /pattern/, escape [; "
            "for x /= n, write x = x / n."
        )


def _awk_fault(program: str) -> str:
    token_at, regex_at = re.compile(_AWK_TOKEN, re.ASCII).match, re.compile(_AWK_REGEX).match
    opened: list[str] = []  # what came before each open parenthesis
    printing_at: int | None = None  # how many were open where the current print began
    previous, position = ";", 0
    while position < len(program):
        if program[position] in " \t":
            position += 1
            continue
        slash = program[position] == "/"
        divides = previous[-1] in ')]"_.' or previous[-1].isalnum()
        match = (regex_at if slash and not divides else token_at)(program, position)
        unclear = _AWK_UNCLEAR_SLASH.fullmatch(previous) or (divides and program.startswith("/=", position))
        if not match or (slash and unclear):  # a division taken for a pattern, or the reverse, could hide code
            return program[position : position + 20]
        token, position = match[0], match.end()
        if token in _AWK_REACHES_OUT or (token == ">" and printing_at is not None and len(opened) <= printing_at):
            return token
        if re.match(r"\.?\d", token) and not re.fullmatch(r"[\d.]+([eE]\d*)?", token):  # a name may hide behind it
            return token
        if token in ("print", "printf"):
            printing_at = len(opened)
        elif token in (";", "}"):
            printing_at = None
        elif token == "(":
            opened.append(previous)
        elif token == ")" and opened and opened.pop() in ("if", "while", "for"):
            token = "condition"
        previous = '"' if slash and not divides else token
    return ""
