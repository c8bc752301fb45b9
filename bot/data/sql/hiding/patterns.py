"""Which columns are hidden by their names, and which others perhaps should be."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from bot.data.sql.statement import fold
from bot.masking import is_credential_name

# Where the servers keep the secrets of accounts, their own and other servers'.
ACCOUNTS = (
    "pg_authid.rolpassword", "pg_shadow.passwd", "*pg_user_mapping*.umoptions", "user_mapping_options.option_value",
    "pg_subscription.subconninfo", "pg_hba_file_rules.options", "user.authentication_string", "global_priv.priv",
    "user.user_attributes", "servers.options",
)  # fmt: skip
# Where the servers keep values of other tables' columns.
STATISTICS = (
    "pg_stats*.most_common_*", "pg_stats*.*histogram*", "pg_statistic.stavalues*", "pg_statistic_ext_data.std*",
    "column_stats.m??_value", "column_stats.histogram", "column_statistics.histogram", "*_locks.lock_data",
)  # fmt: skip
HOW_TO_OPEN = "Credentials always are, unless the owner lists one in DATABASE_SHOW, and so is what DATABASE_HIDE lists."
_SWITCH = re.compile(r"(?i)(bool(ean)?|tinyint)\b")
_MYSQL_ONLY = ("user", "global_priv", "servers")  # an application may have tables of these names too
_PERSONAL = re.compile(
    r"(^|_)(salt|(tele|cell)?phone|mobile|tel|e_?mail|ssn|id_?(card|no|number)|passport|iban|cvv|(bank|credit)_?card"
    r"|card_?(no|number)|real_?name|birth_?(day|date))(_?(hash|digest|md5|enc|no|num|number|address|\d))?$"
    r"|手机号|电话|身份证|银行卡|邮箱|真实姓名"
)


class ColumnPatterns:
    """`table.column`, with wildcards. A lone column is meant in every table, and a table in every schema."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._pairs = [pair for entry in entries for pair in _pairs(entry)]

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def match(self, tables: Collection[str], column: str) -> bool:
        """Whether the column is meant in any of these tables."""
        for table_pattern, column_pattern in self._pairs:
            if fnmatchcase(fold(column), column_pattern) and _is_among(table_pattern, tables):
                return True
        return False

    def match_by_name(self, column: str) -> bool:
        """Whatever the table. An entry for one whole table says nothing of any name."""
        patterns = [pattern for table, pattern in self._pairs if pattern != "*" or table == "*"]
        return any(fnmatchcase(fold(column), pattern) for pattern in patterns)


class HidingRules:
    """DATABASE_HIDE always hides. What is hidden by default can be opened with DATABASE_SHOW."""

    def __init__(self, hide: Iterable[str] = (), show: Iterable[str] = ()) -> None:
        self.listed = ColumnPatterns(hide)
        self.shown = ColumnPatterns(show)
        self._accounts = ColumnPatterns(ACCOUNTS)
        self._statistics = ColumnPatterns(STATISTICS)

    def hides(self, tables: Collection[str], column: str, schema: str = "", kind: str = "") -> bool:
        """`kind` is the column's type. A switch holds no credential, though it be named `secret` or `pass`."""
        if self.listed.match(tables, column):
            return True
        if self.shown.match(tables, column) or _SWITCH.match(kind):
            return False
        if is_credential_name(column) or self._statistics.match(tables, column):
            return True
        if schema != "mysql":
            tables = [table for table in tables if table not in _MYSQL_ONLY]
        return self._accounts.match(tables, column)

    def hides_field(self, name: str) -> bool:
        """For a name whose table is not known, such as a key in a JSON document."""
        return is_credential_name(name) and not self.shown.match_by_name(name)


def looks_personal(column: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", column).lower()
    return bool(_PERSONAL.search(name)) and not name.startswith(("is_", "has_"))


def proposal(columns: Iterable[tuple[str, str]], entries: Iterable[str] = ()) -> list[str]:
    """Entries for each (table, column) that looks personal, and is not hidden yet."""
    rules = HidingRules(entries)
    exposed = {column for table, column in columns if looks_personal(column) and not rules.hides([table], column)}
    return sorted({f"*.{column.lower()}" for column in exposed})


def advice(entries: Collection[str], columns: Collection[tuple[str, str]], whole: bool = True) -> list[str]:
    """For `doctor`: a better list and, if the columns are all that there are, the entries that hide nothing."""
    lines = []
    if whole:
        for entry in entries:
            patterns = ColumnPatterns([entry])
            if not any(patterns.match([table], column) for table, column in columns):
                lines.append(f"DATABASE_HIDE: {entry} matches no column that the bot can read. Check its spelling.")
    more = proposal(columns, entries)
    if more:
        better = ", ".join([*entries, *more])
        lines.append(f"Some columns look personal, and can reach the model. To hide them: DATABASE_HIDE={better}")
    return lines


def _pairs(entry: str) -> list[tuple[str, str]]:
    """A pattern for the table and one for the column, for each way to read an entry."""
    plain = re.sub(r"[\"'`\[\]“”‘’]", "", fold(entry))
    plain = plain.replace("%", "*").replace("。", ".")
    plain = re.sub(r"\s*\.\s*", ".", plain)
    readings = {plain}
    for piece in plain.split():  # a space may be part of a name, or stand for a comma
        if "." in piece or "." not in plain:
            readings.add(piece)
    pairs = []
    for reading in readings:
        parts = ["*", *reading.split(".")]
        pairs.append((parts[-2], parts[-1]))
    return pairs


def _is_among(pattern: str, names: Collection[str]) -> bool:
    return any(fnmatchcase(fold(name), pattern) for name in names)
