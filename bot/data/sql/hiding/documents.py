"""Has the engine mask a JSON document or an hstore by its keys, before a call takes the values from their keys.

Every engine must read the patterns alike, and DuckDB cannot look ahead. So a first replacement marks the harmless
pairs, with white space that the second one does not accept.
"""

import re

from bot.data.sql.driver import SQLITE_REPLACE, literal
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.statement import Statement, fold
from bot.masking import MASK
from bot.masking.names import names_of_counts

DEEPEST = 8  # the levels of lists and objects that a credential's value may have

SPREADS = re.compile(r"(?P<json>jsonb?)_(each|each_text|tree)|each|[as]vals|hstore_to_(array|matrix)")
# A name, and how the keys of its kind end.
_ENDINGS = {
    "password": "pass(?:words?|wd|phrase|code)(?:_?hash)?|pwd|_pass|密码|口令",
    "pass": '"pass',
    "secret": "secret|密钥",
    "token": "token|jwt|令牌",
    "api_key": "(?:api|access|secret|private|app|auth|sign|signing|encryption|license|master|ssh)[-_]?keys?",
    "recovery_codes": "(?:recovery|backup)[-_]?codes",
    "authorization": "authorization|credentials?",
    "cookie": "cookie",
}
_MARK = "\r"  # directly before the sign
_SIGN = r"(?::|=>)\s*"
_CHARACTER = r'(?:[^"\\]|\\.)'
_MASKED_DOCUMENT = {
    "postgres": ("regexp_replace(regexp_replace((", ")::text, {marking}, 'gi'), {masking}, 'gi')::{kind}"),
    "duck": ("regexp_replace(regexp_replace((", ")::json::text, {marking}, 'gi'), {masking}, 'gi')::json"),
    "sqlite": (f"{SQLITE_REPLACE}({SQLITE_REPLACE}(json(", "), {marking}), {masking})"),
}


def with_masked_documents(sql: str, engine: str, rules: HidingRules) -> str:
    endings = [pattern for name, pattern in _ENDINGS.items() if rules.hides_field(name)]
    if engine not in _MASKED_DOCUMENT or not endings:
        return sql
    marking = _arguments(_harmless_pair(), rf"\1\3\5{_MARK}\2\4\6", engine)
    masking = _arguments(_secret_pair(endings), rf'\1"{MASK}"', engine)
    before, after = _MASKED_DOCUMENT[engine]
    statement = Statement(sql, "postgres" if engine == "duck" else engine)
    insertions = []
    for index, token in enumerate(statement.tokens):
        call = SPREADS.fullmatch(fold(token.name))
        if not call or statement.word(index + 1) != "(" or statement.word(index + 2) in (")", ";"):
            continue
        schema = f"{statement.text(index - 2)}." if statement.word(index - 1) == "." else ""
        document = statement.items(index + 2, statement.closing(index + 1))[0]
        insertions.append((statement.at(document.start).start, before))
        ending = after.format(marking=marking, masking=masking, kind=call["json"] or f"{schema}hstore")
        insertions.append((statement.at(document.stop - 1).end, ending))
    for position, text in sorted(insertions, reverse=True):
        sql = sql[:position] + text + sql[position:]
    return sql


def _arguments(pattern: str, replacement: str, engine: str) -> str:
    return f"{literal(pattern, engine)}, {literal(replacement, engine)}"


def _harmless_pair() -> str:
    """As in text: a count, a small number that is no password, or a switch. Each is split before its sign."""
    not_passwords = "|".join(pattern for name, pattern in _ENDINGS.items() if name != "password")
    values_by_key = {
        f'["_-](?:{names_of_counts()})': r"-?[.\d]+",
        not_passwords: r"-?\d{1,5}(?:\.\d+)?",
        "[a-z]": "true|false",  # hstore has them in quotes
    }
    pairs = [rf'((?:{key})"\s*)({_SIGN}(?:"(?:{value})"|(?:{value})[\s,}}]))' for key, value in values_by_key.items()]
    return "|".join(pairs)


def _secret_pair(endings: list[str]) -> str:
    """The key and its sign are the group. An empty text, list or object is no secret."""
    flat = rf'[^\[\]{{}}"]|"{_CHARACTER}*"'
    inside = flat
    for _ in range(DEEPEST - 1):
        inside = rf"{flat}|[\[{{](?:{inside})*[\]}}]"
    value = rf'"{_CHARACTER}+"|-?\d[-+.e\d]*|[\[{{](?:{inside})+[\]}}]'
    return rf'((?:{"|".join(endings)})"(?:\s*[ \t\n])?{_SIGN})(?:{value})'
