"""Accepts sed and awk programs that can only print. Text that two implementations could read differently is refused."""

import re

from bot.outpost.protocol import Refused

# A bracket's start can be read in one way only: a first ^ negates, and a ] after that is a member.
_OPEN = r"\[(?:\^|(?!\^))(?:\]|(?!\]))"


def _sed_regex(end: str) -> str:
    """A regular expression up to `end`. Inside brackets, neither `end` nor a backslash is special."""
    return rf"(?:\\.|{_OPEN}(?:\[:\w+:\]|\[(?![:.=])|[^][\n])*\]|[^[\\\n{end}])*"


_REGEX_ADDRESS = rf"(?:/{_sed_regex('/')}/|\\#{_sed_regex('#')}#|\\\|{_sed_regex('|')}\|)I?"
_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|{_REGEX_ADDRESS})"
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
    command = re.compile(_SED_COMMAND, re.ASCII)
    position = 0
    while match := command.match(script, position):
        position = match.end()
    if position < len(script):
        raise Refused(
            "sed may only print: use p, d, q, n, N, h, g, x, = and s/a/b/ with line numbers or /patterns/, "
            "as in sed -n '10,20p' or sed -n '/from/,/to/p'."
        )


def sed_counts_lines(script: str) -> bool:
    """Whether a script that was accepted goes by a line's place in its input, or stops early."""
    without_patterns = re.sub(rf"{_SUBSTITUTE}|{_REGEX_ADDRESS}|\+\d+", "", script)
    return bool(re.search(r"[\d$q=]", without_patterns))


def check_awk(program: str) -> None:
    opened: list[str] = []  # what came before each open parenthesis
    printing_at: int | None = None  # how many were open where the current print began
    previous = ";"
    position = 0
    while position < len(program):
        if program[position] in " \t":
            position += 1
            continue
        token = _awk_token(program, position, previous)
        position += len(token)
        redirects = token == ">" and printing_at is not None and len(opened) <= printing_at
        if redirects or token in _AWK_REACHES_OUT or _hides_a_name(token):
            raise _awk_refusal(token)
        if token in ("print", "printf"):
            printing_at = len(opened)
        elif token in (";", "}"):
            printing_at = None
        elif token == "(":
            opened.append(previous)
        elif token == ")" and opened and opened.pop() in ("if", "while", "for"):
            token = "condition"
        elif token.startswith("/") and token != "/":
            token = '"'  # a pattern is a value, as a string is
        previous = token


def _awk_token(program: str, position: int, previous: str) -> str:
    """A division taken for a pattern, or the reverse, could hide code, so a slash that may be either is refused."""
    expression = _AWK_TOKEN
    unclear = False
    if program[position] == "/":
        divides = previous[-1] in ')]"_.' or previous[-1].isalnum()
        unclear = bool(_AWK_UNCLEAR_SLASH.fullmatch(previous)) or (divides and program.startswith("/=", position))
        if not divides:
            expression = _AWK_REGEX
    match = re.compile(expression, re.ASCII).match(program, position)
    if unclear or not match:
        raise _awk_refusal(program[position : position + 20])
    return match[0]


def _hides_a_name(token: str) -> bool:
    """As 1e1system does, which awk reads as a number and a call."""
    return bool(re.match(r"\.?\d", token)) and not re.fullmatch(r"[\d.]+([eE]\d*)?", token)


def _awk_refusal(fault: str) -> Refused:
    return Refused(
        f"awk may only compute and print, so {fault!r} is refused here: no system, getline, ENVIRON, ARGV, pipes, "
        "redirects or comments. In print, put a comparison in parentheses; in a /pattern/, escape [; "
        "for x /= n, write x = x / n."
    )


def awk_counts_lines(program: str) -> bool:
    """Whether a program goes by a line's place in its input, stops early, or prints before or after the lines."""
    code = re.sub(r'"(?:\\.|[^"\\\n])*"|(?:^|(?<=[~(!&|,;}\n])) *' + _AWK_REGEX, "", program)
    return bool(re.search(r"\b(F?NR|FILENAME|END|exit|nextfile)\b|\bBEGIN *\{[^}]*\bprint", code))
