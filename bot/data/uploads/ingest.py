"""Runs in the confined child: turns one upload into tables and text files, inside a scratch folder."""

import gc
import re
import shutil
from collections import Counter
from pathlib import Path

from bot.data.uploads import archives, delimited, layout, names, tables, workbooks
from bot.data.uploads.archives import PackedFile
from bot.data.uploads.report import BadFile, ReportNotes
from bot.data.uploads.rows import Row
from bot.data.uploads.tables import NewTable
from bot.display.decoding import decode, plain_lines
from bot.display.texts import say
from bot.outpost.secret_files import holds_private_key, is_secret

# Colour codes, and the hole that a log starts with after it was truncated in use. They would make it look binary.
_NOT_TEXT = re.compile(rb"^\0+|\x1b\[[\d;:]*[mK]")
_MARKUP = re.compile(rb"\W*<(!doctype|html|table|\?xml)", re.I)


def ingest(name: str, scratch: str, folder: str, language: str, known_names: dict[str, list[str]]) -> dict[str, str]:
    """Reads the file `source` in `scratch`, and writes there what is to replace its like in the chat's `folder`."""
    gc.disable()  # millions of cells and no cycles: collecting would only cost time
    reader = _Reader(Path(scratch), Path(folder), language)
    data = Path(scratch, "source").read_bytes()
    try:
        if names.ARCHIVE.search(name):
            reader.read_archive(name, data)
        else:
            reader.read_file(name, data)
    except BadFile as refusal:
        return {"refusal": say(language, refusal.key, **refusal.values)}
    return {"report": reader.finish(name, known_names)}


class _Reader:
    def __init__(self, scratch: Path, folder: Path, language: str) -> None:
        self._scratch = scratch
        self._folder = folder
        self._language = language
        self._notes = ReportNotes(language)
        self._tables: list[NewTable] = []
        self._texts: list[tuple[str, str]] = []  # each with its file's name

    def read_archive(self, name: str, data: bytes) -> None:
        """A file that cannot be read is named, and the others are kept. A secret refuses the whole archive."""
        members = archives.unpack(name, data)
        if any(is_secret(member.path) or holds_private_key(member.data) for member in members):
            raise BadFile("upload_secret")
        refusals = []
        for member_name, member in zip(_short_names(members), members, strict=True):
            try:
                self.read_file(member_name, member.data)
            except BadFile as refusal:
                if refusal.key == "upload_secret":
                    raise
                refusals.append(refusal)
                cause = say(self._language, refusal.key, **refusal.values)
                self._notes.add("upload_left_packed", f"{member_name} ({cause})")
        if len(refusals) == len(members):
            raise refusals[0] if refusals else BadFile("upload_empty")

    def read_file(self, name: str, data: bytes) -> None:
        if names.BINARY.search(name) or names.ARCHIVE.search(name):
            raise BadFile("upload_not_text")
        if names.TABLE.search(name):
            self._tables += self._read_tables(name, data)
            return
        text = plain_lines(self._decode(data, saved=False))
        if holds_private_key(text.encode()):
            raise BadFile("upload_secret")
        self._texts.append((names.file_name(name), text))

    def finish(self, origin: str, known_names: dict[str, list[str]]) -> str:
        """Writes all that was read, and returns the report."""
        parts = []
        if self._tables:
            database = self._scratch / names.DATABASE
            if (self._folder / names.DATABASE).exists():
                shutil.copyfile(self._folder / names.DATABASE, database)
            table_names = names.unique(table.name for table in self._tables)
            named = [table._replace(name=name) for table, name in zip(self._tables, table_names, strict=True)]
            parts += tables.store(named, origin, database, known_names)
        file_names = names.unique(name for name, _ in self._texts)
        for name, (_, text) in zip(file_names, self._texts, strict=True):
            parts.append(self._write_text(name, text))
        parts.append("\n".join(self._notes.lines()))
        return "\n\n".join(parts).strip()

    def _write_text(self, name: str, text: str) -> str:
        (self._scratch / names.TEXTS).mkdir(exist_ok=True)
        (self._scratch / names.TEXTS / name).write_bytes(text.encode())
        lines = text.removesuffix("\n").count("\n") + 1
        report = say(self._language, "upload_text", name=name, lines=lines)
        if (self._folder / names.TEXTS / name).exists():
            report += "\n• " + say(self._language, "upload_text_replaced")
        return report

    def _read_tables(self, name: str, data: bytes) -> list[NewTable]:
        stem, _, suffix = name.lower().rpartition(".")
        # Exports often name a workbook .csv, or delimited text .xls.
        if workbooks.is_workbook(data):
            sheets = workbooks.read_sheets(data, self._notes)
            separator = ""
        elif suffix in ("csv", "tsv", "xls") and not _MARKUP.match(data[:200]):
            rows, separator = delimited.read_rows(self._decode(data, saved=True), self._scratch, self._notes)
            sheets = {"": rows}
        else:
            raise BadFile("upload_corrupt")

        found = {sheet: self._sheet_tables(sheet, rows, separator, len(sheets) == 1) for sheet, rows in sheets.items()}
        filled = [sheet for sheet in found if found[sheet]]
        if not filled:
            raise BadFile("upload_no_rows")
        stem = names.identifier(stem) or "upload"
        named = []
        for sheet in filled:
            table_name = f"{stem}_{names.identifier(sheet) or 'sheet'}" if len(filled) > 1 else stem
            named += [table._replace(name=table_name) for table in found[sheet]]
        return named

    def _sheet_tables(self, sheet: str, rows: list[Row], separator: str, only_sheet: bool) -> list[NewTable]:
        found = []
        for part in layout.stacked_tables(rows):
            notes = ReportNotes(self._language)
            if columns := layout.read_table(part, separator, notes, only_sheet):
                found.append(NewTable(sheet, columns, notes))
            elif len(part) == len(rows):
                self._notes.add("upload_no_table", sheet)
            else:
                for row in part:
                    self._notes.add_row("upload_footer" if found else "upload_titles", *row)
        return found

    def _decode(self, data: bytes, saved: bool) -> str:
        text, encoding = decode(_NOT_TEXT.sub(b"", data), saved=saved)
        if not text.strip():
            raise BadFile("upload_empty")
        if text.count("\0") + text.count("\ufffd") > len(text) / 5:
            raise BadFile("upload_not_text")
        damage = text.find("\ufffd")
        if damage >= 0:
            self._notes.add("upload_damaged", text[max(damage - 15, 0) : damage + 15])
        sample = re.search(r"[^\0-\x7f][^\r\n]{0,15}", text)
        if sample and not encoding.startswith("UTF"):
            self._notes.add("upload_guessed_encoding", f"{encoding} ({sample[0]})")
        else:
            self._notes.add("upload_encoding", encoding)
        return text


def _short_names(members: list[PackedFile]) -> list[str]:
    """Each file's own name. Files that share one keep their folders in it, as in web1_app.log."""
    counts = Counter(names.base_name(member.path) for member in members)
    short = []
    for member in members:
        name = names.base_name(member.path)
        short.append(name if counts[name] == 1 else re.sub(r"[/\\]", "_", member.path))
    return short
