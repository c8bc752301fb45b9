"""Undoes what a phone's keyboard does to a command: curly quotes, long dashes and odd spaces."""

import re

from bot.outpost.parser import MAX_LENGTH

_TYPED = re.compile(
    r"""(?P<kept> '[^']*' | "(?:\\.|[^"\\])*" | \\. )
      | [“”„＂] (?P<double>[^“”„＂"]*) [“”＂"]
      | [‘’‚＇] (?P<single>[^‘’‚＇']*) [‘’＇']
      | (?P<space> [^\S\n] )
      | (?<!\S) (?P<dash> —+ | [–−] )""",
    re.VERBOSE | re.DOTALL,
)


def untype(line: str) -> str:
    """Text inside straight quotes stays as it is."""
    if len(line) > MAX_LENGTH:  # the parser will refuse it
        return line
    return _TYPED.sub(_undo, line)


def _undo(found: re.Match[str]) -> str:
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
