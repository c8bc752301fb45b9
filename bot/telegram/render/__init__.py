"""Turns blocks into Telegram messages. Formatting travels as entities, so no text is ever escaped or parsed again."""

from collections.abc import Sequence

from bot.display.blocks import Block, Marked, Table
from bot.display.tables import printable
from bot.telegram.render.chunks import Chunk, split
from bot.telegram.render.runs import Mark, Run, table_runs

__all__ = ["Chunk", "render"]

_MARKS = {
    "plain": (),
    "code": (Mark("pre"),),
    "italic": (Mark("italic"),),
    "collapsed": (Mark("expandable_blockquote"),),
}


def render(blocks: Sequence[Block]) -> list[Chunk]:
    """The blocks, a blank line apart, as messages that Telegram accepts. Blank blocks give none."""
    runs: list[Run] = []
    for block in map(_runs, blocks):
        if any(run.text.strip() for run in block):
            runs += [*block, Run("\n\n")]
    return split(runs)


def _runs(block: Block) -> list[Run]:
    if isinstance(block, Table):
        return table_runs(block)
    text = printable(block.text).strip("\n")
    if block.style in ("markdown", "answer"):
        from bot.telegram.render.markdown import markdown_runs  # slow to import, and not needed to start

        return markdown_runs(text, fold=block.style == "answer")
    style = _MARKS[block.style]
    runs = []
    for marked in block.marks:
        before, words, text = text.partition(marked.words)
        runs.append(Run(before, style))
        runs.append(Run(words, (*style, _mark(marked))))
    return [*runs, Run(text, style)]


def _mark(marked: Marked) -> Mark:
    if marked.url:
        return Mark("text_link", url=marked.url)
    return Mark("date_time", unix_time=int(marked.at), date_time_format="dt")  # a short date and a short time
