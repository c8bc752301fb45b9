"""Masks whatever is written like a credential. It needs no list of secrets, and takes linear time."""

import re
from collections.abc import Iterable

from bot.masking.named import find_by_name
from bot.masking.names import Holds, what_it_holds
from bot.masking.shapes import Stretch, find_by_shape
from bot.masking.values import is_secret, looks_generated

MASK = "***"

_LINE_OF_A_SECRET = re.compile(r"\S(?:[^\r\n]*\S)?")
_WITH_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|apikey) +(?P<secret>\S+)")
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
    signed_in = _WITH_SCHEME.fullmatch(value)
    if signed_in:
        return [signed_in["secret"]]
    found = [value[stretch.start : stretch.end] for stretch in find_credentials(value)]
    holds = what_it_holds(name)
    if holds is Holds.PERHAPS and name.lower().endswith("key") and len(value) >= 8:
        holds = Holds.KEY
    is_random = bool(_RANDOM.fullmatch(value)) and looks_generated(value) and not name.lower().endswith("id")
    if is_secret(value, holds) or is_random:
        found.append(value)
    return found


def find_credentials(text: str) -> list[Stretch]:
    lower_text = text.lower()
    return [*find_by_shape(text, lower_text), *find_by_name(text, lower_text)]


def masked(text: str, stretches: Iterable[Stretch]) -> str:
    """The stretches may overlap, and may reach past the text's end."""
    pieces = []
    copied_to = 0
    for stretch in _merged(stretches):
        pieces.append(text[copied_to : stretch.start])
        pieces.append(_LINE_OF_A_SECRET.sub(MASK, text[stretch.start : stretch.end]))
        copied_to = stretch.end
    pieces.append(text[copied_to:])
    return "".join(pieces)


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for stretch in sorted(stretches):
        if merged and stretch.start <= merged[-1].end:
            merged[-1] = Stretch(merged[-1].start, max(merged[-1].end, stretch.end))
        else:
            merged.append(stretch)
    return merged
