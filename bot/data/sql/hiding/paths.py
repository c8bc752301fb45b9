"""A document's credentials are masked by their keys. This finds where a statement takes a value without its key."""

import re
from collections.abc import Iterator

from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.documents import SPREADS
from bot.data.sql.hiding.patterns import HOW_TO_OPEN, HidingRules
from bot.data.sql.statement import Statement, fold
from bot.masking.names import describes_a_credential

_TAKES_KEYS = re.compile(r".*extract_path(_text)?|json_extract(_string)?|json_value|fetchval|slice_array")
_LISTS_KEYS = re.compile(r"jsonb?_object_keys|[as]keys")
_GIVES_A_TYPE = re.compile(r"jsonb?_typeof")
_MAKES_COLUMNS = re.compile(r"(jsonb?_)?(to|populate)_record(set)?")  # a column for each key
_PATH = re.compile(r"((strict|lax) +)?\$[.\[*]")
_ENDS_IN_ANY_KEY = re.compile(
    r"((strict|lax) +)?\$.*((\.\*|\*\*)(\{[^}]*\})?(\[[^\]]*\])*( *\?.*)?|\.keyvalue\(\)\.value)"
)
_NO_KEYS = (
    "gives values without their keys, so a credential could not be hidden. Select the whole object, or list its keys "
    "and name those that you need."
)

Finding = tuple[int, str]  # a token's index, and why it is refused


def refuse_hidden_keys(statement: Statement, rules: HidingRules) -> None:
    for _, why in _findings(statement, rules):
        raise QueryRefused(why)


def unkeyed_tokens(stored: Statement, rules: HidingRules) -> list[int]:
    """For a view or a generated column. Its text cannot be rewritten, so a call such as json_each counts too."""
    spreads = [index for index in range(len(stored.tokens)) if _is_call(stored, index, SPREADS)]
    return spreads + [index for index, _ in _findings(stored, rules)]


def _findings(statement: Statement, rules: HidingRules) -> Iterator[Finding]:
    yield from _named_keys(statement, rules)
    yield from _unnamed_keys(statement)


def _named_keys(statement: Statement, rules: HidingRules) -> Iterator[Finding]:
    """As in `->> 'password'` and `'$.token[0]'`, or in `key = 'password'` beside json_each."""
    operands = {index for place in _places_of_keys(statement) for index in place}
    spreads = _calls(statement, SPREADS)
    makes_columns = _calls(statement, _MAKES_COLUMNS)
    for index, token in enumerate(statement.tokens):
        text = statement.string(index)
        keys = re.findall(r"[\w-]+", text)
        if _PATH.match(text) or (index in operands and text.startswith(("{", "/"))):
            is_hstore_list = text.startswith("{") and statement.word(index - 2) == "-"
            if not is_hstore_list and _ends_in_a_fact(text, keys):
                continue
        elif text and (index in operands or spreads):
            keys = keys[-1:]
        else:
            keys = [token.name] if makes_columns and statement.is_column(index) else []
        for key in filter(rules.hides_field, keys):
            yield index, f"the key {key} is hidden. {HOW_TO_OPEN} Leave it out, and tell the user."


def _ends_in_a_fact(path: str, keys: list[str]) -> bool:
    """As `$.credentials.user` does."""
    return bool(keys) and path.rstrip('"}').endswith(keys[-1]) and describes_a_credential(keys[-1])


def _unnamed_keys(statement: Statement) -> Iterator[Finding]:
    """What stands for every key, and cannot be given a masked document."""
    for index, token in enumerate(statement.tokens):
        if _ENDS_IN_ANY_KEY.fullmatch(statement.string(index)):
            yield index, f"the path {statement.string(index)} {_NO_KEYS}"
        if statement.dialect != "postgres":
            continue
        if token.word == "%" and statement.word(index + 1) in ("%", "#"):  # hstore as an array
            yield index, f"the operator %{statement.word(index + 1)} {_NO_KEYS}"
        is_field = statement.word(index - 1) == "." and statement.word(index + 1) != "("
        if is_field and token.name in statement.calls and SPREADS.fullmatch(token.name):
            yield index, f"(…).{token.name} {_NO_KEYS}"
    if _calls(statement, _LISTS_KEYS):
        for place in _places_of_keys(statement):
            is_named = any(statement.at(index).kind in ("string", "number") for index in place)
            if not is_named and not _gives_only_a_type(statement, place.start):
                yield place.start, f"looking up each listed key {_NO_KEYS} json_each and each() work too."


def _gives_only_a_type(statement: Statement, key: int) -> bool:
    """As `jsonb_typeof(props -> k)` does."""
    depth = statement.depths[key]
    opening = next((index for index in reversed(range(key)) if statement.depths[index] < depth), 0)
    return _is_call(statement, opening - 1, _GIVES_A_TYPE)


def _places_of_keys(statement: Statement) -> Iterator[range]:
    """The tokens after each arrow, in each subscript, and after the document in a call that takes keys."""
    for index, word in enumerate(statement.words):
        before = statement.word(index - 1)
        if word == ">" and before in ("-", ">", "#") and statement.word(index + 1) != ">":
            yield _operand(statement, index + 1)
        elif word == "[" and before != "array" and statement.word(index + 1) != "]":
            yield _operand(statement, index)
        elif _is_call(statement, index, _TAKES_KEYS) and index + 2 < len(statement.tokens):
            yield from statement.items(index + 2, statement.closing(index + 1))[1:]


def _operand(statement: Statement, start: int) -> range:
    while statement.word(start) in (")", "array"):  # the parenthesis ends OPERATOR(public.->)
        start += 1
    if statement.word(start) in ("(", "["):
        return range(start, statement.closing(start))
    return range(start, start + 1)


def _is_call(statement: Statement, index: int, names: re.Pattern[str]) -> bool:
    return statement.word(index + 1) == "(" and bool(names.fullmatch(fold(statement.at(index).name)))


def _calls(statement: Statement, names: re.Pattern[str]) -> bool:
    return any(names.fullmatch(fold(name)) for name in statement.calls)
