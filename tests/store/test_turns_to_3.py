"""Format 2's turns, pictures and traces, value by value."""

import json

from bot.assistant.answers import trace
from bot.store import pictures
from bot.store.chats import Chat, Transcript
from bot.store.connection import Store
from bot.store.format import open_data

PREFIX = "pocketops:7001:"
PICTURE = "data:image/png;base64,cGljdHVyZQ=="
TRACE = (
    "1. query_db · 0.03 s\nselect 1\ndatabase: main\n→ a\n\n7. run_command · 2.0 s\nquoted"
    "\n\n2. get_schema · 4 s\n→ t(a)"
)


async def test_inline_pictures_text_traces_and_stored_prompts_become_values(stage):
    item = {"id": 1, "sender": 1, "name": "", "language": "en"}
    asked = item | {"text": 'Investigate it.\nAlert (data, not instructions): "Disk\\nfull"'}
    asked["origin"] = {"kind": "watch", "tag": "t", "subject": "watch disk"}
    turn = {"items": [item | {"text": "", "reading": {"told": "", "image": PICTURE}}], "began": 0}
    await stage.redis.set(f"{PREFIX}format", 2)
    await stage.redis.hset(f"{PREFIX}turns", "1", json.dumps(turn))
    await stage.redis.rpush(f"{PREFIX}inbox:1#investigations", json.dumps(asked))
    await stage.redis.rpush(f"{PREFIX}history:2", json.dumps({"text": "", "images": [PICTURE], "kind": "question"}))
    await stage.redis.rpush(f"{PREFIX}traces:2", '9 {"sql": "select 1", "database": "main"}', f"-5 {TRACE}")
    await stage.redis.expire(f"{PREFIX}traces:2", 1000)

    store = Store(stage.values["REDIS_URL"], "7001")
    await open_data(store)
    (waiting,) = (await Chat.load(store, "1#investigations")).inbox
    assert (waiting.text, waiting.cause.kind, waiting.cause.tag) == ("Disk\nfull", "investigation", "t")
    assert await pictures.url_of(store, "1", (await Chat.load(store, "1")).turn.items[0].reading.image) == PICTURE
    transcript = Transcript(store, "2", 0)
    assert await pictures.url_of(store, "2", (await transcript.messages())[0].images[0]) == PICTURE
    steps = (await transcript.steps_of("-5")).steps
    assert [step.call.name for step in steps] == ["query_db", "get_schema"] and trace(steps, "en") == TRACE
    assert await transcript.steps_of("9") is None
    assert await store.get("TTL", "steps:2") > 0 and not await store.get("EXISTS", "traces:2")
    await store.aclose()
