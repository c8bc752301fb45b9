"""Puts a subquery without its secrets in the place of each table whose secrets a statement could reach.

The server then resolves `*`, whole rows, aliases and column lists itself, and finds nothing hidden behind them.
A statement that names each column that it reads, and no hidden one, runs as it was written.
"""

import re
from dataclasses import dataclass, field

from bot.data.sql.gate import READ_ONLY, QueryRefused
from bot.data.sql.hiding.paths import refuse_hidden_keys
from bot.data.sql.hiding.patterns import HOW_TO_OPEN
from bot.data.sql.hiding.secrecy import ALL_QUERIES, ROW_IDS, Secrecy, names_a_row, reaches_unnamed_columns
from bot.data.sql.hiding.swaps import Swap, swapped
from bot.data.sql.statement import Statement, fold

# These reach rows without naming their table in a FROM clause.
RAW = re.compile(
    r"(table|schema|database)_to_xml\w*|pg_toast\w*|sqlite_(dbpage|stat[34])|innodb_ft_index_\w+"
    r"|stats_(buckets|top_?n)"  # TiDB's statistics
)
WRITES = {"insert", "update", "delete", "merge"}
MYSQL_PLANS = {"explain", "describe", "desc", "analyze"}


@dataclass(frozen=True)
class Rewritten:
    sql: str
    left_out: list[str] = field(default_factory=list)  # the columns that its `*` lacks
    masked: list[str] = field(default_factory=list)  # the columns in which some values read as a mask


def without_hidden(statement: Statement, secrecy: Secrecy) -> Rewritten:
    _refuse_other_routes(statement, secrecy)
    if statement.word(0) == "show" and "(" not in statement.words:  # only a subquery could read rows
        return Rewritten(statement.sql)
    if statement.unclear:
        _refuse_if_any_name_has_secrets(statement, secrecy)
    if _is_write(statement):
        _check_write(statement, secrecy)
        return Rewritten(statement.sql)
    if statement.dialect == "mysql" and statement.word(0) in MYSQL_PLANS:
        _refuse_plans_of_views(statement, secrecy)
    swaps = _swaps(statement, secrecy)
    if not swaps:
        return Rewritten(statement.sql)
    _refuse_hidden_columns(statement, swaps)
    _refuse_changed_meaning(statement, swaps, secrecy)
    left_out = {
        f"{swap.place.name}.{name}" for swap in swaps if _is_taken_whole(statement, swap) for name in swap.hidden
    }
    masked = {f"{swap.place.name}.{mask.column.name}" for swap in swaps for mask in swap.masks if mask.is_certain}
    return Rewritten(swapped(statement, swaps), sorted(left_out), sorted(masked))


def _refuse_other_routes(statement: Statement, secrecy: Secrecy) -> None:
    names = {token.name for token in statement.tokens if token.kind != "string"}
    if statement.dialect == "sqlite":
        names |= {place.name for place in statement.places}
    for name in names:
        if RAW.fullmatch(fold(name)):
            raise QueryRefused(f"{name} can show hidden columns, so it is closed.")
        is_narrowed = name == "pg_stat_statements" and name not in statement.calls
        if secrecy.is_held and ALL_QUERIES.fullmatch(name) and not is_narrowed:
            raise QueryRefused(f"{name} shows the queries of other databases, which this person may not read.")
    if statement.words[:3] == ["show", "create", "user"]:
        raise QueryRefused("that would show the account's password hash, which is hidden. Use SHOW GRANTS.")
    refuse_hidden_keys(statement, secrecy.rules)


def _is_write(statement: Statement) -> bool:
    """Only EXPLAIN of a write gets far: the engine refuses to run one."""
    if statement.word(0) == "select":
        return False
    return any(word in WRITES and statement.word(index + 1) != "(" for index, word in enumerate(statement.words))


def _check_write(statement: Statement, secrecy: Secrecy) -> None:
    """A plan's estimates could tell whether a guess at a hidden value is right."""
    if statement.word(0) in WRITES:
        raise QueryRefused(READ_ONLY)
    reads_other_tables = {"select", "table", "using"} & set(statement.words) or any(
        word == "from" and statement.word(index - 1) != "delete" for index, word in enumerate(statement.words)
    )
    secrecy.lookup.load(statement.names)
    hidden = {fold(column) for name in statement.names for column in secrecy.hidden(name)}
    if statement.word(0) != "explain" or reads_other_tables or hidden & set(map(fold, statement.names)):
        _refuse_if_any_name_has_secrets(statement, secrecy)


