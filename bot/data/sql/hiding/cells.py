"""Masks the secrets that are left in a result: those that no table's definition gives away."""

import re
from collections.abc import Collection, Iterator

from bot.data.sql.driver import Moment, Number, Row
from bot.data.sql.hiding.masks import holds_a_setting, names_a_setting
from bot.data.sql.hiding.patterns import HidingRules
from bot.masking import MASK, is_credential_name, mask_value

_LOCKED_FIELD = re.compile(r"(?m)^( *\d+: len \d+; hex ).*$")  # InnoDB's status prints each field of a locked row
_ACCOUNT_HASH = re.compile(r"( (?:IDENTIFIED BY PASSWORD|USING) )(?:PASSWORD\()?'[^']*'")  # in MariaDB's SHOW GRANTS


def masked_by_name(
    rows: Iterator[Row], rules: HidingRules, aliases: Collection[str], tables: Collection[str]
) -> Iterator[Row]:
    """Masks under a credential's name, be that a column's or the next cell's. The query's own aliases prove nothing."""
    header = next(rows)
    yield header
    columns = [str(name) for name in header]
    opened = {name for name in columns if rules.shown.match_by_name(name) or rules.shown.match(tables, name)}
    closed = {index: name for index, name in enumerate(columns) if name not in opened}
    secret = [index for index, name in closed.items() if is_credential_name(name) and name not in aliases]
    names = [index for index, name in enumerate(columns) if names_a_setting(name)]
    values = [index for index, name in closed.items() if holds_a_setting(name)]
    for row in rows:
        for index in secret:
            row[index] = _masked(columns[index], row[index])
        for index in values:
            for name in [row[each] for each in names if each != index]:
                if isinstance(name, str) and not isinstance(row[index], Number) and is_credential_name(name):
                    row[index] = _masked(name, row[index])
        yield row


def masked_status(row: Row) -> Row:
    """For MySQL's SHOW, whose text can quote any column of any row."""
    return [_without_quotations(cell) for cell in row]


def _masked(name: str, cell: str | bytes | None) -> str | bytes | None:
    if isinstance(cell, bytes):
        return MASK
    if cell is None or isinstance(cell, Moment):
        return cell
    masked = mask_value(name, cell)
    return cell if masked == cell else masked  # an unchanged number stays a Number


def _without_quotations(cell: str | bytes | None) -> str | bytes | None:
    if not isinstance(cell, str) or isinstance(cell, Number | Moment):
        return cell
    cell = _LOCKED_FIELD.sub(rf"\1{MASK}", cell)
    if cell.startswith("GRANT "):
        return _ACCOUNT_HASH.sub(rf"\1'{MASK}'", cell)
    return cell
