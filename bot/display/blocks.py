"""What the bot can show a person, on any front end."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Marked:
    """Words of a Text that are a link, or a time that an app may show in its reader's own zone."""

    words: str
    url: str = ""
    at: float = 0


@dataclass(frozen=True)
class Text:
    """Only "markdown" and "answer" are parsed; an answer also folds what follows its conclusion."""

    text: str
    style: Literal["plain", "markdown", "answer", "code", "italic", "collapsed"] = "plain"
    marks: tuple[Marked, ...] = ()  # in the order of their words


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str | None]]  # None is SQL's NULL

    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.columns, self.rows]).encode()).hexdigest()


Block = Text | Table


@dataclass(frozen=True)
class Attachment:
    """A file for the person. A name that ends in .png is shown as a picture."""

    name: str
    data: bytes


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which JSON can carry and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def both_ends(text: str, limit: int) -> str:
    """The newest lines of a log are its last."""
    return text if len(text) <= limit else f"{text[: limit // 3]}\n…\n{text[-(limit * 2 // 3) :]}"


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
