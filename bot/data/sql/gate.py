"""Refuses what a read-only transaction still allows: files, locks, changed settings.

The lexers end strings and comments exactly where the servers do, given the session settings that the engines make.
Whatever they are unsure of is refused. The account's rights remain the real boundary.
"""

import re
from collections.abc import Callable, Iterator

from bot.data.sql.engines import ENGINES

MAX_SQL = 100_000

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f])"
_COMMON = {
    "number": r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?",  # before words, since 1.0INTO is two tokens
    "word": rf"{_LETTER}(?:{_LETTER}|[0-9$])*",
    "unclosed": r"""['"`]|/\*""",
    "symbol": r"[!-\[\]-~]",  # no backslash: to MySQL, \NINTO is NULL and then INTO
}
_TOKENS = {  # atomic groups, because Python 3.11.2 gets possessive ones wrong
    "postgres": {
        "space": r"[ \t\n\r\f]+|--[^\n\r]*",
        "nested": r"/\*",
        "unsure": r'[uU]&"',
        "escaped": r"[eE]'(?>(?:[^'\\]|\\.|'')*)'",
        "string": rf"'(?>(?:[^']|'')*)'|\$(?P<tag>(?:{_LETTER}(?:{_LETTER}|[0-9])*)?)\$.*?(?:\$(?P=tag)\$|\Z)",
        "quoted": r'"(?>(?:[^"]|"")*)"',
    },
    "mysql": {
        "hint": r"/\*\+(?![^*]*(?i:max_execution_time|set_var|resource_group))[A-Za-z0-9_ \n(),.@]*\*/",
        "unsure": r"/\*(?:[A-Za-z]?!|\+)",
        "space": r"[ \t\n\r\f\v]+|(?:#|--(?=[\x01- \x7f]|\Z))[^\n]*|/\*.*?\*/",
        "string": r"""'(?>(?:[^'\\]|\\.|'')*)'|"(?>(?:[^"\\]|\\.|"")*)\"""",
        "quoted": r"`(?>(?:[^`]|``)*)`",
    },
    "sqlite": {
        "space": r"[ \t\n\r\f\ufeff]+|--[^\n]*|/\*.*?(?:\*/|\Z)",
        "string": r"'(?>(?:[^']|'')*)'",
        "quoted": r'"(?>(?:[^"]|"")*)"|`(?>(?:[^`]|``)*)`|\[[^\]]*\]',
    },
}
_LEXERS = {  # compiled once in the launcher, and not in each child
    name: re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in (forms | _COMMON).items()), re.S)
    for name, forms in _TOKENS.items()
}
_READS = "select|with|values|table"
_WRITES = "insert|update|delete|replace|merge|create|declare|execute|refresh|copy|set|call|attach|pragma"
# Without ANALYZE nothing runs. Only PostgreSQL plans a write in a read-only transaction.
_PLANNED_WRITE = r"explain (verbose |\( ((?!analy[sz]e )\w+ |, )*\) )?(insert into|merge into|update|delete) "


class Refused(Exception):
    pass


def check(sql: str, dialect: str, forbidden: Callable[[str], object] = lambda _: False) -> None:
    """`forbidden` is asked about each name, in lower case, that may be a call of a function."""
    found = tokens(sql, dialect)
    marks = {"string": "'", "escaped": "'", "quoted": '"', "field": '"'}
    outline = " ".join(marks.get(kind, text) for kind, text in found).rstrip("; ") + " "
    if ";" in outline:
        raise Refused("send one statement at a time.")
    starts = "|".join([_READS, "explain", "show", *ENGINES[dialect].reads])
    if not re.match(rf"(\( )*({starts}) ", outline):
        raise Refused("the database is read-only. Send one SELECT, WITH, EXPLAIN or SHOW statement.")
    if dialect == "postgres" and (planned := re.match(_PLANNED_WRITE, outline)):
        outline = outline[planned.end() - 1 :]
    if re.match(rf"(explain|describe|desc) ((?!({_READS}|from) )[^ ]+ )*({_WRITES}) ", outline):
        raise Refused("only a plain EXPLAIN on PostgreSQL takes a write. Explain a SELECT with the same conditions.")
    if dialect != "duck" and " into " in outline:
        raise Refused("INTO writes. Leave it out; export_query makes files.")
    if lock := re.search(" (for (update|share|no key update|key share)|lock in share mode) ", outline):
        raise Refused(f"{lock[1].upper()} takes locks. Leave it out.")
    if dialect == "mysql" and re.search(" (update|delete) ", outline):  # after WITH, which TiDB would run
        raise Refused("the database is read-only, so UPDATE and DELETE are refused.")
    texts = ["", *(text for _, text in found), ""]
    for before, (kind, text), after in zip(texts, found, texts[2:], strict=False):
        called = after == "(" or (before == "." and dialect == "postgres")  # where (x).f means f(x)
        if called and kind in ("word", "field", "quoted") and forbidden(name := text.strip('"`')):
            raise Refused(f"{name}() can reach files, take locks or change state. Read tables and views instead.")


def tokens(sql: str, dialect: str) -> list[tuple[str, str]]:
    """Each token's kind and lower-case text."""
    return [(kind, sql[start:end].lower()) for kind, start, end in spans(sql, dialect)]


def spans(sql: str, dialect: str) -> Iterator[tuple[str, int, int]]:
    """Each token's kind, start and end, without spaces and comments."""
    position, last = 0, ""
    while position < len(sql):
        match = _LEXERS[ENGINES[dialect].lexer].match(sql, position)
        kind = match and match.lastgroup
        if not match or not kind or kind == "unclosed":
            raise Refused(f"a stray character, or a quote or comment left open, at: {sql[position : position + 30]}")
        if kind == "unsure" or (kind == "string" and last == "escaped"):  # which would continue the E'' string
            raise Refused(f"cannot check this syntax; write it plainly: {sql[position : position + 30]}")
        if kind == "word" and last == "." == sql[position - 1]:
            kind = "field"  # never a keyword
        if kind not in ("space", "nested", "hint"):
            yield kind, position, match.end()
            last = match[0] if kind == "symbol" else kind
        position = _comment_end(sql, position) if kind == "nested" else match.end()


def untype(sql: str) -> str:
    """Undoes a phone keyboard's curly quotes and odd spaces, except inside literals that have straight quotes."""

    def plain(match: re.Match[str]) -> str:
        if match["single"] is not None:
            return f"'{match['single'].replace('’', chr(39) * 2)}'"
        if match["double"] is not None:
            return f'"{match["double"]}"'
        return match["kept"] or " "

    if len(sql) > MAX_SQL:  # it will be refused
        return sql
    # No form looks past the next mark that opens it, so the time stays linear.
    kept = r"""'[^']*'|"[^"]*"|`[^`]*`|\$\$.*?\$\$|--[^\n]*|/\*.*?(?:\*/|\Z)"""
    single = r"['‘’‚](?P<single>(?:[^'‘’‚]|(?<=\w)’(?=[A-Za-z]))*)['‘’]"  # ’ inside a word is an apostrophe
    double = r'["“”„](?P<double>[^"“”„]*)["“”]'
    return re.sub(f"(?P<kept>{kept})|{single}|{double}|[\xa0\u2007\u202f\u3000\u200b\ufeff]", plain, sql, flags=re.S)


def _comment_end(sql: str, start: int) -> int:
    depth = 0
    for mark in re.compile(r"/\*|\*/").finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise Refused("a comment is left open.")
