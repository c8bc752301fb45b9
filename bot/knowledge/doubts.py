"""Which saved reports may rest on a fact. A needless doubt costs one tap, and a missed one sends a wrong figure."""

import re
from collections.abc import Sequence

from bot.knowledge.words import terms
from bot.store.knowledge import Fact, Report

# Nearly every query has these, so to share one says nothing.
_SQL_WORDS = terms(
    "all asc avg between case cast count date desc distinct else end group having id inner join left like limit max "
    "min null order over sum then union when"
).keys() - {"order"}  # also the stem of `orders`, so ORDER BY is taken out by itself
_ORDER_BY = re.compile(r"\border\s+by\b", re.IGNORECASE)
_TABLE_OR_COLUMN = re.compile(r"[A-Za-z]\w+[._][A-Za-z]\w|\b[a-z]_\w", re.ASCII)


def resting_on(old: Fact, new: Fact | None, reports: Sequence[Report]) -> list[Report]:
    """For a fact that is replaced by the new one, or with none, deleted."""
    if old.host or (new and (new.text, new.database) == (old.text, old.database)):
        return []
    databases = {old.database, new.database} if new else {old.database}
    candidates = [report for report in reports if "" in databases or report.database in databases]
    text = f"{old.text} {new.text}" if new else old.text
    words = {term for term in terms(text) if term and term not in _SQL_WORDS}
    if sharing := [report for report in candidates if words & _words_of(report)]:
        return sharing
    if _TABLE_OR_COLUMN.search(text):
        return []
    # "Revenue leaves out testers" names nothing that a query would. Any report written under it may follow it.
    return [report for report in candidates if report.database == old.database and report.id > old.id]


def _words_of(report: Report) -> set[str]:
    return set(terms(f"{report.name} {_ORDER_BY.sub(' ', report.sql)}"))
