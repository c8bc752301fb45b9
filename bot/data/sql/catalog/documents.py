"""The keys of the JSON documents in a column. Their values are never shown."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from bot.data.sql.hiding.samples import is_hidden_value

MAX_KEYS = 25
MAX_DEPTH = 2
MAX_NAMES = 100  # an object with more keys is a map, whose keys are data

_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
_EMPTY = ("", "{}", "[]", "null")
_FIELD_NAME = re.compile(r"(?!.*\d{3})[^\W\d][\w-]{0,29}")  # not an id, an address or a token that serves as a key


def look_like_json(values: Collection[str]) -> bool:
    filled = [value for value in values if value.strip() not in _EMPTY]
    return bool(filled) and all(map(_OPENING.match, filled))


def keys_of(texts: list[str]) -> str:
    """The commonest, the outer ones first, as paths such as `device.os` and `items[].sku`."""
    from pydantic_core import from_json  # it reads a document that was cut short, but is slow to import

    counts: Counter[tuple[str, ...]] = Counter()
    for text in texts:
        try:
            document = from_json(text, allow_partial=True)
        except ValueError:
            continue
        counts.update(list(dict.fromkeys(_paths(document, ()))))
    paths = sorted(counts, key=lambda path: (len(path), -counts[path]))
    shown = ["".join(path).removeprefix(".") for path in paths[:MAX_KEYS]]
    if len(paths) > MAX_KEYS:
        shown.append("…")
    return ", ".join(shown)


def _paths(value: object, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    step = "[]." if isinstance(value, list) else "."
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict) or len(item) > MAX_NAMES:
            continue
        for key, inner in item.items():
            if _FIELD_NAME.fullmatch(key) and not is_hidden_value(key):
                path = (*above, step + key)
                yield path
                if len(path) < MAX_DEPTH:
                    yield from _paths(inner, path)
