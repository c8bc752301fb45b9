"""Finds the rows that add up other rows, and so would be counted twice. Some say so, and the sums betray the rest."""

import math
import re
from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

from bot.data.uploads.columns import Column
from bot.data.uploads.report import ReportNotes
from bot.data.uploads.rows import TOP, Row
from bot.data.uploads.values import shape

ROUNDING = 1e-4  # how far a total may be from the sum, as a share of it
UNLIKELY_DIGITS = 3  # a row seldom equals the sum of the others to so many digits by chance

_SURE = (
    r"(grand|sub|sous)[ -]?total[es]?|total g[eé]n[eé]ral|(zwischen|gesamt)(summe|ergebnis)"
    r"|[合总小共總] *[计計]|汇总|总和"
)
_LIKELY = r"totaa?l[est]?|sum(a|m[ae])?|gesamt|razem|итого|average|平均值?"
_OF_A_GROUP = r".+(?: total| ergebnis|[合总小]计|汇总)"
LABEL = re.compile(
    rf"(?=.{{1,100}}$)(?:(?P<sure>{_SURE})|{_LIKELY}|(?P<group>{_OF_A_GROUP}))\s*(?:[(（].*[)）])?[:：]?", re.I
)
_SUM_OF = re.compile(r"([合总小]计(金额|数量|笔数)|(金额|数量|笔数)[合总小]计)(\W元)?\W*")
_WORD = re.compile(r"\btotals?\b|[合总小共總累]计|总[金额数收支]", re.I)
_HINT = re.compile(
    rf"{_WORD.pattern}|\b(all|overall|sum|combined|alle|insgesamt|всего)\b|^[全总總]|所有|整体|합계", re.I
)
_AVERAGE = re.compile(r"average|平均", re.I)


class SummedRows(NamedTuple):
    """Places in a table's body."""

    totals: set[int]
    doubtful: set[int]


def without_named_totals(body: list[Row], notes: ReportNotes) -> list[Row]:
    """Drops the rows whose words leave no doubt."""
    value_places = _usual_value_places(body[:TOP])
    closing = len(body)  # from here on, each row has a label such as Total or Average
    while closing > 1 and _label(body[closing - 1]):
        closing -= 1
    if closing == 1 and _label(body[0]):
        closing = max(len(body) - 1, 1)
    kept = []
    for index, row in enumerate(body):
        if _is_named_total(row, value_places, closes=index >= closing):
            notes.add_row("upload_totals", *row)
        else:
            kept.append(row)
    return kept


def find_by_sums(body: list[Row], columns: list[Column]) -> SummedRows:
    """`columns` hold the cells of `body`, typed."""
    amounts = [[float(value or 0) for value in column.values] for column in columns if column.is_numeric]
    labelled = [index for index, row in enumerate(body) if _label(row) and "number" in map(shape, row.cells)]
    totals = _adding_up(labelled, body, amounts, set(), least_parts=1)

    hinted = [index for index, row in enumerate(body) if index not in totals and _HINT.search(row.filled()[0])]
    totals |= _adding_up(hinted, body, amounts, totals, least_parts=2)

    # Many tables leave a label out where it repeats, so rows without one are totals only if they all add up.
    unlabelled = [index for index in _without_words(columns) if index not in totals]
    if len(_adding_up(unlabelled, body, amounts, totals, least_parts=2)) == len(unlabelled):
        totals.update(unlabelled)

    doubtful = set(labelled)
    for end in {0, len(body) - 1} - totals:
        summed = [column for column in amounts if _is_sum_of_the_rest(end, column, totals)]
        if any(_is_unlikely(column, end) for column in summed) and _has_one_word_at_most(body[end]):
            totals.add(end)
        elif summed:
            doubtful.add(end)
    return SummedRows(totals, doubtful - totals)


def _label(row: Row) -> re.Match[str] | None:
    for cell in (*row.cells[:3], row.filled()[0]):
        if cell and (label := LABEL.fullmatch(cell)):
            return label
    return None


def _usual_value_places(top: list[Row]) -> set[int]:
    """The columns that hold a number or a date in the first row, and in most."""
    values = [row.values() for row in top]
    if not values:
        return set()
    return {place for place in values[0] if sum(place in each for each in values) > len(values) / 2}


def _is_named_total(row: Row, value_places: set[int], closes: bool) -> bool:
    first = row.filled()[0]
    if _WORD.search(first) and row.values():
        stands_for_a_value = row.cells.index(first) in value_places
        if stands_for_a_value or _SUM_OF.fullmatch(first):
            return True
    label = _label(row)
    if not label or "number" not in map(shape, row.cells) or not _has_one_word_at_most(row):
        return False
    return bool(label["sure"]) or (closes and not label["group"])


def _has_one_word_at_most(row: Row) -> bool:
    """A row with a date, or with several words, is a record like the others."""
    shapes = [shape(cell) for cell in row.cells]
    return shapes.count("text") <= 1 and "date" not in shapes


def _without_words(columns: list[Column]) -> list[int]:
    """The rows that hold nothing but amounts, in a table that has more."""
    others = [column.values for column in columns if not column.is_numeric]
    return [index for index, cells in enumerate(zip(*others, strict=True)) if not any(cells)]


def _adding_up(
    suspects: list[int], body: list[Row], amounts: list[list[float]], known: Collection[int], least_parts: int
) -> set[int]:
    """The suspects that equal the sum of the whole table, or of the rows between them and the next suspect."""
    found: set[int] = set()
    if not suspects:
        return found
    left_out = {*suspects, *known}
    edges = [0, *suspects, len(body)]
    for column in amounts:
        parts = [0 if index in left_out else amount for index, amount in enumerate(column)]
        sums = [0, *accumulate(parts)]
        counts = [0, *accumulate(int(part != 0) for part in parts)]
        for previous, index, following in zip(edges, suspects, edges[2:], strict=False):
            for start, end in (0, len(body)), (previous, index), (index, following):
                count = counts[end] - counts[start]
                if count < least_parts or not column[index]:
                    continue
                expected = sums[end] - sums[start]
                if _AVERAGE.match(body[index].filled()[0]):
                    expected /= count
                if math.isclose(column[index], expected, rel_tol=ROUNDING):
                    found.add(index)
    return found


def _is_sum_of_the_rest(index: int, column: list[float], known: Collection[int]) -> bool:
    rest = [amount for place, amount in enumerate(column) if amount and place != index and place not in known]
    if len(rest) < 2 or sorted(column) == [1, 2, 3] or not column[index]:
        return False
    return math.isclose(column[index], sum(rest), rel_tol=ROUNDING)


def _is_unlikely(column: list[float], index: int) -> bool:
    """Whether chance is a poor reason for a row to equal the sum of the others. Among three rows it is a better one."""
    digits = len(f"{abs(column[index]):.6f}".replace(".", "").strip("0"))
    if len(column) == 3:
        return digits > UNLIKELY_DIGITS
    return digits >= UNLIKELY_DIGITS or len(column) > 6
