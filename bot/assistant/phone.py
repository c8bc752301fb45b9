"""A result that a person asked for directly, as a chat shows it."""

import csv
import io
from dataclasses import replace

from bot.agent.tools import Result
from bot.assistant.answers import data
from bot.data.sql.sheets import csv_cell
from bot.display.blocks import Attachment, Block, Table, Text
from bot.display.results import PLAIN_NUMBER, preview, readable
from bot.display.texts import say


def on_phone(result: Result, language: str, name: str = "result") -> tuple[list[Block], list[Attachment]]:
    """Amounts are grouped. A wide result is its first rows, and a file that has all of them exactly."""
    if result.table is None:
        return data(result, language), list(result.files)
    table = readable(result.table)
    blocks = data(replace(result, table=table), language)
    first_rows = preview(table)
    if not first_rows:
        return blocks, list(result.files)
    note = Text(say(language, "rows_previewed", n=len(first_rows.rows)), "italic")
    return [first_rows, *blocks[1:], note], [*result.files, Attachment(f"{name}.csv", as_csv(result.table))]


def as_csv(table: Table) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(csv_cell, table.columns))
    for row in table.rows:
        writer.writerow(csv_cell([cell] if cell and PLAIN_NUMBER.fullmatch(cell) else cell) for cell in row)
    return file.getvalue().encode("utf-8-sig")
