"""The JSON files are what releases stored, as Redis commands. They must never be edited or made again."""

import json
import os
import time
from pathlib import Path

from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER
from tests.stand_ins.model import use


async def restore(stage, name):
    stored = Path(__file__).with_name(name).read_text("utf-8")
    for command in json.loads(stored.replace("1111111111.5", str(time.time()))):  # its stand-in for "just now"
        await stage.redis.execute_command(*command)


async def test_what_format_1_stored_opens_whole(stage):
    await restore(stage, "format-1.json")
    await stage.start()

    await stage.shown("re: first", NEWCOMER)  # a turn under way
    await stage.shown("re: second", NEWCOMER)  # an inbox
    await stage.shown("Approve this?", OPERATOR)  # an outbox
    await stage.shown("Nobody approved", OPERATOR)  # an approval that has run out
    await stage.shown("🔴 orders")  # a watch
    await stage.say("/users", "User3 · 3 · analyst · main")
    await stage.say("/audit", "run_command mkdir one")
    await stage.say("/usage", "4,000 in")
    await stage.ask("again", use("query_db", database="uploads", sql="select amount * 6 from sales"))
    assert "42" in stage.model.outputs()[-1] and "re: total" in stage.model.seen() and "in yuan" in stage.model.seen()
    await stage.shown("1. query_db")  # /trace is still on
    await stage.say("/ask@pocket_bot still open", "re: still open", user=OPERATOR, chat=GROUP)


async def test_the_rarer_things_that_format_1_stored_open_whole(stage):
    await restore(stage, "format-1-rarer.json")
    stage.telegram.files["queued-file"] = b"a,b\n1,2\n"
    actions = "; ".join(f"mkdir {name}" for name in ("waiting", "approved", "started", "denied", "cancelled", "typed"))
    await stage.start(COMMAND_ACTIONS=actions, TELEGRAM_ALLOWED_USERS=",".join(map(str, [1, 2, *range(11, 20)])))

    card = {"chat_id": 11, "message_id": 5, "reply_markup": {"inline_keyboard": [[{"text": "Approve"}]]}}
    card["reply_markup"]["inline_keyboard"][0][0]["callback_data"] = "approve:a0"
    await stage.tap(card, "Approve", 11)
    for chat, text in {11: "re: waiting", 12: "re: approved", 13: "unknown", 14: "re: denied", 15: "Cancelled"}.items():
        await stage.shown(text, chat)
    await stage.shown("re: what is this", 17)
    (pictured,) = [seen for seen in map(json.dumps, stage.model.requests) if "they like teal" in seen]
    assert "cGljdHVyZQ==" in pictured and "cut short" in pictured and "Error: not run" in pictured
    await stage.shown("queued", 18)
    await stage.shown("42", 18)
    stage.telegram.write(OPERATOR, "revoked, and told so before")
    await stage.say("/start old-code", "analyst", user=NEWCOMER)
    await stage.settled()

    assert sorted(os.listdir(stage.logs)) == ["app.log", "approved", "typed", "waiting"]
    table, file = stage.telegram.chats[19]
    assert "星海" in table["text"] and file["data"] == b"\xff\x00rows" and not stage.telegram.chats[OPERATOR]
    assert ["watch-stale" in text for text in stage.telegram.texts(OWNER) if "watch-" in text] == [True]
