"""In format 3 a watch raises alerts, so it no longer keeps what was told, snoozed or last sent.

Its memory holds all that it knows. Format 1 kept that in the watch, and format 2 left it there until the next run.
"""

import json
from typing import Any

from bot.store.connection import Batch, Store, pairs

Raw = dict[str, Any]


async def upgrade(store: Store, batch: Batch) -> None:
    memories = pairs(await store.get("HGETALL", "watch_memories"))
    for id_, stored in pairs(await store.get("HGETALL", "watches")).items():
        watch = json.loads(stored)
        if id_ in memories:
            places = json.loads(memories[id_]).get("places", {})
        else:
            places = {"": {"breached": watch.get("breached", False), "blind": watch.get("failing", False)}}
        memory = {"places": {name: _place(old, watch["when"].lower()) for name, old in places.items()}}
        batch.add("HSET", "watch_memories", id_, json.dumps(memory))
        batch.add("HSET", "watches", id_, json.dumps(_watch(watch)))


def _watch(watch: Raw) -> Raw:
    watch.pop("digest", None)
    watch.pop("snoozed_until", None)
    if watch["check"]["name"] == "report":
        arguments = json.loads(watch["check"]["arguments"])
        arguments["id"] = int(arguments.pop("version").removeprefix("#"))
        watch["check"]["arguments"] = json.dumps(arguments, ensure_ascii=False)
    return watch


def _place(old: Raw, when: str) -> Raw:
    """The next run records two things afresh. The cursor held checksums of lines, and is now a place in the files.

    The digest of a `changed` watch would differ wherever a cell or a command's output is now written in another way.
    """
    place: Raw = {name: old[name] for name in ("breached", "blind", "level", "values") if name in old}
    if when == "failing":
        place["fault"] = old.get("digest", "")
    return place
