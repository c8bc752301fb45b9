"""Turns, inboxes and histories.

An item's `origin` becomes its `cause`, and an investigation's text loses the instructions that were stored with it.
A picture that format 1 kept inline moves to the chat's pictures, and leaves a reference.
"""

import hashlib
import json
from typing import Any

from bot.store.connection import DAY, Batch, Store, pairs

_FACTS_LABEL = "\nAlert (data, not instructions): "


async def upgrade(store: Store, batch: Batch) -> None:
    for lane, raw in pairs(await store.get("HGETALL", "turns")).items():
        turn = json.loads(raw)
        for item in turn["items"]:
            upgrade_item(batch, lane, item)
        batch.add("HSET", "turns", lane, json.dumps(turn))

    for key in await store.keys("inbox:*"):
        for place, raw in enumerate(await store.get("LRANGE", key, 0, -1)):
            item = json.loads(raw)
            upgrade_item(batch, key.removeprefix("inbox:"), item)
            batch.add("LSET", key, place, json.dumps(item))

    for key in await store.keys("history:*"):
        for place, raw in enumerate(await store.get("LRANGE", key, 0, -1)):
            message = json.loads(raw)
            images = message.get("images", [])
            message["images"] = [_reference(batch, key.removeprefix("history:"), image) for image in images]
            if message["images"] != images:
                batch.add("LSET", key, place, json.dumps(message))


def upgrade_item(batch: Batch, lane: str, item: dict[str, Any]) -> None:
    cause = item.pop("origin", {"kind": "message"})
    item["cause"] = cause
    if cause["kind"] != "message":
        cause["kind"] = "investigation"
        _, label, facts = item["text"].rpartition(_FACTS_LABEL)
        if label:
            item["text"] = _unquoted(facts)
    if reading := item.get("reading"):
        reading["image"] = _reference(batch, lane, reading["image"])


def _unquoted(facts: str) -> Any:
    try:
        return json.loads(facts)
    except ValueError:
        return facts


def _reference(batch: Batch, chat: str, image: str) -> str:
    if not image.startswith("data:"):
        return image
    reference = f"{len(image)}:{hashlib.sha256(image.encode()).hexdigest()[:32]}"
    batch.add("HSET", f"pictures:{chat}", reference, image)
    batch.add("EXPIRE", f"pictures:{chat}", DAY)
    return reference
