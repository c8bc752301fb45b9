"""Format 2 keeps an approval apart from its turn."""

import json
import re
import time

from pydantic_core import to_json

from bot.agent.messages import steps
from bot.store.chats import Transcript, Turn
from bot.store.connection import Batch, Store, pairs


async def upgrade(store: Store, batch: Batch) -> None:
    for chat, raw in pairs(await store.get("HGETALL", "turns")).items():
        if not (old := json.loads(raw).get("approval")):
            continue
        asker = Turn.model_validate_json(raw).items[0]
        calls = {call.id: call for call, _ in steps(await Transcript(store, chat, 0).messages())}
        prompt, *host = re.split(r"\n\(host: (.*)\)\Z", old["prompt"])[:2]
        batch.expect(raw, "HGET", "turns", chat)
        batch.add("HDEL", "turns", chat)
        batch.restart(f"turn:{chat}")
        if call := asker.call or calls.get(old["call_id"]):
            fields = {"lane": chat, "shown_in": chat, "asker": asker, "call": call, "host": "".join(host)}
            if old["state"] == "approved":  # format 1 kept no time for the tap: this is the latest it can have been
                fields["decided"] = min(old["expires"], time.time())
            approval = old | fields | {"prompt": prompt}
            batch.add("HSET", "approvals", old["id"], to_json(approval))
            batch.wake(f"approval:{old['id']}")
