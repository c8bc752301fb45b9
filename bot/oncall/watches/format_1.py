"""Format 1 kept a hash of a result as it was then shown. A watch's first run since is compared in that form."""

import hashlib
import itertools
import re
from decimal import Decimal

from bot.oncall.watches.checks import Reading

_MASKED_OTHERWISE = re.compile(
    r"(?i)\*\*\*|(pass|secret|token|key|auth|_pwd)\w{0,9}=|-[\w-]{0,9}(pass|secret|token|key)|://\S{1,400}@"
    r"|(mysql|mariadb|mongo|curl|sshpass|-cli).{0,300} -"
)


def differs(digest: str, reading: Reading) -> bool:
    """False also where it cannot be known."""
    forms = [f"(None, {reading.undecoded!r})"]
    if table := reading.result and reading.result.table:
        columns = [_forms(column) for column in zip(*table.rows, strict=True)]
        choices = itertools.islice(itertools.product(*columns), 256)
        forms = [
            f"(Table(columns={table.columns!r}, rows={[*map(list, zip(*each, strict=True))]!r}), None)"
            for each in choices
        ]
    hashes = [hashlib.sha256(form.encode()).hexdigest() for form in forms]
    return digest not in hashes and not _MASKED_OTHERWISE.search(forms[0])


def _forms(column: tuple[str | None, ...]) -> list[tuple[str | None, ...]]:
    """One with two decimals may be PostgreSQL's money, which had its signs."""
    if not any(column) or not all(re.fullmatch(r"-?\d+\.\d\d", cell) for cell in column if cell):
        return [column]
    return [column, tuple(cell and f"${Decimal(cell):,}".replace("$-", "-$") for cell in column)]
