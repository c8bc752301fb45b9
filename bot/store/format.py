"""The version of what is stored, and the way up from each older one."""

import json
import re
import time

from bot.agent.messages import steps
from bot.settings import SetupError
from bot.store import approvals
from bot.store.approvals import Approval
from bot.store.chats import Transcript, Turn
from bot.store.connection import Batch, Store, pairs

FORMAT = 2


async def open_data(store: Store) -> None:
    while (stored := await check_format(store)) < FORMAT:
        batch = Batch()
        batch.expect(stored, "GET", "format")
        await _UPGRADES[stored](store, batch)
        batch.add("SET", "format", stored + 1)
        await store.commit(batch)


async def check_format(store: Store) -> int:
    await store.open()
    await store.write(("SETNX", "format", FORMAT))
    if (stored := int(await store.get("GET", "format"))) > FORMAT:
        raise SetupError(f"Redis holds data in format {stored}, from a newer Pocketops. Upgrade this one.")
    return stored


async def _take_approvals_out_of_turns(store: Store, batch: Batch) -> None:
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
            approvals.save(batch, approval := Approval.model_validate(old | fields | {"prompt": prompt}))
            batch.wake(approval.job)


_UPGRADES = {1: _take_approvals_out_of_turns}
