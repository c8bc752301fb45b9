"""Formatted text before it is cut into messages: runs of text, each with its marks."""

from typing import NamedTuple

from bot.display.blocks import Table
from bot.display.tables import cards, grid


class Mark(NamedTuple):
    type: str  # of a Bot API entity
    url: str = ""
    language: str = ""
    unix_time: int = 0
    date_time_format: str = ""


class Run(NamedTuple):
    text: str
    marks: tuple[Mark, ...] = ()  # outermost first


BOLD = Mark("bold")


def marked(runs: list[Run], mark: Mark) -> list[Run]:
    """Wraps the runs in a mark where Telegram allows it: no mark inside itself, and only a quote around code."""

    def takes(run: Run) -> bool:
        is_code = any(each.type in ("code", "pre") for each in run.marks)
        return mark not in run.marks and (mark.type == "blockquote" or not is_code)

    return [Run(run.text, (mark, *run.marks)) if takes(run) else run for run in runs]


def table_runs(table: Table) -> list[Run]:
    if text := grid(table):
        return [Run(text, (Mark("pre"),))]
    runs = []
    for title, *rest in filter(None, cards(table)):
        runs += [Run("\n\n"), Run(title, (BOLD,)), Run("".join(f"\n{line}" for line in rest))]
    return runs[1:]
