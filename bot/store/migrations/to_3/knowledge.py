"""Format 3 keeps facts and reports apart, makes notes facts, and keeps a result's query apart from the traces."""

import json

from bot.store.connection import Batch, Store, pairs


async def upgrade(store: Store, batch: Batch) -> None:
    await _split_entries(store, batch)
    await _make_notes_facts(store, batch)
    await _copy_queries(store, batch)


async def _split_entries(store: Store, batch: Batch) -> None:
    for id_, raw in pairs(await store.get("HGETALL", "knowledge")).items():
        old = json.loads(raw)
        common = {name: old[name] for name in ("id", "author", "by", "day", "database")}
        if old["report"]:
            report = {"name": old["report"], "sql": old["text"], "chart": old["chart"], "format": old["format"]}
            batch.add("HSET", "reports", id_, json.dumps(common | report))
        else:
            batch.add("HSET", "facts", id_, json.dumps(common | {"text": old["text"], "host": old["host"]}))
    batch.add("DEL", "knowledge")


async def _make_notes_facts(store: Store, batch: Batch) -> None:
    last_id = int(await store.get("GET", "knowledge:version") or 0)
    for key in await store.keys("chat:*"):
        fields = pairs(await store.get("HGETALL", key))
        notes = [name for name in fields if name.startswith("note:")]
        for name in sorted(notes, key=lambda name: int(name.removeprefix("note:"))):
            last_id += 1
            fact = {"id": last_id, "chat": key.removeprefix("chat:"), "text": fields[name].decode()}
            batch.add("HSET", "facts", last_id, json.dumps(fact))
            batch.add("HDEL", key, name)
    if last_id:
        batch.add("SET", "knowledge:version", last_id)


async def _copy_queries(store: Store, batch: Batch) -> None:
    """The step that rewrites the traces leaves these out."""
    for key in await store.keys("traces:*"):
        traces, seconds_left = await store.read(("LRANGE", key, 0, -1), ("TTL", key))
        new_key = f"queries:{key.removeprefix('traces:')}"
        for raw in traces:
            id_, _, text = raw.decode().partition(" ")
            if text.startswith("{"):
                old = json.loads(text)
                query = {"id": id_, "sql": old["sql"], "database": old["database"], "title": old.get("title")}
                batch.add("RPUSH", new_key, json.dumps(query))
        if seconds_left > 0:
            batch.add("EXPIRE", new_key, seconds_left)
