"""Child processes. Whatever the model wrote runs in one: confined, with a deadline and a memory cap."""

import json
import os
from typing import Any

CHANNEL = 3  # in a child, the socket to the bot: one request comes in, lines of JSON go out


def note(value: Any) -> None:
    """In a child: hands a JSON value to the caller's `on_note`, ahead of the result."""
    send("note", value)


def send(kind: str, value: Any) -> None:
    data = memoryview(json.dumps([kind, value]).encode() + b"\n")
    while data:
        data = data[os.write(CHANNEL, data) :]