def _refuse_plans_of_views(statement: Statement, secrecy: Secrecy) -> None:
    """MySQL reads a row that a key picks out while it plans, and prints that row's values in the plan's conditions."""
    if not {"select", "table"} & set(statement.words):  # it only lists a table's columns
        return
    for view in secrecy.lookup.reached(statement):
        if not view.body:
            continue
        hidden = {fold(column) for place in view.body.places for column in secrecy.hidden(place.name)}
        if hidden & set(map(fold, view.body.names)):
            raise QueryRefused(
                f"the view {view.name} uses hidden columns, whose values a plan can show. "
                "Explain a query of its tables instead."
            )


def _refuse_if_any_name_has_secrets(statement: Statement, secrecy: Secrecy) -> None:
    secrecy.lookup.load(statement.names)
    for name in sorted(statement.names):
        tables = secrecy.lookup.named(name)
        masks = [mask for table in tables for mask in secrecy.masks_of(table, [each.name for each in table.columns])]
        if masks or secrecy.hidden(name):
            raise QueryRefused(
                f"{name} has hidden columns, so it takes only a plain SELECT: no braces, a space after each "
                "number, and quotes around a name that starts with a digit or $."
            )


def _swaps(statement: Statement, secrecy: Secrecy) -> list[Swap]:
    secrecy.lookup.load([place.name for place in statement.places])
    named = set(map(fold, statement.names))
    swaps = []
    for place in statement.places:
        table = secrecy.lookup.meant(place)
        if not table:
            continue
        hidden = secrecy.hidden(place.name)
        masks = secrecy.row_masks(statement, place)
        names_one = named & (set(map(fold, hidden)) | secrecy.hidden_row_ids(place.name))
        if masks or names_one or (hidden and reaches_unnamed_columns(statement, place, table)):
            swaps.append(Swap(place, table, hidden, masks))
    return swaps


def _is_taken_whole(statement: Statement, swap: Swap) -> bool:
    if statement.has_star or statement.word(swap.place.first - 1) == "table":
        return True
    names_a_result = swap.place.name in statement.aliases  # as in `count(*) as users`
    return not names_a_result and names_a_row(statement, swap.place, swap.table)


def _refuse_hidden_columns(statement: Statement, swaps: list[Swap]) -> None:
    """The name would not leak, but it could find another table's column, or give a puzzling error."""
    owners = {fold(name) for swap in swaps for name in (swap.place.name, swap.place.alias)}
    hidden = {fold(column) for swap in swaps for column in swap.hidden}
    declared = {index for place in statement.places for index in range(place.first, place.after)}
    how_to_open = HOW_TO_OPEN
    if any(swap.table.definition == "" for swap in swaps):
        how_to_open += " So is a view's column that may be a renamed credential, until the owner grants SHOW VIEW."
    for index, token in enumerate(statement.tokens):
        is_anothers = statement.word(index - 1) == "." and fold(statement.at(index - 2).name) not in owners
        if fold(token.name) in hidden and statement.is_column(index) and not is_anothers and index not in declared:
            raise QueryRefused(
                f"the column {token.name} is hidden: it cannot be selected, filtered, joined or sorted on. "
                f"{how_to_open} Leave it out, and tell the user. "
                f"If another table's {token.name} is meant, put that table's name before it."
            )


def _refuse_changed_meaning(statement: Statement, swaps: list[Swap], secrecy: Secrecy) -> None:
    """None of these would leak, but beside a subquery they could give a wrong answer."""
    for swap in swaps:
        if swap.place.alias and statement.word(swap.place.after) == "(":
            raise QueryRefused(f"{swap.place.name} has hidden columns, so a column list would rename the wrong ones.")
    tables = {fold(swap.place.name) for swap in swaps}
    columns = {fold(column.name) for table in secrecy.lookup.tables(statement) for column in table.columns}
    row_ids = ROW_IDS.get(statement.dialect, set()) - columns
    for index, token in enumerate(statement.tokens):
        if fold(token.name) in tables and statement.words[index + 1 : index + 3] == ["as", "("]:
            raise QueryRefused(f"{token.name} is a table with hidden columns. Give the WITH query another name.")
        if token.word == "natural" or (fold(token.name) in row_ids and statement.is_column(index)):
            raise QueryRefused(f"{token.name.upper()} cannot be used here, beside hidden columns. Name the columns.")
