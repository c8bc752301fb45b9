"""A host's response, as text for the model."""

import re

from bot.display import decoding
from bot.outpost.protocol import Response

# A host sends a byte that is not UTF-8 as U+DC80 to U+DCFF. No other surrogate stands for anything.
_STRAY_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
# Signs that a stream is still bytes: one that the host could not read, UTF-16's NULs, or a byte order mark.
_UNDECODED = re.compile("[\udc80-\udcff\0\ufeff]")
_TERMINAL_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([A-Z])")
_INVISIBLE = re.compile(r"\x1b|^\0+|\r(?=\n)", re.MULTILINE)


def decode(stream: str) -> str:
    return _decoded(stream).text


def _decoded(stream: str) -> decoding.Decoded:
    """Without colour codes, or the NULs that a log begins with after it was truncated in use."""
    plain = _TERMINAL_CODE.sub("", stream).lstrip("\0")
    text = _STRAY_SURROGATE.sub("\ufffd", plain)
    encoding = "UTF-8"
    if _UNDECODED.search(text):  # the rest is text already, and decoding it again would cost 25 MB of tables
        text, encoding = decoding.decode(text.encode(errors="surrogateescape"))
    visible = _INVISIBLE.sub("", text)
    return decoding.Decoded(re.sub("\0+", "␀", visible), encoding)


def remarks(response: Response) -> list[str]:
    """What the output alone does not tell."""
    notes = list(response.notes)
    if response.failing:
        notes.append(f"failing: {response.failing}")
    if response.blind and response.blind not in response.stderr:
        notes.append(response.blind)
    encoding = _decoded(response.stdout).encoding
    if encoding != "UTF-8":
        notes.append(f"The output is not UTF-8; it was read as {encoding}.")
    return [decode(note) for note in dict.fromkeys(notes) if note]


def describe(response: Response) -> str:
    """For any status. The caller says whether it is an error."""
    if response.status not in ("done", "timed_out"):
        return decode(response.text)
    stdout = decode(response.stdout)
    stderr = decode(response.stderr).rstrip()
    parts = []
    if response.status == "timed_out":
        parts.append(f"{decode(response.text)} Output so far:")
    if stdout.strip():
        parts.append(stdout.rstrip("\n"))
    elif not stderr:
        parts.append("(no output)")
    if stderr:
        parts.append(f"[stderr]\n{stderr}")
    parts += [f"[{note}]" for note in remarks(response)]
    if response.exit_code:
        parts.append(f"[exit code {response.exit_code}]")
    return "\n".join(parts)
