"""Finds the table among the titles, units, totals and footers around it. Every row that it drops is named."""

import math
import re
from itertools import pairwise, zip_longest

from bot.data.uploads.columns import Column, decimal_mark, read_column
from bot.data.uploads.grids import Row
from bot.data.uploads.names import identifier, unique
from bot.data.uploads.report import Notes
from bot.data.uploads.values import Label, shape

TOP = 50  # rows in which the header is looked for
_VALUES = ("number", "date")
_SUM_OF = "([合总小]计(金额|数量|笔数)|(金额|数量|笔数)[合总小]计)"
_SURE_TOTAL = (
    r"(grand|sub|sous)[ -]?total[es]?|total g[eé]n[eé]ral|(zwischen|gesamt)(summe|ergebnis)"
    r"|[合总小共總] *[计計]|汇总|总和"
)
_TOTAL = re.compile(
    rf"(?=.{{1,100}}$)(?:(?P<sure>{_SURE_TOTAL})|totaa?l[est]?|sum(a|m[ae])?|gesamt|razem|итого|average|平均值?"
    r"|(?P<group>.+(?: total| ergebnis|[合总小]计|汇总)))\s*(?:[(（].*[)）])?[:：]?",
    re.I,
)
_TOTAL_WORD = re.compile(rf"(?i)(?P<sure>^{_SUM_OF}(\W元)?\W*$)|\btotals?\b|[合总小共總累]计|总[金额数收支]")
_PERIOD = re.compile(r"(19|20)\d\d(\.?(0[1-9]|1[0-2])([0-3]\d)?)?")
_REMARK = re.compile(r"[#*(（`]|-{3}|注|共|.*(:\s|:$|：)|(source|note|generated|exported|page|end of)\b|\d+ rows", re.I)
_UNIT = re.compile(r"[(\[（].*[)\]）]|units?|单位|-*", re.I)


def read_table(rows: list[Row], separator: str, notes: Notes, legacy: bool = False, alone: bool = True) -> list[Column]:
    """Returns no columns if there are no data rows. `alone`: the file has no other sheet, so one row may be data."""
    if not legacy:
        _label_periods(rows, notes)
    start = _titles(rows)
    start += 0 if legacy else _preamble(rows[start : start + TOP])
    for row in rows[:start]:
        notes.add_row("titles", *row)
    header, body = _header(rows[start:], notes, alone) if rows else ([], [])
    body = _without_totals(_without_footer(body, notes), notes, legacy)
    if not body:
        return []
    named = max(index for index, name in enumerate(header, 1) if name)
    for number, cells in body:
        if len(cells) < named or any(cells[named:]):
            notes.add_row("ragged", number, cells)
    grid = list(zip_longest(*(row.cells for row in body), fillvalue=""))
    kept = [(name or "", cells or [""] * len(body)) for name, cells in zip_longest(header, grid)]
    kept = [(name, cells) for name, cells in kept if name or any(cells)]
    names = unique(identifier(name) or f"column_{index}" for index, (name, _) in enumerate(kept, 1))
    numbers, mark = [row.number for row in body], decimal_mark(grid, separator)
    pairs = zip(names, kept, strict=True)
    columns = [read_column(name, cells, numbers, mark, not separator, notes) for name, (_, cells) in pairs]
    for index in sorted(_sums_of_the_rest(columns), reverse=True):
        notes.add_row("total_kept", *body[index])
    return columns


def _filled(row: Row) -> list[str]:
    return list(filter(None, row.cells))


def _values(row: Row) -> dict[int, str]:
    return {index: cell for index, cell in enumerate(row.cells) if shape(cell) in _VALUES}


def _are_periods(cells: list[str]) -> bool:
    """Such as 2025, 2026 or 202601, 202602, or a count such as 1, 2, 3."""
    counts = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    counting = len(counts) == len(cells) > 2 and all(b - a == 1 for a, b in pairwise(counts))
    return counting or all(_PERIOD.fullmatch(cell) or shape(cell) == "date" for cell in cells)


