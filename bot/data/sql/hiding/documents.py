"""A document's credentials are masked by their keys. This covers the calls and paths that leave the keys behind."""

import re

from bot.data.sql.driver import SQLITE_REPLACE, literal
from bot.data.sql.gate import QueryRefused
from bot.data.sql.hiding.patterns import HOW_TO_OPEN, HidingRules
from bot.data.sql.statement import Statement, fold
from bot.masking import MASK

_SPREADS = re.compile(r"(?P<kind>jsonb?)_(each|each_text|tree)")  # each gives a row for each key
_TAKES_KEYS = re.compile(rf".*extract_path_text|{_SPREADS.pattern}")
_ENDS_IN_ANY_KEY = re.compile(r"((strict|lax) +)?\$.*(\.\*\*?(\{[^}]*\})?( *\?.*)?|\.keyvalue\(\)\.value)")
# A name, and how the keys of its kind end. Every engine must read these patterns alike.
_ENDINGS = {
    "password": 'pass(?:word|wd|phrase|code)(?:_?hash)?|pwd|["_]pass|密码|口令',
    "secret": "secret|密钥",
    "token": "token|jwt|令牌",
    "api_key": "(?:api|access|secret|private|app|auth|sign|signing|encryption|license|master)[-_]?key",
    "authorization": "authorization|credentials?",
    "cookie": "cookie",
}
_MASKED_DOCUMENT = {
    "postgres": ("regexp_replace((", ")::text, {pattern}, {mask}, 'gi')::{kind}"),
    "duck": ("regexp_replace((", ")::json::text, {pattern}, {mask}, 'gi')::json"),
    "sqlite": (f"{SQLITE_REPLACE}(json(", "), {pattern}, {mask})"),
}


def refuse_hidden_keys(statement: Statement, rules: HidingRules) -> None:
    """For a path that names such a key, as `->> 'password'` does, or that stands for every key."""
    extracts = any(_TAKES_KEYS.fullmatch(fold(name)) for name in statement.calls)
    for index in range(len(statement.tokens)):
        path = statement.string(index)
        if _ENDS_IN_ANY_KEY.fullmatch(path):
            raise QueryRefused(
                f"the path {path} gives values without their keys, so a credential could not be hidden. Select the "
                "whole object, or list its keys and name those that you need."
            )
        follows_an_arrow = statement.word(index - 1) == ">" and statement.word(index - 2) in ("-", ">", "#")
        is_subscript = statement.word(index - 1) == "[" and statement.word(index - 2) != "array"
        if not (follows_an_arrow or is_subscript or extracts or path.startswith("$.")):
            continue
        keys = re.findall(r"[\w-]+", path)
        if keys and rules.hides_field(keys[-1]):
            raise QueryRefused(f"the key {keys[-1]} is hidden. {HOW_TO_OPEN} Leave it out, and tell the user.")


def with_masked_documents(sql: str, engine: str, rules: HidingRules) -> str:
    """Has the engine mask each document before a call such as json_each spreads it into rows."""
    endings = [pattern for name, pattern in _ENDINGS.items() if rules.hides_field(name)]
    if engine not in _MASKED_DOCUMENT or not endings:
        return sql
    key_and_text = rf'((?:{"|".join(endings)})"\s*:\s*)"(?:[^"\\]|\\.)+"'
    pattern = literal(key_and_text, engine)
    mask = literal(rf'\1"{MASK}"', engine)
    before, after = _MASKED_DOCUMENT[engine]
    statement = Statement(sql, "postgres" if engine == "duck" else engine)
    insertions = []
    for index, token in enumerate(statement.tokens):
        call = _SPREADS.fullmatch(fold(token.name))
        if not call or statement.word(index + 1) != "(" or statement.word(index + 2) in (")", ";"):
            continue
        document = statement.items(index + 2, statement.closing(index + 1))[0]
        insertions.append((statement.at(document.start).start, before))
        ending = after.format(pattern=pattern, mask=mask, kind=call["kind"])
        insertions.append((statement.at(document.stop - 1).end, ending))
    for position, text in sorted(insertions, reverse=True):
        sql = sql[:position] + text + sql[position:]
    return sql
