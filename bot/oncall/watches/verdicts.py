"""What is true at a place, given a reading and what the watch remembers. No I/O, and no words for the chat."""

import zlib
from dataclasses import dataclass, field
from decimal import Decimal

from bot.agent.tools import ToolError
from bot.oncall.watches.conditions import Condition
from bot.oncall.watches.levels import column_index, levels_of
from bot.oncall.watches.novelty import Row, first_found, fresh_rows
from bot.oncall.watches.readings import Reading
from bot.store.watches import PlaceMemory

RECENT_VALUES = 60
_TRUNCATED = "the result is truncated, so a change could go unseen. Aggregate it, or select less."


@dataclass
class Verdict:
    reading: Reading
    blind: str = ""  # why the place could not be judged, or not wholly
    breached: bool = False
    is_news: bool = False  # the breach has begun, has worsened, or is another one
    ended: bool = False  # the last run found trouble here, and this one none
    has_event: bool = False  # there are new lines, a change or a report to send
    value: str = ""  # the number that was judged
    rows: list[int] = field(default_factory=list)  # of the lines or rows that are the breach, the new ones first
    revision: int = 0


def judge(known: PlaceMemory, reading: Reading, condition: Condition, now: float) -> Verdict:
    """Also brings `known` up to date."""
    verdict = Verdict(reading, blind=reading.blind)
    if reading.result:
        _judge_result(verdict, known, condition, now)
    if verdict.breached and not known.breached:
        verdict.is_news = True
    if verdict.is_news:
        known.revision += 1
    verdict.revision = known.revision

    was_troubled = known.breached or known.blind
    verdict.ended = was_troubled and not verdict.breached and not verdict.blind
    if verdict.breached or not verdict.blind:  # a breach is not over just because it cannot be seen
        known.breached = verdict.breached
    if not known.breached:
        known.found = None
    known.blind = bool(verdict.blind)
    return verdict


def _judge_result(verdict: Verdict, known: PlaceMemory, condition: Condition, now: float) -> None:
    reading = verdict.reading
    match condition.kind:
        case "above" | "below":
            _judge_number(verdict, known, condition, now)
        case "not_empty":
            _judge_found(verdict, known, now)
        case "failing":
            verdict.breached = bool(reading.fault)
            verdict.is_news = verdict.breached and reading.fault != known.fault
            known.fault = reading.fault
        case "changed":
            _judge_change(verdict, known)
        case "new_lines":
            verdict.has_event = reading.new_lines > 0
            known.cursor = reading.cursor or known.cursor
        case "always":
            verdict.has_event = True


def _judge_number(verdict: Verdict, known: PlaceMemory, condition: Condition, now: float) -> None:
    try:
        levels = levels_of(verdict.reading, condition)
    except ToolError as error:
        verdict.blind = verdict.blind or str(error)
        return
    verdict.blind = verdict.blind or levels.doubt
    if not levels.found:
        return
    worst_first = sorted(levels.found, key=lambda each: condition.excess(each.number), reverse=True)
    worst = worst_first[0]
    verdict.value = worst.written
    verdict.rows = [each.row for each in worst_first if condition.excess(each.number) > 0]
    verdict.breached = bool(verdict.rows)
    known.values = [*known.values, (int(now), str(worst.number))][-RECENT_VALUES:]
    if verdict.breached:
        _note_level(verdict, known, condition, worst.number)
        _note_breaching_rows(verdict, known, condition, now)


def _note_level(verdict: Verdict, known: PlaceMemory, condition: Condition, level: Decimal) -> None:
    if not known.breached or known.level is None:
        known.level = level
    elif condition.worsened(known.level, level):
        known.level = level
        verdict.is_news = True


def _note_breaching_rows(verdict: Verdict, known: PlaceMemory, condition: Condition, now: float) -> None:
    """Of several rows, another one past the limit is news. A row is known by its first other column."""
    table = verdict.reading.table
    if not condition.column or not table or len(table.rows) < 2 or len(table.columns) < 2:
        return
    naming = 1 if column_index(table, condition.column) == 0 else 0
    rows = [[table.rows[number][naming] or ""] for number in verdict.rows]
    _note_rows(verdict, known, rows, [table.columns[naming]], now)


def _judge_found(verdict: Verdict, known: PlaceMemory, now: float) -> None:
    reading = verdict.reading
    columns = []
    if reading.table:
        columns = reading.table.columns
        rows = [[cell or "" for cell in row] for row in reading.table.rows]
    else:
        rows = [line.split() for line in lines_of(reading)]
    verdict.breached = bool(rows)
    if not rows:
        return
    count = len(rows)
    if reading.truncated:  # one more row stands for the part that is not shown
        rows.append([str(zlib.crc32(reading.digest.encode()))])
    fresh = {number for number in _note_rows(verdict, known, rows, columns, now) if number < count}
    verdict.rows = sorted(range(count), key=lambda number: number not in fresh)


def _note_rows(verdict: Verdict, known: PlaceMemory, rows: list[Row], columns: list[str], now: float) -> list[int]:
    if not known.found:
        known.found = first_found(rows, now)
        return []
    fresh = fresh_rows(known.found, rows, columns, now)
    if fresh:
        verdict.is_news = True
    return fresh


def _judge_change(verdict: Verdict, known: PlaceMemory) -> None:
    reading = verdict.reading
    if reading.table and reading.truncated:
        verdict.blind = verdict.blind or _TRUNCATED
    if verdict.blind:
        return
    verdict.has_event = known.digest not in ("", reading.digest)
    known.digest = reading.digest


def lines_of(reading: Reading) -> list[str]:
    return [line for line in reading.output.split("\n") if line.strip()]
