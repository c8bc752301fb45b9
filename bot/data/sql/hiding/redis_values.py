"""Masks what Redis keeps under a credential's name, be that a key's, a field's or a setting's."""

import re
from typing import Any

from bot.data.sql.hiding.patterns import HidingRules
from bot.masking import MASK, is_credential_name, mask_value

_SETTINGS = ("requirepass", "masterauth", "primaryauth", "tls-key-file-pass", "tls-client-key-file-pass")
_ABOUT_IT = re.compile(r"count|counter|used|usage|total|ttl|expir\w*|attempts|errors|failures|stats|queue|jobs")
_COUNTS = re.compile(rf"{_ABOUT_IT.pattern}|rate\w*|limit\w*|quota|fail\w*|retr(y|ies)|.*tokens")
# In `session:<id>` or `token:<id>`, the key's own name is the secret.
_BEARER = re.compile(r"(?i)((?:token|sess|session|sid)s?[:_]+)(?=[\w.-]*\d)(?=[\w.-]*[a-z])[a-z\d][\w.-]{19,}")
_AUTHENTICATES = ("auth", "auth2", "hello", "setuser")


class RedisMask:
    def __init__(self, rules: HidingRules) -> None:
        self._rules = rules

    def is_secret_key(self, key: str) -> bool:
        """`token:42` holds a token, and `token:42:count` does not."""
        if self._rules.shown.match([""], key):
            return False
        parts = re.split("[:/|]", key)
        if _ABOUT_IT.fullmatch(parts[-1].lower()):
            return False
        return any(map(_names_credentials, [key, *parts]))

    def value(self, key: str, value: Any) -> Any:
        """A string, or one member of a list or a set."""
        is_a_count = _text(value).isdigit() and any(map(_COUNTS.fullmatch, re.split("[:/|]", key.lower())))
        return _masked(value) if self.is_secret_key(key) and not is_a_count else value

    def field(self, key: str, name: Any, value: Any) -> Any:
        """One field of a hash or of a stream's entry, or one setting."""
        field = _text(name)
        if self._rules.shown.match([key], field):
            return value
        if field in _SETTINGS or is_credential_name(field):
            return _masked(value)
        # The fields of `api_tokens` are tokens, but those of `token:42` mostly describe one.
        if _names_credentials(key.rpartition(":")[2]) or field.isdigit() or field.lower() in ("value", "data"):
            return self.value(key, value)
        return value

    def pairs(self, key: str, items: list[Any]) -> list[Any]:
        """Names and values in turn. A value may be such a list itself, as a stream's entry has."""
        masked = []
        for name, value in zip(items[::2], items[1::2], strict=True):
            if isinstance(value, list):
                masked += [name, self.entry(key, value)]
            else:
                masked += [name, self.field(key, name, value)]
        return masked

    def entry(self, key: str, entry: list[Any]) -> list[Any]:
        """A stream's entry is an id and a list of fields. Any other list is returned as it is."""
        if len(entry) == 2 and isinstance(entry[1], list):
            return [entry[0], self.pairs(key, entry[1])]
        return entry

    def key(self, key: bytes) -> bytes:
        name = _text(key)
        if self._rules.shown.match([""], name) or not _BEARER.search(name):
            return key
        return _BEARER.sub(rf"\1{MASK}", name).encode()

    def command(self, words: list[bytes]) -> list[bytes]:
        """A command in the slow log, up to the first word that names a credential."""
        shown = []
        for index, word in enumerate(words):
            shown.append(self.key(word))
            text = _text(word)
            is_secret = text.lower() in (*_SETTINGS, *_AUTHENTICATES) or self.is_secret_key(text)
            if is_secret and index + 1 < len(words):
                return [*shown, MASK.encode()]
        return shown


def _names_credentials(name: str) -> bool:
    """A key often has a plural for its name."""
    return is_credential_name(name) or is_credential_name(name.removesuffix("s"))


def _masked(value: Any) -> Any:
    if not isinstance(value, bytes):
        return value
    if mask_value("password", _text(value)) == _text(value):  # it is empty, or a switch
        return value
    return MASK.encode()


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
