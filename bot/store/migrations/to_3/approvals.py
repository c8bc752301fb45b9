"""Format 2 bound an approval to the words on its card. Format 3 keeps the hosts and entries as values."""

import json
import re

from bot.store.connection import Batch, Store, pairs
from bot.store.migrations.to_3.turns import upgrade_item


async def upgrade(store: Store, batch: Batch) -> None:
    for id_, raw in pairs(await store.get("HGETALL", "approvals")).items():
        approval = json.loads(raw)
        # A list that was cut at ten names matches no hosts afterwards, so its probe has to be asked for again.
        hosts = [name for name in approval.pop("host", "").split(", ") if name]
        entries = [int(number) for number in re.findall(r"#(\d{1,18})\b", approval["prompt"], re.ASCII)]
        approval["scope"] = {"hosts": hosts, "entries": entries}
        upgrade_item(batch, approval["lane"], approval["asker"])
        batch.add("HSET", "approvals", id_, json.dumps(approval))
