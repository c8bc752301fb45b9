"""Which columns DATABASE_HIDE names, and which it perhaps should."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import cache

# Where the servers keep values of other tables' columns.
STATISTICS = (
    "pg_stats*.most_common_*", "pg_stats*.*histogram*", "pg_statistic.stavalues*", "pg_statistic_ext_data.std*",
    "column_stats.m??_value", "column_stats.histogram", "column_statistics.histogram", "*_locks.lock_data",
)  # fmt: skip
_PERSONAL = re.compile(
    r"(^|_)(pass(word|wd)?|pwd|salt|secret|token|(api|private|access|secret)_?key|(tele|cell)?phone|mobile|tel|e_?mail"
    r"|ssn|id_?(card|no|number)|passport|iban|cvv|(bank|credit)_?card|card_?(no|number)|real_?name|birth_?(day|date))"
    r"(_?(hash|digest|md5|enc|no|num|number|address|\d))?$|密码|密钥|手机号|电话|身份证|银行卡|邮箱|真实姓名"
)


class Patterns:
    """`table.column`, with wildcards. A lone column is hidden in every table, and a table in every schema."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.pairs: list[tuple[str, str]] = []
        for entry in entries:
            plain = re.sub(r"[\"'`\[\]“”‘’]", "", fold(entry)).replace("%", "*").replace("。", ".")
            plain = re.sub(r"\s*\.\s*", ".", plain)
            for piece in {plain, *plain.split()}:  # a space may be part of a name, or stand for a comma
                *_, table, column = f"*.{piece}".split(".")
                if piece == plain or "." in piece or "." not in plain:
                    self.pairs.append((table, column))

    def hides(self, tables: Collection[str], columns: Collection[str]) -> bool:
        """Whether any of these columns would be hidden in any of these tables."""
        return any(_among(table, tables) and _among(column, columns) for table, column in self.pairs)


def looks_personal(column: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", column).lower()
    return bool(_PERSONAL.search(name)) and not re.match("(is|has)_", name)


def proposal(columns: Iterable[tuple[str, str]], entries: Iterable[str] = ()) -> list[str]:
    """Entries for each (table, column) that looks personal, and that these do not hide yet."""
    hides = Patterns(entries).hides
    return sorted(
        {f"*.{name.lower()}" for table, name in columns if looks_personal(name) and not hides([table], [name])}
    )


def advice(entries: Collection[str], columns: Collection[tuple[str, str]], whole: bool = True) -> list[str]:
    """For `doctor`: a better list and, if the columns are all that there are, the entries that hide nothing."""
    lines = []
    for entry in entries if whole else ():
        hides = Patterns([entry]).hides
        if not any(hides([table], [column]) for table, column in columns):
            lines.append(f"DATABASE_HIDE: {entry} matches no column that the bot can read. Check its spelling.")
    if more := proposal(columns, entries):
        better = ", ".join([*entries, *more])
        lines.append(f"Some columns look personal, and can reach the model. To hide them: DATABASE_HIDE={better}")
    return lines


@cache
def fold(name: str) -> str:
    """Equal for any two spellings that a server may take for one name."""
    return "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)).casefold()


def _among(pattern: str, names: Collection[str]) -> bool:
    return any(fnmatchcase(fold(name), pattern) for name in names)
