"""A query's rows, made easy to read on a phone. No digit that counts is dropped."""

import re

from bot.display.blocks import Table, clip
from bot.display.tables import grid

PREVIEW_CELLS = 40
PREVIEW_CHARS = 200
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,37})(\.\d+)?", re.ASCII)
_KEY = re.compile(r"(^|[\W_])([upg]?id|no|sn|code|at|ts|epoch|timestamp|version|port|phone|zip)\)?$|[号码]$|版本")
_PERIOD = re.compile(r"year|yr|month|week|day|date|[年月日]")
_YEAR_FIRST = re.compile(r"(19|20)\d\d(\d\d){0,2}(\.\d+)?")
_AMOUNT = re.compile(
    r"(^|[\W_])(n|count|cnt|sum|avg|total|amount|revenue|sales|cost|price|profit|balance|qty|quantity|orders|users"
    r"|rows|bytes|size|[dm]au|[pu]v|gmv)($|[\W_])|(数|量|额|收入|流水|合计)$"
)


def readable(table: Table) -> Table:
    """2388.0000 reads as 2,388. A whole number may be an id or a year, so it is grouped only under an amount's name."""
    names = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in table.columns]
    columns = [_column(name, cells) for name, *cells in zip(names, *table.rows, strict=True)]
    return Table(table.columns, [list(row) for row in zip(*columns, strict=True)])


def _column(name: str, cells: list[str | None]) -> list[str | None]:
    values = [cell for cell in cells if cell is not None]
    is_amount = _AMOUNT.search(name) or any("." in value for value in values)
    is_key = _KEY.search(name) and not name.startswith(("count(", "sum("))
    is_period = _PERIOD.search(name) and all(map(_YEAR_FIRST.fullmatch, values))
    if is_key or is_period or not is_amount or not all(map(PLAIN_NUMBER.fullmatch, values)):
        return cells
    needed = max((len(value.partition(".")[2].rstrip("0")) for value in values), default=0)
    scale = needed and max(needed, 2)  # 1.10 may be money, or a code

    def grouped(value: str) -> str:
        whole, _, fraction = value.partition(".")
        sign = "-" if whole.startswith("-") else ""
        return f"{sign}{abs(int(whole)):,}.{fraction[:scale]}".rstrip(".")

    return [cell and grouped(cell) for cell in cells]


def preview(table: Table) -> Table | None:
    """The first rows of a result that would fill several screens with cards. None if it can be shown whole."""
    rows = table.rows[: max(1, PREVIEW_CELLS // max(1, len(table.columns)))]
    if len(rows) == len(table.rows) or grid(table):
        return None
    return Table(table.columns, [[cell and clip(cell, PREVIEW_CHARS) for cell in row] for row in rows])
