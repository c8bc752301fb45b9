"""What every catalogue is read into."""

import re
from dataclasses import dataclass, field, replace

from bot.data.sql.driver import quoted

NUMBER = re.compile(r"\d+(?:[_-]\d+)*")
FAMILY = 4  # fewer tables than this are listed one by one


@dataclass
class Relation:
    name: str  # as a query would write it
    columns: dict[str, str]  # with their types
    body: str  # the columns, keys and comments, in parentheses
    comment: str = ""
    rows: int = 0  # 0 if unknown
    size: str = "~{} rows"
    notes: list[str] = field(default_factory=list)
    sample: str = ""  # the table to read a few rows of; none where even that could be slow
    members: list[str] = field(default_factory=list)  # the tables that it stands for

    def heading(self, counted: bool = True) -> str:
        size = self.size.format(self.rows) if counted and (self.rows or "~" not in self.size) else ""
        return self.name + remark("; ".join(filter(None, [self.comment, *self.notes, size])))

    def definition(self, counted: bool = True) -> str:
        return f"{self.heading(counted)} {self.body}"


def folded(tables: list[Relation]) -> list[Relation]:
    """Tables of one shape whose names differ by a date or number become one: the last."""
    groups: dict[object, list[Relation]] = {}
    for table in tables:
        shape = NUMBER.sub("#", f"{table.name} {table.comment}"), *table.notes, *table.columns.items()
        groups.setdefault(shape, []).append(table)
    return [table for group in groups.values() for table in (group if len(group) < FAMILY else [_family(group)])]


def in_order(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def bare(name: str) -> str:
    """Without its schema and quotes."""
    last: str = re.findall(r'"(?:[^"]|"")*"|`(?:[^`]|``)*`|[^.]+', name)[-1]
    return last[1:-1].replace(last[0] * 2, last[0]) if last[0] in '"`' else last


def spelt(name: str, mark: str = '"') -> str:
    """Quoted only if it is more than one plain word."""
    return name if name.isidentifier() else quoted(name, mark)


def remark(text: str | None) -> str:
    return f" /* {' '.join(text.split()).replace('*/', '* /')} */" if text else ""


def _family(group: list[Relation]) -> Relation:
    group.sort(key=lambda table: in_order(table.name))
    filled = [table for table in group if table.rows] or group  # the newest may be made ahead of time
    return replace(
        group[-1],
        rows=sum(table.rows for table in group),
        size=max((table.size for table in group), key=len) + " in all",
        notes=[*group[-1].notes, f"the last of {len(group)} tables of this shape, from {group[0].name}"],
        sample=filled[-1].sample,
        members=[table.name for table in group],
    )