def _label_periods(rows: list[Row], notes: Notes) -> None:
    """Periods that stand over amounts, with no full row of names above them, are names themselves."""
    for index, (row, below) in enumerate(pairwise(rows[:TOP])):
        periods, under = _values(row), _values(below)
        amounts = [under[place] for place in periods if place in under]
        named = any(all(any(above.cells[place : place + 1]) for place in periods) for above in rows[:index])
        if not named and _are_periods([*periods.values()]) and not _are_periods(amounts):
            notes.add_row("period_header", *row)
            row.cells[:] = [Label(cell) if place in periods else cell for place, cell in enumerate(row.cells)]
            return


def _preamble(rows: list[Row]) -> int:
    """How many rows of notes, as wide as the table, stand above the row that names its numbers and dates."""
    for index, (row, below) in enumerate(pairwise(rows[1:]), 1):
        above, names, places = rows[index - 1], _filled(row), _values(below).keys()
        if any(len(places & _values(each).keys()) * 2 > len(places) for each in rows[:index]):
            break  # the data has begun
        fits = len(set(names)) == len(names) >= len(_filled(below)) and "missing" not in map(shape, names)
        is_plain = len(places) > 1 or (places and row.number > above.number + 1)  # one word over a number may be data
        if fits and is_plain and not _values(row) and not _is_units(row, below):
            return index - _groups(above, row)
    return 0


