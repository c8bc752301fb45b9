"""What every catalogue is read into."""

from typing import NamedTuple

from bot.tools.sql.driver import quoted


class Relation(NamedTuple):
    name: str
    definition: str  # begins with the name


def spelt(name: str, mark: str = '"') -> str:
    """Quoted only if it is more than one plain word."""
    return name if name.isidentifier() else quoted(name, mark)


def relation(name: str, about: list[str | None], parts: list[str]) -> Relation:
    return Relation(name, f"{name}{remark('; '.join(filter(None, about)))} ({', '.join(parts)})")


def remark(text: str | None) -> str:
    return f" /* {' '.join(text.split())} */" if text else ""
