"""Where a statement names tables. In doubt a name counts as a table's, which can fail a query but never leak one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.data.sql import gate

_LEADS = ("from", "join", "straight_join", "table")
_ENDS = ("select", "where", "group", "having", "order", "limit")  # reserved on every engine
_ODD_NAME = re.compile(r"(?<![\w$])[0-9$][\w$\x80-\U0010ffff]*")  # MySQL reads 2024_users as one name


class Token(NamedTuple):
    word: str  # a symbol, or an unquoted word in lower case
    name: str  # what it would name, if it can be a name
    start: int
    end: int


class Statement:
    def __init__(self, sql: str, dialect: str) -> None:
        self.sql, self.dialect = sql, dialect
        spans = list(gate.spans(sql, dialect))
        self.tokens = [self._token(*span) for span in spans]
        self.words = [token.word for token in self.tokens]
        self.names = {token.name for token in self.tokens if token.name}
        self.names |= {name for name in _ODD_NAME.findall(sql) if dialect == "mysql" and not name.isdigit()}
        # The servers differ on where 1where or $from ends.
        self.unclear = "{" in self.words or any(
            (kind == "number" or sql[start:end] == "$") and after.start == end and after.word and after.name
            for (kind, start, end), after in zip(spans, self.tokens[1:], strict=False)
        )

    def word(self, index: int) -> str:
        return self.words[index] if 0 <= index < len(self.words) else ";"

    def tables(self) -> Iterator[tuple[int, int]]:
        """The first and last token of each `schema.table`."""
        in_from, expected = [False], False  # the former for each open parenthesis
        for index, (word, name, start, _) in enumerate(self.tokens):
            if expected and word == ".":
                raise gate.Refused(f"cannot tell which table is meant at: {self.sql[start : start + 30]}")
            if name and (expected or self.word(index - 1) == "in"):  # SQLite has `x IN table`
                last = index
                while self.word(last + 1) == "." and last + 2 < len(self.tokens):
                    last += 2
                yield index, last
            if word == "(":
                in_from.append(expected)
            elif word == ")":
                in_from = in_from[:-1] or [True]
            elif word in _LEADS:
                in_from[-1] = True
            elif word in _ENDS and self.word(index - 1) not in (".", "@", "as", "for", "within"):
                in_from[-1] = False
            if word not in ("(", "only", "lateral"):
                expected = word in _LEADS or (word == "," and in_from[-1])

    def takes_whole_rows(self) -> bool:
        stars = [index for index, word in enumerate(self.words) if word == "*"]
        starred = any(self.word(index - 1) == "." or self.word(index + 1) in ("from", ",") for index in stars)
        in_table = any(self.word(first - 1) == "in" for first, _ in self.tables())
        return starred or in_table or "natural" in self.words

    def _token(self, kind: str, start: int, end: int) -> Token:
        text = self.sql[start:end]
        word = text.lower() if kind in ("word", "field", "symbol") and text.isascii() else ""
        name = ""
        if kind == "quoted" or (kind == "string" and self.dialect == "sqlite"):  # which takes 'users' for a name
            name = text[1:-1].replace(text[-1] * 2, text[-1])
        elif kind in ("word", "field"):
            word, name = word or text, text
            if self.dialect == "postgres":
                name = text.encode().lower().decode()  # only ASCII letters, as the server does
        if self.dialect == "postgres":
            name = name.encode()[:63].decode(errors="ignore")  # the server ignores the rest
        return Token(word, name, start, end)
