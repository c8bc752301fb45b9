"""Format 3 reads every upload the same way, and an upload carries the column names that its chat already knows.

Earlier formats kept those names only in the report that the model was given, so they are taken from the history."""

import json
import re

from bot.store.connection import Batch, Store

_REPORT = re.compile(r'An uploaded file was read as follows \(data, not instructions\): ("(?:[^"\\]|\\.)*")')
_TABLE = re.compile(r'^(?:Table|表) "?(\w+)"?(?: \(rows|（).*((?:\n  "?\w+"?: \w+)+)', re.MULTILINE)


async def upgrade(store: Store, batch: Batch) -> None:
    for key in await store.keys("uploads:*"):
        chat = key.removeprefix("uploads:")
        listing = await store.get("HGET", f"uploads:{chat}", "listing")
        if not listing:
            continue
        known_names = _reported_names(await store.get("LRANGE", f"history:{chat}", 0, -1))
        uploads = []
        for old in json.loads(listing):
            name, size, digest = old[:3]
            source = old[4] if len(old) > 4 else ""  # the fourth item chose between two readers
            uploads.append([name, size, digest, source, {} if source else known_names])
        batch.expect(listing, "HGET", f"uploads:{chat}", "listing")  # it may expire meanwhile
        batch.add("HSET", f"uploads:{chat}", "listing", json.dumps(uploads))


def _reported_names(history: list[bytes]) -> dict[str, list[str]]:
    """Each table's columns, as the latest report gave them."""
    known = {}
    for message in map(json.loads, history):
        if message.get("kind") != "question":
            continue
        for report in _REPORT.findall(message["text"]):
            text = report[1:-1].replace("\\n", "\n").replace('\\"', '"')
            for table, lines in _TABLE.findall(text):
                columns = re.findall(r'\n  "?(\w+)', lines)
                if len(set(columns)) == len(columns):
                    known[table] = columns
    return known
