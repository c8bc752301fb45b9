import json

from bot.store import watches
from bot.store.connection import Batch, Store
from bot.store.migrations.to_3.watches import upgrade

USUAL = {"chat": "1", "creator": 1, "language": "en", "name": "n", "schedule": "every 5m", "due": 1}
CHECK = {"id": "direct", "name": "run_command", "arguments": "{}"}
REPORT = {"id": "direct", "name": "report", "arguments": '{"report": "r", "database": "main", "version": "#4"}'}
STORED = {  # each watch, and the memory of its only place
    "first": ({"when": "changed", "digest": "4e84", "failing": True}, None),
    "carried": ({"when": "changed"}, {"digest": "4e84"}),
    "rows": ({"when": "changed"}, {"digest": "rows:4e84"}),
    "lines": ({"when": "new_lines"}, {"digest": "whole:4e84", "cursor": '{"": [1, 0, 0, ""]}'}),
    "site": ({"when": "Failing"}, {"breached": True, "digest": "HTTP 502", "told": 5}),
    "report": ({"when": "above 1", "check": REPORT}, {"breached": True, "level": "7", "values": [[5, "7"]]}),
}


async def test_a_watch_keeps_what_can_still_be_compared_and_records_the_rest_afresh(stage):
    store = Store(stage.values["REDIS_URL"], "7001")
    for id_, (fields, place) in STORED.items():
        await store.write(("HSET", "watches", id_, json.dumps({"id": id_, "check": CHECK} | USUAL | fields)))
        if place:
            await store.write(("HSET", "watch_memories", id_, json.dumps({"places": {"": place}})))
    batch = Batch()
    await upgrade(store, batch)
    await store.commit(batch)
    opened = {watch.id: watch for watch in await watches.every(store)}
    places = {id_: (await watches.memory_of(store, watch)).places[""] for id_, watch in opened.items()}
    await store.aclose()

    assert places == {
        "first": watches.PlaceMemory(blind=True),
        "carried": watches.PlaceMemory(),
        "rows": watches.PlaceMemory(),
        "lines": watches.PlaceMemory(),
        "site": watches.PlaceMemory(breached=True, fault="HTTP 502"),
        "report": watches.PlaceMemory(breached=True, level=7, values=[(5, "7")]),
    }
    assert json.loads(opened["report"].check.arguments)["id"] == 4
