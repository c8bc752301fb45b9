"""Runs in the confined child: turns one file into tables or a text file, inside a scratch folder."""

import csv
import gc
import re
import shutil
from pathlib import Path

import duckdb

from bot.data.uploads import grids, names
from bot.data.uploads.columns import Column
from bot.data.uploads.layout import read_table
from bot.data.uploads.report import Notes, Refusal
from bot.display.decoding import decode, plain_lines
from bot.display.texts import say
from bot.outpost.secret_files import holds_private_key

MAX_COLUMNS_SHOWN = 60  # in the whole report
Tables = dict[str, tuple[list[Column], Notes]]


def ingest(name: str, source: str, target: str, database: str, language: str, legacy: bool) -> dict[str, str]:
    """Writes `target`: the text as UTF-8, or a copy of `database` that has the new tables."""
    gc.disable()  # millions of cells and no cycles: collecting would only cost time
    data, notes = Path(source).read_bytes(), Notes(language)
    try:
        if names.TABLE.search(name):
            tables = _read_tables(name, data, notes, legacy)
            if Path(database).exists():
                shutil.copyfile(database, target)
            parts = _store(tables, name, Path(target), language)
        else:
            text = plain_lines(_decode(data, notes, saved=False))
            if not legacy and holds_private_key(text.encode()):
                raise Refusal("secret")
            Path(target).write_bytes(text.encode())
            lines = text.count("\n") + (not text.endswith("\n"))
            parts = [say(language, "upload_text", name=names.file_name(name), lines=lines)]
    except Refusal as refusal:
        return {"refusal": say(language, refusal.key, **refusal.values)}
    return {"report": "\n\n".join([*parts, "\n".join(notes.lines())]).strip()}


def _decode(data: bytes, notes: Notes, saved: bool) -> str:
    # Colour codes, and the hole that a log starts with after it was truncated in use, would make it look binary.
    text, encoding = decode(re.sub(rb"^\0+|\x1b\[[\d;:]*[mK]", b"", data), saved=saved)
    if text.count("\0") + text.count("\ufffd") > len(text) / 5 or not text.strip():
        raise Refusal("not_text" if text.strip() else "empty")
    if (damage := text.find("\ufffd")) >= 0:
        notes.add("damaged", text[max(damage - 15, 0) : damage + 15])
    if not encoding.startswith("UTF") and (sample := re.search(r"[^\0-\x7f][^\r\n]{0,15}", text)):
        notes.add("guessed_encoding", f"{encoding} ({sample[0]})")
    else:
        notes.add("encoding", encoding)
    return text


def _read_tables(name: str, data: bytes, notes: Notes, legacy: bool) -> Tables:
    stem, _, suffix = name.lower().rpartition(".")
    # Exports often name a workbook .csv, or delimited text .xls.
    if data.startswith((grids.ZIP, grids.OLE)):
        sheets, separator = grids.read_workbook(data, notes, legacy), ""
    elif suffix in ("csv", "tsv", "xls") and not re.search(rb"(?i)^\W*<(!doctype|html|table|\?xml)", data[:200]):
        rows, separator = grids.read_csv(_decode(data, notes, saved=True), legacy)
        sheets = {"": rows}
        for number, cells in rows:
            if any("\n" in cell and cell.count(separator) >= max(1, len(cells) - 1) for cell in cells):
                notes.add_row("spanning", number, cells)
    else:
        raise Refusal("corrupt")
    found = {}
    for sheet, rows in sheets.items():
        own = Notes(notes.language)
        if columns := read_table(rows, separator, own, legacy, alone=len(sheets) == 1):
            found[sheet] = columns, own
        else:
            notes.add("no_table", sheet)
    if not found:
        raise Refusal("no_rows")
    stem = names.identifier(stem) or "upload"
    wanted = [f"{stem}_{names.identifier(sheet) or 'sheet'}" for sheet in found] if len(found) > 1 else [stem]
    return dict(zip(names.unique(wanted), found.values(), strict=True))


def _store(tables: Tables, origin: str, database: Path, language: str) -> list[str]:
    """Returns each table's part of the report. A table's comment names its file, which may be sent again."""
    staged, parts = database.with_name("rows.csv"), []
    config = {"threads": "1", "memory_limit": "500MB", "autoinstall_known_extensions": "false"}
    with duckdb.connect(database, config={**config}) as db:
        for (old,) in db.execute("select table_name from duckdb_tables() where comment = ?", [origin]).fetchall():
            db.execute(f'drop table "{old}"')
        existing = {name for (name,) in db.execute("show tables").fetchall()}
        keywords = "select keyword_name from duckdb_keywords() where keyword_category in ('reserved', 'type_function')"
        reserved = {word for (word,) in db.execute(keywords).fetchall()}

        def spelled(name: str) -> str:
            return f'"{name}"' if name in reserved or name[0].isdigit() else name

        for table, (columns, notes) in tables.items():
            with staged.open("w", encoding="utf-8", newline="") as file:
                rows = zip(*(column.values for column in columns), strict=True)
                csv.writer(file, lineterminator="\n").writerows(rows)
            db.execute(
                f'create or replace table "{table}" as from read_csv(?, columns = ?, auto_detect = false, '
                """header = false, delim = ',', quote = '"', escape = '"', max_line_size = 64000000, """
                "buffer_size = 64000000)",
                [str(staged), {column.name: column.type for column in columns}],
            )
            db.execute(f'comment on table "{table}" is {duckdb.ConstantExpression(origin)}')
            key = "upload_table_replaced" if table in existing else "upload_table"
            listed = [f"  {spelled(column.name)}: {column.type.partition('(')[0].lower()}" for column in columns]
            heading = say(language, key, name=spelled(table), rows=len(columns[0].values))
            shown = notes.some(listed, max(MAX_COLUMNS_SHOWN // len(tables), 5), "\n")
            parts.append("\n".join([heading, shown, *notes.lines()]))
    return parts
