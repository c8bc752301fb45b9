"""Refuses what a read-only transaction still allows: files, locks, changed settings.

The lexers end strings and comments exactly where the servers do, given the session settings that the engines make.
Whatever they are unsure of is refused. The account's rights remain the real boundary.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bot.data.sql.engines import ENGINES

MAX_SQL = 100_000
READ_ONLY = "the database is read-only. Send one SELECT, WITH, EXPLAIN or SHOW statement."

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
_COMMENT_MARK = re.compile(r"/\*|\*/")
_PLACEHOLDERS = {"string": "'", "escaped": "'", "quoted": '"', "field": '"'}
_READS = "select|with|values|table"
_WRITES = "insert|update|delete|replace|merge|create|declare|execute|refresh|copy|set|call|attach|pragma"
# Without ANALYZE nothing runs. Only PostgreSQL plans a write in a read-only transaction.
_PLANNED_WRITE = r"explain (verbose |\( ((?!analy[sz]e )\w+ |, )*\) )?(insert into|merge into|update|delete) "
_EXPLAINED_WRITE = rf"(explain|describe|desc) ((?!({_READS}|from) )[^ ]+ )*({_WRITES}) "
_LOCKING = " (for (update|share|no key update|key share)|lock in share mode) "


class QueryRefused(Exception):
    """The message says why, and what to send instead."""


class Extent(NamedTuple):
    kind: str
    start: int
    end: int


class Lexeme(NamedTuple):
    kind: str
    text: str  # in lower case


def check(sql: str, dialect: str, forbidden: Callable[[str], object] = lambda _: False) -> None:
    """`forbidden` is asked about each name, in lower case, that may be a call of a function."""
    lexemes = tokens(sql, dialect)
    _check_shape(_outline(lexemes), dialect)
    for name in _calls(lexemes, dialect):
        if forbidden(name):
            raise QueryRefused(f"{name}() can reach files, take locks or change state. Read tables and views instead.")


def _outline(lexemes: list[Lexeme]) -> str:
    """The words and symbols, each followed by a space. Strings and quoted names are reduced to one mark."""
    words = [_PLACEHOLDERS.get(lexeme.kind, lexeme.text) for lexeme in lexemes]
    return " ".join(words).rstrip("; ") + " "


def _check_shape(outline: str, dialect: str) -> None:
    if ";" in outline:
        raise QueryRefused("send one statement at a time.")
    starts = "|".join([_READS, "explain", "show", *ENGINES[dialect].reads])
    if not re.match(rf"(\( )*({starts}) ", outline):
        raise QueryRefused(READ_ONLY)
    planned = re.match(_PLANNED_WRITE, outline)
    if planned and dialect == "postgres":
        outline = " " + outline[planned.end() :]
    if re.match(_EXPLAINED_WRITE, outline):
        raise QueryRefused(
            "only a plain EXPLAIN on PostgreSQL takes a write. Explain a SELECT with the same conditions."
        )
    if dialect != "duck" and " into " in outline:
        raise QueryRefused("INTO writes. Leave it out; export_query makes files.")
    locking = re.search(_LOCKING, outline)
    if locking:
        raise QueryRefused(f"{locking[1].upper()} takes locks. Leave it out.")
    if dialect == "mysql" and re.search(" (update|delete) ", outline):  # TiDB would run one after WITH
        raise QueryRefused("the database is read-only, so UPDATE and DELETE are refused.")


def _calls(lexemes: list[Lexeme], dialect: str) -> Iterator[str]:
    texts = [lexeme.text for lexeme in lexemes]
    for index, lexeme in enumerate(lexemes):
        if lexeme.kind not in ("word", "field", "quoted"):
            continue
        has_arguments = texts[index + 1 : index + 2] == ["("]
        follows_a_dot = index > 0 and texts[index - 1] == "."
        if has_arguments or (follows_a_dot and dialect == "postgres"):  # to PostgreSQL, (x).f means f(x)
            yield lexeme.text.strip('"`')


def tokens(sql: str, dialect: str) -> list[Lexeme]:
    return [Lexeme(span.kind, sql[span.start : span.end].lower()) for span in spans(sql, dialect)]


def spans(sql: str, dialect: str) -> Iterator[Extent]:
    """Where each token is. Spaces and comments are left out."""
    lexer = _LEXERS[ENGINES[dialect].lexer]
    position = 0
    previous = ""  # the last token's kind, or the symbol that it was
    while position < len(sql):
        match = lexer.match(sql, position)
        excerpt = sql[position : position + 30]
        if not match or not match.lastgroup or match.lastgroup == "unclosed":
            raise QueryRefused(f"a stray character, or a quote or comment left open, at: {excerpt}")
        kind = match.lastgroup
        continues_escapes = kind == "string" and previous == "escaped"
        if kind == "unsure" or continues_escapes:
            raise QueryRefused(f"cannot check this syntax; write it plainly: {excerpt}")
        if kind == "nested":
            position = _comment_end(sql, position)
            continue
        if kind == "word" and previous == "." and sql[position - 1] == ".":
            kind = "field"  # a word right after a dot is never a keyword
        if kind not in ("space", "hint"):
            yield Extent(kind, position, match.end())
            previous = match[0] if kind == "symbol" else kind
        position = match.end()


def _comment_end(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    raise QueryRefused("a comment is left open.")


def untype(sql: str) -> str:
    """Undoes a phone keyboard's curly quotes and odd spaces, except inside literals that have straight quotes."""
    if len(sql) > MAX_SQL:  # it will be refused
        return sql
    # No form looks past the next mark that opens it, so the time stays linear.
    kept = r"""'[^']*'|"[^"]*"|`[^`]*`|\$\$.*?\$\$|--[^\n]*|/\*.*?(?:\*/|\Z)"""
    single = r"['‘’‚](?P<single>(?:[^'‘’‚]|(?<=\w)’(?=[A-Za-z]))*)['‘’]"  # ’ inside a word is an apostrophe
    double = r'["“”„](?P<double>[^"“”„]*)["“”]'
    space = "[\xa0\u2007\u202f\u3000\u200b\ufeff]"
    return re.sub(f"(?P<kept>{kept})|{single}|{double}|{space}", _straightened, sql, flags=re.S)


def _straightened(match: re.Match[str]) -> str:
    if match["single"] is not None:
        return "'" + match["single"].replace("’", "''") + "'"
    if match["double"] is not None:
        return '"' + match["double"] + '"'
    return match["kept"] or " "
