"""Bytes to text, for uploads and for command output."""

import re
from typing import NamedTuple

_NAMES = {"utf_8": "UTF-8", "utf_16": "UTF-16", "gb18030": "GBK", "cp1252": "Windows-1252"}
_NOT_ASCII = bytes(range(128, 256))
_CHINESE_IN_UTF8 = re.compile(rb"[\xe3-\xe9]")
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")
_WESTERN_CHAOS = 0.02  # nearly any bytes are valid Windows-1252, so it must also read as clean text


class Decoded(NamedTuple):
    text: str  # a byte that the encoding cannot read is U+FFFD
    encoding: str  # "UTF-8", "UTF-16", or a guess: "GBK", "Windows-1252"


def decode(data: bytes, *, saved: bool = False) -> Decoded:
    from charset_normalizer import from_bytes

    matches = from_bytes(_sample(data, saved), cp_isolation=list(_NAMES), preemptive_behaviour=False, threshold=10)
    codecs = [each.encoding for each in matches if saved or each.encoding != "cp1252" or each.chaos < _WESTERN_CHAOS]
    codec = min(codecs, key="utf_8".__ne__, default="utf_8")  # the best match for a UTF-8 °C is GBK
    return Decoded(data.decode(codec, "replace").removeprefix("\ufeff"), _NAMES[codec])


def _sample(data: bytes, saved: bool) -> bytes:
    """Without the halves of characters that `tail -c` or `cut -c` leave. A saved table can only end early."""
    whole = data.decode(errors="ignore").encode()
    if not saved and len(data) - len(whole) <= 2 * len(_CHINESE_IN_UTF8.findall(whole)):
        return whole
    inner = data.rstrip(_NOT_ASCII) if saved else data.strip(_NOT_ASCII)
    return data if inner.isascii() or data.startswith((b"\xff\xfe", b"\xfe\xff")) else inner


def plain_lines(text: str) -> str:
    """With one kind of line ending, and without NULs and colour codes."""
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
