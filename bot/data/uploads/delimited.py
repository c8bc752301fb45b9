"""From CSV and its kin to rows."""

import csv
import io
import re
from pathlib import Path

import duckdb

from bot.data.uploads.report import BadFile, ReportNotes
from bot.data.uploads.rows import Row, check_size, plain

SAMPLE_LINES = 300
SAMPLE_WIDTH = 20_000

_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.I)
_OTHER_SEPARATOR = re.compile(r'[;|，]|[^,\s"]"? *\t[\t ]*"?[^,\s"]')
_COMMA_IN_A_VALUE = re.compile(r'(?<=\d),(?=\d)|, (?!")')
_DECIMAL_COMMA = re.compile(r"-?[\d.]+(,\d+)?\s*")
_SNIFF = "select Delimiter, len(Columns) from sniff_csv(?, all_varchar = true, null_padding = true, comment = '')"


def read_rows(text: str, scratch: Path, notes: ReportNotes) -> tuple[list[Row], str]:
    """Returns the rows that hold anything, and the separator."""
    lines = io.StringIO(plain(text)).readlines()
    check_size(len(lines), 1)
    if declared := _DECLARATION.fullmatch(lines[0]):
        separator = declared[1]
        lines[0] = ""
    else:
        separator = _separator(lines, scratch)
    rows = _split(lines, separator)
    check_size(len(rows), max((len(row.cells) for row in rows), default=0))
    for row in rows:
        if any("\n" in cell and cell.count(separator) >= max(1, len(row.cells) - 1) for cell in row.cells):
            notes.add_row("upload_spanning", *row)
    return rows, separator


def _separator(lines: list[str], scratch: Path) -> str:
    """DuckDB finds it, but knows neither a column of decimal commas nor the Chinese comma."""
    top = [line for line in lines[:SAMPLE_LINES] if line.strip() and len(line) < SAMPLE_WIDTH]
    if not top:
        return ","
    if "," not in top[0] and top[1:] and all(map(_DECIMAL_COMMA.fullmatch, top[1:])):
        return ";"
    sample = scratch / "sample.csv"
    sample.write_text("".join(map(_without_inner_commas, top)), encoding="utf-8")
    try:
        with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as db:
            ((separator, width),) = db.execute(_SNIFF, [str(sample)]).fetchall()
    except duckdb.InvalidInputException:
        return ","
    is_stray = len(top) > 2 and sum(separator in line for line in top) == 1  # in a title, or in one value
    if width > 1 and not is_stray:
        return str(separator)
    if sum("，" in line for line in top) > len(top) / 2:
        return "，"
    return ","


def _without_inner_commas(line: str) -> str:
    """DuckDB takes the separator that gives most columns, so `1,234,567` or prose would outvote a semicolon."""
    if _OTHER_SEPARATOR.search(line):
        return _COMMA_IN_A_VALUE.sub("", line)
    return line


def _split(lines: list[str], separator: str) -> list[Row]:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    start = 0
    for written in reader:
        if reader.line_num > start + 1:  # a quote left open would swallow the rows after it
            try:
                list(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            except csv.Error:
                raise BadFile("upload_open_quote", number=start + 1) from None
        cells = [cell.strip() for cell in written]
        if any(cells):
            rows.append(Row(start + 1, cells))
        start = reader.line_num
    return rows
