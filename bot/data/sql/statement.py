"""A statement's tokens, and where it names tables.

In doubt a name counts as a table's, which can fail a query but never leak one.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from bot.data.sql import gate

_BEFORE_TABLE = ("from", "join", "straight_join", "table")
_AFTER_FROM = ("select", "where", "group", "having", "order", "limit")  # reserved on every engine
_NO_ALIAS = re.compile(
    "where|group|having|window|order|limit|offset|fetch|union|intersect|except|on|using|join|inner|left|right|full|cross"
)
_ALSO_NO_ALIAS = {"mysql": ("straight_join", "force", "use", "ignore"), "postgres": ("tablesample",)}
_ODD_NAME = re.compile(r"(?<![\w$])[0-9$][\w$\x80-\U0010ffff]*")  # MySQL reads 2024_users as one name
_HEX = re.compile("0x[0-9a-fA-F]+")
_POSTGRES_NAME_BYTES = 63


class Token(NamedTuple):
    kind: str
    word: str  # a symbol, or an unquoted word in lower case
    name: str  # what it would name, if it can be a name
    start: int
    end: int


class TablePlace(NamedTuple):
    """Where a table is named, as in `schema.table alias`."""

    first: int  # the index of its first token
    last: int  # and of its last, without the alias
    schema: str
    name: str
    alias: str
    after: int  # the index of the token that follows the name and the alias


_EDGE = Token("symbol", ";", "", 0, 0)  # stands before the first token and after the last


class Statement:
    def __init__(self, sql: str, dialect: str) -> None:
        self.sql = sql
        self.dialect = dialect
        self.tokens = [self._token(span) for span in gate.spans(sql, dialect)]
        self.words = [token.word for token in self.tokens]
        self.names = {token.name for token in self.tokens if token.name}
        if dialect == "mysql":
            self.names.update(name for name in _ODD_NAME.findall(sql) if not name.isdigit())

    def at(self, index: int) -> Token:
        return self.tokens[index] if 0 <= index < len(self.tokens) else _EDGE

    def word(self, index: int) -> str:
        return self.at(index).word

    def text(self, index: int) -> str:
        token = self.at(index)
        return self.sql[token.start : token.end]

    def string(self, index: int) -> str:
        """What is between a literal's quotes. Nothing for any other token."""
        if self.at(index).kind != "string":
            return ""
        return self.text(index)[1:-1]

    def is_column(self, index: int) -> bool:
        """Whether the token may refer to a column, and is not an alias, a qualifier or a function."""
        token = self.at(index)
        if token.kind == "string":  # SQLite takes one for a name only where no literal could stand
            return bool(token.name) and self.word(index - 1) == "."
        return bool(token.name) and self.word(index - 1) != "as" and self.word(index + 1) not in (".", "(")

    def is_star(self, index: int) -> bool:
        """Whether the token stands for all columns, unlike the one in `count(*)` or `a * b`."""
        if self.word(index) != "*":
            return False
        return self.word(index - 1) == "." or self.word(index + 1) in ("from", ",")

    @cached_property
    def has_star(self) -> bool:
        return any(map(self.is_star, range(len(self.tokens))))

    @cached_property
    def aliases(self) -> set[str]:
        """The names that follow AS."""
        return {token.name for before, token in pairwise(self.tokens) if before.word == "as"}

    @cached_property
    def calls(self) -> set[str]:
        """The names that are used as functions."""
        found = set()
        for index, token in enumerate(self.tokens):
            is_field_of_a_value = self.word(index - 2) == ")" and self.word(index - 1) == "."  # (x).f means f(x)
            if token.name and (self.word(index + 1) == "(" or is_field_of_a_value):
                found.add(token.name)
        return found

    @cached_property
    def unclear(self) -> bool:
        """Whether a server may split it into other tokens, as with `1where` or `$from`."""
        if "{" in self.words:
            return True
        for token, following in pairwise(self.tokens):
            is_glued = following.start == token.end and following.word and following.name
            is_hex = _HEX.fullmatch(self.sql, token.start, following.end)
            if is_glued and not is_hex and (token.kind == "number" or token.word == "$"):
                return True
        return False

    @cached_property
    def depths(self) -> list[int]:
        """For each token, the number of parentheses and brackets around it."""
        depths = []
        depth = 0
        for word in self.words:
            if word in (")", "]"):
                depth -= 1
            depths.append(depth)
            if word in ("(", "["):
                depth += 1
        return depths

    def closing(self, opening: int) -> int:
        """The index of the parenthesis that closes this one, or the statement's end."""
        following = range(opening + 1, len(self.tokens))
        return next((index for index in following if self.depths[index] <= self.depths[opening]), len(self.tokens))

    def items(self, start: int, end: int) -> list[range]:
        """The parts of a list of tokens that commas separate."""
        commas = [
            index
            for index in range(start, end)
            if self.words[index] == "," and self.depths[index] == self.depths[start]
        ]
        return [range(before + 1, after) for before, after in pairwise([start - 1, *commas, end])]

    @cached_property
    def places(self) -> list[TablePlace]:
        places = []
        for index in self._where_tables_may_start():
            if self.word(index) == ".":
                excerpt = self.sql[self.at(index).start :][:30]
                raise gate.QueryRefused(f"cannot tell which table is meant at: {excerpt}")
            if self.at(index).name:
                places.append(self._place(index))
        return places

    @cached_property
    def groups_tables(self) -> bool:
        """Whether a table or a join stands in parentheses, after which an alias can name all of its columns."""
        return any(
            self.word(index) == "(" and self.word(index + 1) not in ("select", "with", "values")
            for index in self._where_tables_may_start()
        )

    def _where_tables_may_start(self) -> Iterator[int]:
        in_from = [False]  # for the statement, and for each open parenthesis
        expected = False
        for index, token in enumerate(self.tokens):
            before = self.word(index - 1)
            if expected or (token.name and before == "in"):  # SQLite has `x IN table`
                yield index
            if token.word == "(":
                in_from.append(expected)
            elif token.word == ")":
                in_from = in_from[:-1] or [True]
            elif token.word in _BEFORE_TABLE:
                in_from[-1] = True
            elif token.word in _AFTER_FROM and before not in (".", "@", "as", "for", "within"):
                in_from[-1] = False
            if token.word not in ("(", "only", "lateral"):
                expected = token.word in _BEFORE_TABLE or (token.word == "," and in_from[-1])

    def _place(self, first: int) -> TablePlace:
        last = first
        while self.word(last + 1) == "." and last + 2 < len(self.tokens):
            last += 2
        schema = self.at(last - 2).name if last > first else ""
        name = self.at(last).name
        alias_at = last + 2 if self.word(last + 1) == "as" else last + 1
        alias = self.at(alias_at)
        is_reserved = alias.word in _ALSO_NO_ALIAS.get(self.dialect, ()) or _NO_ALIAS.fullmatch(alias.word)
        if alias.name and (alias_at == last + 2 or not is_reserved):
            return TablePlace(first, last, schema, name, alias.name, alias_at + 1)
        return TablePlace(first, last, schema, name, "", last + 1)

    def _token(self, span: gate.Extent) -> Token:
        text = self.sql[span.start : span.end]
        word = ""
        name = ""
        if span.kind == "symbol":
            word = text
        elif span.kind in ("word", "field"):
            word = text.lower() if text.isascii() else text
            name = text
            if self.dialect == "postgres":
                name = text.encode().lower().decode()  # only ASCII letters, as the server does
        elif span.kind == "quoted" or (span.kind == "string" and self.dialect == "sqlite"):  # 'users' may be a name
            mark = text[-1]
            name = text[1:-1].replace(mark + mark, mark)
        if self.dialect == "postgres":
            name = name.encode()[:_POSTGRES_NAME_BYTES].decode(errors="ignore")  # the server ignores the rest
        return Token(span.kind, word, name, span.start, span.end)


@cache
def fold(name: str) -> str:
    """Equal for any two spellings that a server may take for one name."""
    letters = unicodedata.normalize("NFKD", name)
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).casefold()
