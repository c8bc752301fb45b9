"""Masks whatever is written like a credential. It needs no list of secrets, and takes linear time."""

import re
from collections.abc import Iterable

from bot.masking.named import find_by_name
from bot.masking.names import Holds, what_it_holds
from bot.masking.shapes import Span, find_by_shape
from bot.masking.values import is_secret, looks_generated

MASK = "***"

_LINE_OF_A_SECRET = re.compile(r"\S(?:[^\r\n]*\S)?")
_RANDOM = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+_=-]{20,200}")


def mask_credentials(text: str) -> str:
    """Gives the same text if there are none, and always as many lines."""
    return masked(text, find_credentials(text))


def mask_value(name: str, value: str) -> str:
    """For a value that stands apart from its name, such as a field of a Redis hash."""
    if is_secret(value, what_it_holds(name)):
        return MASK
    return mask_credentials(value)


def secrets_in(name: str, value: str) -> list[str]:
    """The parts of a setting that are secret: none of `LOG_LEVEL=ERROR`, and only the password of an address."""
    written = f"{name}: {value}" if name.lower().endswith("authorization") else value
    found = [written[span.start : span.end] for span in find_credentials(written)]
    if found and name.lower().endswith("authorization"):
        return found
    holds = what_it_holds(name)
    is_random = bool(_RANDOM.fullmatch(value)) and looks_generated(value) and not name.lower().endswith("id")
    if is_secret(value, holds) or (holds is Holds.NOTHING and is_random):
        found.append(value)
    return found


def find_credentials(text: str) -> list[Span]:
    lower_text = text.lower()
    return [*find_by_shape(text, lower_text), *find_by_name(text, lower_text)]


def masked(text: str, spans: Iterable[Span]) -> str:
    """The spans may overlap, and may reach past the text's end."""
    pieces = []
    copied_to = 0
    for span in _merged(spans):
        pieces.append(text[copied_to : span.start])
        pieces.append(_LINE_OF_A_SECRET.sub(MASK, text[span.start : span.end]))
        copied_to = span.end
    pieces.append(text[copied_to:])
    return "".join(pieces)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return merged
