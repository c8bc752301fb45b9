"""Has the engine mask a JSON document or an hstore by its keys, before a call takes the values from their keys.

Every engine must read the patterns alike, and DuckDB cannot look ahead. So a first replacement marks the harmless
pairs, with white space that the second one does not accept.
"""

import re

from bot.data.sql.driver import literal
from bot.data.sql.hiding.patterns import HidingRules
from bot.data.sql.statement import Statement, fold
from bot.masking import MASK
from bot.masking.names import names_of_counts, names_of_forms

SQLITE_MASK = "pocketops_mask"  # the driver adds it, since SQLite has no regexp_replace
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
_MARKED = rf"\1\3\5{_MARK}\2\4\6"
_MASKED = rf'\1"{MASK}"'
_REPLACING = "{harmless}, {marked}, 'gi'), {secret}, {masked}, 'gi')"
_MASKED_DOCUMENT = {
    "postgres": ("regexp_replace(regexp_replace((", ")::text, " + _REPLACING + "::{kind}"),
    "duck": ("regexp_replace(regexp_replace((", ")::json::text, " + _REPLACING + "::json"),
    "sqlite": (f"{SQLITE_MASK}(json(", "), {harmless}, {secret})"),
}


def with_masked_documents(sql: str, engine: str, rules: HidingRules, remarks: dict[str, str]) -> str:
    endings = [pattern for name, pattern in _ENDINGS.items() if rules.hides_field(name)]
    if engine not in _MASKED_DOCUMENT or not endings:
        return sql
    texts = {"harmless": _harmless_pair(), "marked": _MARKED, "secret": _secret_pair(endings), "masked": _MASKED}
    literals = {name: literal(text, engine) for name, text in texts.items()}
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
        ending = after.format(**literals, kind=call["json"] or f"{schema}hstore")
        insertions.append((statement.at(document.stop - 1).end, ending))
        if call[0].endswith("_tree"):  # its rows for what was masked are missing, which no cell shows
            remarks["sql_masked_tree"] = call[0]
    for position, text in sorted(insertions, reverse=True):
        sql = sql[:position] + text + sql[position:]
    return sql


def masked_in_sqlite(document: str | None, harmless: str, secret: str) -> str | None:
    """As the two replacements do. Python's patterns are slower, so only a secret pair gets a second look."""
    if not document:
        return document
    lower = document.encode().lower().decode()  # of ASCII only, so that every place stays the same
    pieces = []
    copied_to = 0
    for pair in re.finditer(secret, lower):
        key_start = lower.rfind('"', 0, pair.start() + 1)
        value_start = pair.end(1)
        is_scalar = lower[value_start] not in "[{"
        if is_scalar and re.search(harmless, lower[key_start : pair.end() + 1]):
            continue
        pieces += [document[copied_to:value_start], f'"{MASK}"']
        copied_to = pair.end()
    return "".join(pieces) + document[copied_to:]


def _key_ending(endings: list[str]) -> str:
    """Also with up to two words after it, as in `secret_key_base`."""
    return rf"(?:{'|'.join(endings)})(?:[-_]?(?:{names_of_forms()})\d*){{0,2}}"


def _harmless_pair() -> str:
    """As in text: a count, a small number that is no password, or a switch. Each is split before its sign."""
    not_passwords = _key_ending([pattern for name, pattern in _ENDINGS.items() if name != "password"])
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
    return rf'({_key_ending(endings)}"(?:\s*[ \t\n])?{_SIGN})(?:{value})'
