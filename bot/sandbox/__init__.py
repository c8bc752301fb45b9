"""Child processes. Whatever the model wrote runs in one: confined, with a deadline and a memory cap."""

import json
import os
from typing import Any

CHANNEL = 3  # in a child, the socket to the bot: a request comes in and replies go out, as lines of JSON


def note(value: Any) -> None:
    """In a child: hands a JSON value to the caller's `on_note`, and waits until it has been heard.

    A caller that is cancelled therefore knows of everything that its child had begun.
    """
    send("note", value)
    if not os.read(CHANNEL, 1):
        raise ConnectionError("the caller has gone")


def send(kind: str, value: Any) -> None:
    unsent = memoryview(json.dumps([kind, value]).encode() + b"\n")
    while unsent:
        written = os.write(CHANNEL, unsent)
        unsent = unsent[written:]
