"""A host's response, as text for the model."""

import re

from bot.display import decoding
from bot.outpost.protocol import Response

_BYTE = re.compile("[\udc80-\udcff]")  # one that is not UTF-8
_BROKEN = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_CONTROLS = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([A-Z])?|^\0+|\r(?=\n)", re.MULTILINE)


def decode(stream: str) -> str:
    return _decoded(stream).text


def _decoded(stream: str) -> decoding.Decoded:
    """Without colour codes, or the NULs that a log begins with after it was truncated in use."""
    text, encoding = _BROKEN.sub("\ufffd", stream), "UTF-8"
    if _BYTE.search(text):
        text, encoding = decoding.decode(text.encode(errors="surrogateescape").lstrip(b"\0"))
    return decoding.Decoded(re.sub("\0+", "␀", _CONTROLS.sub("", text)), encoding)


def remarks(response: Response) -> list[str]:
    """What the output alone does not tell."""
    notes = [*response.notes, response.failing and f"failing: {response.failing}"]
    if response.blind and response.blind not in response.stderr:
        notes.append(response.blind)
    if (encoding := _decoded(response.stdout).encoding) != "UTF-8":
        notes.append(f"The output is not UTF-8; it was read as {encoding}.")
    return [decode(note) for note in dict.fromkeys(notes) if note]


def describe(response: Response) -> str:
    """For any status. The caller says whether it is an error."""
    if response.status not in ("done", "timed_out"):
        return decode(response.text)
    stdout, stderr = decode(response.stdout), decode(response.stderr).rstrip()
    parts = [f"{decode(response.text)} Output so far:"] if response.status == "timed_out" else []
    parts += [stdout.rstrip("\n") if stdout.strip() or stderr else "(no output)", stderr and f"[stderr]\n{stderr}"]
    parts += [f"[{note}]" for note in remarks(response)]
    parts += [f"[exit code {response.exit_code}]"] if response.exit_code else []
    return "\n".join(filter(None, parts))
