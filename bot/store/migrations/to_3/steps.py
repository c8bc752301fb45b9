"""The steps behind a Steps button were the text that it showed, in `traces:<chat>`. They become records."""

import json
import re
from typing import Any

from bot.store.connection import Batch, Store

_HEADING = re.compile(r"(?:\A|\n\n)(\d+)\. (\S+) · ([\d.]+) \S+\n")


async def upgrade(store: Store, batch: Batch) -> None:
    for key in await store.keys("traces:*"):
        new_key = f"steps:{key.removeprefix('traces:')}"
        for raw in await store.get("LRANGE", key, 0, -1):
            id_, _, text = raw.decode().partition(" ")
            if steps := _steps(text):  # the other entries are the queries of results
                batch.add("RPUSH", new_key, json.dumps({"id": int(id_), "steps": steps}))
        if (seconds := await store.get("TTL", key)) > 0:
            batch.add("EXPIRE", new_key, seconds)
        batch.add("DEL", key)


def _steps(text: str) -> list[Any]:
    headings: list[re.Match[str]] = []
    for heading in _HEADING.finditer(text):
        if int(heading[1]) == len(headings) + 1:  # anything else is a line of some output
            headings.append(heading)
    steps = []
    for number, heading in enumerate(headings, 1):
        end = headings[number].start() if number < len(headings) else len(text)
        arguments, _, output = f"\n{text[heading.end() : end]}".partition("\n→ ")
        # The arguments were kept only as words, and one that is named `command` is shown with no label.
        call = {"id": str(number), "name": heading[2], "arguments": json.dumps({"command": arguments[1:]})}
        steps.append([call, {"call_id": str(number), "text": output, "seconds": float(heading[3])}])
    return steps
