"""Folds what follows an answer's conclusion, so that on a phone the conclusion is not scrolled out of sight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bot.telegram.render.runs import Mark, Run

MIN_FOLDED_CHARS = 300  # Telegram shows the first three lines of a fold, so folding less saves nothing

Kind = Literal["prose", "heading", "item", "table"]

_FOLD = Mark("expandable_blockquote")


@dataclass(frozen=True)
class Piece:
    """A paragraph, a list's item, a table or the like."""

    kind: Kind
    gap: Run  # between it and the piece before
    runs: list[Run]

    @property
    def text(self) -> str:
        return "".join(run.text for run in self.runs)

    @property
    def introduces_the_next(self) -> bool:
        is_bold_title = all(Mark("bold") in run.marks for run in self.runs if run.text) and len(self.text) < 12
        return self.kind == "heading" or is_bold_title or self.text.rstrip().endswith((":", "："))


def joined(pieces: Sequence[Piece]) -> list[Run]:
    runs: list[Run] = []
    for piece in pieces:
        if runs:
            runs.append(piece.gap)
        runs += piece.runs
    return runs


def folded(pieces: Sequence[Piece]) -> list[Run]:
    shown = _conclusion_length(pieces)
    rest = pieces[shown:]
    if sum(len(piece.text) for piece in rest) < MIN_FOLDED_CHARS:
        return joined(pieces)
    return [*joined(pieces[:shown]), Run(rest[0].gap.text), *map(_in_fold, joined(rest))]


def _conclusion_length(pieces: Sequence[Piece]) -> int:
    """The first piece with all that it introduces. A table is what was asked for, so none is ever folded."""
    tables = [place for place, piece in enumerate(pieces) if piece.kind == "table"]
    length = max(tables, default=0) + 1
    while length < len(pieces):
        last = pieces[length - 1]
        list_goes_on = last.kind == "item" and pieces[length].kind == "item"
        if not (last.introduces_the_next or list_goes_on):
            break
        length += 1
    return length


def _in_fold(run: Run) -> Run:
    """Telegram allows no quote inside another."""
    marks = [mark for mark in run.marks if mark.type != "blockquote"]
    return Run(run.text, (_FOLD, *marks))