def _titles(rows: list[Row]) -> int:
    """How many rows stand above the header."""
    top = rows[:TOP]
    widths = [len(_filled(row)) for row in top]
    for index, row in enumerate(top[:-1]):
        width, first, later = widths[index], _filled(row)[0], range(index + 1, len(top))
        usual = sorted(widths[index + 1 :])[(len(later) * 3) // 4]
        wider_header = any(widths[i] > width and not _values(top[i]) for i in later)
        names_index = not row.cells[0] and all(top[index + 1].cells[: width + 1]) and usual == width + 1
        is_title = (
            (width == 1 and usual > 1 and not names_index)
            or (
                wider_header
                and not names_index
                and (width == 2 or width <= usual / 2)
                and not _groups(*top[index:][:2])
            )
            or (width <= 2 and first.endswith((":", "：")))
            or first.startswith(("# ", "```"))
        )
        if not is_title or (width > 1 and _starts_data(top[index:])):
            return index
    return max(len(top) - 1, 0)


def _starts_data(rows: list[Row]) -> bool:
    """Whether the first row, however few its names, stands right above wider rows of values."""
    return len(_filled(rows[1])) > 2 and bool(_values(rows[1])) and rows[1].number == rows[0].number + 1


def _groups(upper: Row, lower: Row) -> bool:
    """Whether `upper` holds names that span the columns of `lower`, as merged cells do."""
    pairs = list(zip_longest(upper.cells, lower.cells, fillvalue=""))
    starts = next(index for index, (name, _) in enumerate(pairs) if name)
    spans = any(name and not group for group, name in pairs[starts:])
    spread = any(group for group, _ in pairs[2:])
    return spans and spread and lower.number == upper.number + 1 and not _values(lower)


def _header(rows: list[Row], notes: Notes, alone: bool) -> tuple[list[str], list[Row]]:
    first, *body = rows
    header, repeats = first.cells, [first.cells]
    lone = alone and not all(map(_PERIOD.fullmatch, _values(first).values()))
    if _is_data(first, body[0]) if body else lone:
        notes.add_row("no_header", *first)
        return [f"column_{index}" if any(header[index - 1 :]) else "" for index in range(1, len(header) + 1)], rows
    if len(body) > 1 and _groups(first, body[0]) and _values(body[1]):
        lower = body.pop(0).cells
        notes.add_row("groups", *first)
        header, group = [], ""
        for above, name in zip_longest(first.cells, lower, fillvalue=""):
            group = above or group
            header.append(f"{group} {name}" if name and lower.count(name) > 1 else name or above)
        repeats.append(lower)
    if len(body) > 1 and _is_units(body[0], body[1]):
        notes.add_row("units_row", *body[0])
        repeats.append(body.pop(0).cells)
    for row in body:
        if row.cells in repeats:
            notes.add_row("repeated_header", row.number, row.cells[:2])
    return header, [row for row in body if row.cells not in repeats]


def _is_data(first: Row, second: Row) -> bool:
    def kind(cell: str) -> str:
        return "year" if re.fullmatch(r"(19|20)\d\d", cell) and not isinstance(cell, Label) else shape(cell)

    pairs = [(kind(above), kind(below)) for above, below in zip(first.cells, second.cells, strict=False)]
    alike = [above == below for above, below in pairs if below in (*_VALUES, "year")]
    return any(alike) and not any(above == "text" and below not in ("text", "missing") for above, below in pairs)


def _is_units(row: Row, below: Row) -> bool:
    pairs = [(cell, shape(under) in _VALUES) for cell, under in zip(row.cells, below.cells, strict=False)]
    fits = all(_UNIT.fullmatch(cell) or (over_value and shape(cell) == "text") for cell, over_value in pairs)
    return fits and not _values(row) and any(over_value for _, over_value in pairs)


def _without_footer(body: list[Row], notes: Notes) -> list[Row]:
    width = max((len(_filled(row)) for row in body[:TOP]), default=0)
    end = len(body)
    for index in range(len(body) - 1, max(len(body) - TOP, 0), -1):
        row, previous = body[index], body[index - 1]
        text, *rest = _filled(row)
        model = "".join(body[0].cells[row.cells.index(text) :][:1])
        if shape(text) != "text" or _TOTAL.fullmatch(text) or len(rest) >= max(width / 2, 1):
            break
        set_apart = row.number > previous.number + 1 or _TOTAL.fullmatch(_filled(previous)[0])
        alone = not rest and width > 1 and row.cells[0] and (set_apart or shape(model) in _VALUES)
        if alone or (_REMARK.match(text) and not _REMARK.match(model) and (width > 1 or text == "```")):
            end = index
    if end > 2 and 2 < len(names := _filled(body[end - 2])) < width and all("总" in name for name in names):
        end -= 2  # totals under a header of their own, as in a WeChat Pay bill
    for row in body[end:]:
        notes.add_row("footer", *row)
    return body[:end]


def _without_totals(body: list[Row], notes: Notes, legacy: bool) -> list[Row]:
    kept: list[Row] = []
    top = [_values(row) for row in body[:TOP]]
    valued = {place for values in top[:1] for place in values if 2 * sum(place in each for each in top) > len(top)}
    for row in body:
        first = next(filter(None, row.cells))
        word = None if legacy else _TOTAL_WORD.search(first)
        if word and (word["sure"] or row.cells.index(first) in valued) and _values(row):
            notes.add_row("totals", *row)  # the word is no name where a date or a number belongs
            continue
        labels = [match for cell in (*row.cells[:3], first) if cell and (match := _TOTAL.fullmatch(cell))]
        shapes = [shape(cell) for cell in row.cells] if labels else []
        if "number" in shapes:
            closes = row is body[-1] and kept and not labels[0]["group"]
            if shapes.count("text") == 1 and "date" not in shapes and (labels[0]["sure"] or closes):
                notes.add_row("totals", *row)
                continue
            notes.add_row("total_kept", *row)
        kept.append(row)
    return kept


def _sums_of_the_rest(columns: list[Column]) -> set[int]:
    """Finds a first or last row that is a total with no label, or with one that _TOTAL does not know."""
    found = set()
    for _, kind, values in columns:
        if kind.startswith(("BIGINT", "DECIMAL", "DOUBLE")):
            numbers = [float(value or 0) for value in values]
            if sum(map(bool, numbers)) > 2 and sorted(numbers) != [1, 2, 3] and (total := sum(numbers)):
                found |= {end for end in (0, -1) if math.isclose(total, 2 * numbers[end], rel_tol=1e-4)}  # rounding
    return found
