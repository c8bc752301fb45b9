"""The way from format 1 to format 2, on raw JSON. Format 2 keeps an approval apart from its turn."""

import json
import re
import time
from typing import Any

from bot.store.connection import Batch, Store, pairs

_PROMPT = re.compile(r"(?P<prompt>.*?)(?:\n\(host: (?P<host>[^\n]*)\))?", re.DOTALL)


async def upgrade(store: Store, batch: Batch) -> None:
    for chat, raw in pairs(await store.get("HGETALL", "turns")).items():
        turn = json.loads(raw)
        old = turn.get("approval")
        if not old:
            continue
        batch.expect(raw, "HGET", "turns", chat)
        batch.add("HDEL", "turns", chat)
        batch.restart(f"turn:{chat}")
        asker = turn["items"][0]
        call = asker.get("call") or await _call_in_history(store, chat, old["call_id"])
        if call:
            batch.add("HSET", "approvals", old["id"], json.dumps(_approval(old, chat, asker, call)))
            batch.wake(f"approval:{old['id']}")


async def _call_in_history(store: Store, chat: str, call_id: str) -> Any:
    for raw in await store.get("LRANGE", f"history:{chat}", 0, -1):
        for call in json.loads(raw).get("calls", ()):
            if call["id"] == call_id:
                return call
    return None


def _approval(old: dict[str, Any], chat: str, asker: Any, call: Any) -> dict[str, Any]:
    shown = _PROMPT.fullmatch(old["prompt"])  # format 1 kept the host only in the card's words
    assert shown
    approval = {
        "id": old["id"],
        "lane": chat,
        "shown_in": chat,
        "asker": asker,
        "call": call,
        "prompt": shown["prompt"],
        "host": shown["host"] or "",
        "expires": old["expires"],
        "state": old["state"],
    }
    if old["state"] == "approved":  # format 1 kept no time for the tap, and this is the latest it can have been
        approval["decided"] = min(old["expires"], time.time())
    return approval
