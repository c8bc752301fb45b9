"""What is shown of a reading under an alert. It has to fit a phone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot.agent.tools import Result
from bot.assistant.phone import as_csv, on_phone
from bot.display.blocks import Attachment, Block, Table, Text, clip
from bot.display.texts import say
from bot.oncall.incidents.brevity import condensed
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.verdicts import Verdict, lines_of
from bot.store.watches import Watch

MAX_LINES = 20
MAX_ROWS = 10
MAX_OPEN_COLUMNS = 8  # a wider row is folded
MAX_LINE_CHARS = 300


@dataclass(frozen=True)
class Evidence:
    blocks: list[Block] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)


def evidence_of(verdict: Verdict, watch: Watch, condition: Condition) -> Evidence:
    reading = verdict.reading
    if not reading.result:
        return Evidence()
    if condition.kind == "new_lines":  # the host has grouped them, if they were many
        return Evidence([Text(reading.result.text, "code"), *_cut_notice(reading.result, watch)])
    if reading.table:
        return _of_table(reading.result, reading.table, verdict, watch)
    if condition.numeric:  # the alert's text has the number
        return Evidence()
    if condition.kind == "not_empty":
        lines = lines_of(reading)
        return _of_lines([lines[number] for number in verdict.rows], reading.result, watch)
    return _of_lines(reading.result.text.split("\n"), reading.result, watch)


def report_of(verdicts: Sequence[Verdict], watch: Watch) -> Evidence:
    """Whole, since it was asked for as it is. Hosts with the same thing to show share it."""
    results = {}
    hosts = defaultdict(list)
    for verdict in verdicts:
        result = verdict.reading.result
        if result:
            results[result.text] = result
            hosts[result.text].append(verdict.reading.host)
    report = Evidence()
    for text, result in results.items():
        if any(hosts[text]):
            report.blocks.append(Text(", ".join(hosts[text]), "italic"))
        shown = _whole(result, watch)
        report.blocks.extend(shown.blocks)
        if not result.table:  # a table's footer says so itself
            report.blocks.extend(_cut_notice(result, watch))
        report.files.extend(shown.files)
    return report


def _whole(result: Result, watch: Watch) -> Evidence:
    blocks, files = on_phone(replace(result, host=""), watch.language, watch.name)
    return Evidence(blocks, files)


def _of_table(result: Result, table: Table, verdict: Verdict, watch: Watch) -> Evidence:
    rows = [table.rows[number] for number in verdict.rows] or table.rows
    notices: list[Block] = [Text(result.notice, "italic")] if result.notice else []
    if verdict.value and len(table.columns) == 1 and len(rows) == 1:  # the alert's text has the number
        return Evidence(notices, list(result.files))
    if len(rows) == 1 and len(table.columns) > MAX_OPEN_COLUMNS:
        return Evidence([_folded_row(table.columns, rows[0]), *notices], list(result.files))
    if len(rows) <= MAX_ROWS:
        return _whole(replace(result, table=Table(table.columns, rows)), watch)
    first = _whole(replace(result, table=Table(table.columns, rows[:MAX_ROWS]), files=(), notice=""), watch)
    more = Text(say(watch.language, "watch_more", shown=MAX_ROWS, count=len(rows)), "italic")
    everything = Attachment(f"{watch.name}.csv", as_csv(Table(table.columns, rows)))
    return Evidence([first.blocks[0], more, *notices], [*result.files, everything])


def _folded_row(columns: Sequence[str], row: Sequence[str | None]) -> Text:
    lines = []
    for name, cell in zip(columns, row, strict=True):
        if cell != "":
            lines.append(clip(f"{name}: {'NULL' if cell is None else cell}", MAX_LINE_CHARS))
    return Text("\n".join(lines), "collapsed")


def _of_lines(lines: Sequence[str], result: Result, watch: Watch) -> Evidence:
    """The first lines, and all of them as a file if that leaves anything out."""
    if not lines:
        return Evidence()
    distinct = condensed("\n".join(lines)).split("\n")  # before the cut, so that a count covers all the repeats
    shown = [clip(line, MAX_LINE_CHARS) for line in distinct[:MAX_LINES]]
    blocks: list[Block] = [Text("\n".join(shown), "code"), *_cut_notice(result, watch)]
    if shown == distinct:
        return Evidence(blocks)
    blocks.append(Text(say(watch.language, "watch_in_file", count=len(lines)), "italic"))
    return Evidence(blocks, [Attachment(f"{watch.name}.txt", "\n".join(lines).encode())])


def _cut_notice(result: Result, watch: Watch) -> list[Block]:
    if result.truncated:
        return [Text(say(watch.language, "watch_cut"), "italic")]
    return []
