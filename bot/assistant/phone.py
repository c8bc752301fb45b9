"""A result that a person asked for directly, as a chat shows it."""

import csv
import io
from dataclasses import replace

from bot.agent.tools import Result
from bot.assistant.answers import data
from bot.data.sql.sheets import csv_cell
from bot.display.blocks import Attachment, Block, Text
from bot.display.results import PLAIN_NUMBER, preview, readable
from bot.display.texts import say


def on_phone(result: Result, language: str, name: str = "result") -> tuple[list[Block], list[Attachment]]:
    """Amounts are grouped. A wide result is its first rows, and a file that has all of them exactly."""
    table = result.table and readable(result.table)
    blocks = data(replace(result, table=table), language)
    if not (result.table and table and (first := preview(table))):
        return blocks, list(result.files)
    writer = csv.writer(file := io.StringIO())
    writer.writerow(map(csv_cell, result.table.columns))
    for row in result.table.rows:
        writer.writerow(csv_cell([cell] if cell and PLAIN_NUMBER.fullmatch(cell) else cell) for cell in row)
    note = Text(say(language, "rows_previewed", n=len(first.rows)), "italic")
    return [first, *blocks[1:], note], [*result.files, Attachment(f"{name}.csv", file.getvalue().encode("utf-8-sig"))]
