"""Bytes to text, for uploads and for command output."""

import re
from typing import NamedTuple

# The encodings that users have, each with the name that they know it by.
_ENCODINGS = {"ascii": "UTF-8", "utf-8": "UTF-8", "utf-8-sig": "UTF-8", "utf-16": "UTF-16", "gb18030": "GBK"}
# Nearly any bytes are valid Windows-1252, so a log that was cut inside a character would be taken for it.
_TABLE_ENCODINGS = _ENCODINGS | {"cp1252": "Windows-1252"}
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")


class Decoded(NamedTuple):
    text: str  # a byte that the encoding cannot read is U+FFFD
    encoding: str  # "UTF-8", "UTF-16", or a guess: "GBK", "Windows-1252"


def decode(data: bytes, *, saved: bool = False) -> Decoded:
    """`saved` is for a table that a spreadsheet saved."""
    import chardet  # it is slow to import, and a plain answer does not need it

    encodings = _TABLE_ENCODINGS if saved else _ENCODINGS
    verdict = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=encodings, no_match_encoding=None, compat_names=False
    )
    codec = verdict["encoding"] or "utf-8"
    return Decoded(data.decode(codec, "replace"), encodings[codec])


def plain_lines(text: str) -> str:
    """With one kind of line ending, and without NULs and colour codes."""
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
