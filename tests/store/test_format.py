"""The JSON files are what releases stored, as Redis commands. They must never be edited or made again."""

import base64
import json
import os
import re
import time
from pathlib import Path

from tests.alerting import Sender, alert, under
from tests.databases import free_port
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import use


async def restore(stage, name):
    """1111111111.5 stands for "just now", and 4444444444.5 for a time still to come."""
    stored = Path(__file__).with_name(name).read_text("utf-8").replace("1111111111.5", str(time.time()))
    for command in json.loads(stored, object_hook=lambda binary: base64.b64decode(binary["base64"])):
        await stage.redis.execute_command(*command)


async def tap_old_button(stage, chat, data):
    keyboard = {"inline_keyboard": [[{"text": "old", "callback_data": data}]]}
    await stage.tap({"chat_id": chat, "message_id": 5000, "reply_markup": keyboard}, "old", chat)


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

    await tap_old_button(stage, 11, "approve:a0")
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
    assert not [text for text in stage.telegram.texts(OWNER) if "watch-" in text]  # their digests are recorded afresh
    await stage.say("/watches", "1. 🟢 watch-rows · every 1h\n2. 🟢 watch-stale")


async def test_what_format_2_stored_opens_whole(stage):
    await restore(stage, "format-2.json")
    stage.sql("update orders set amount = 20, status = 'refunded' where id = 1")
    (stage.logs / "app.log").write_text("started\ndisk is full\nwritten since\n")
    port, users = free_port(), "1,2,11,12,13,14"
    await stage.start(COMMAND_ACTIONS="mkdir waiting; mkdir done", TELEGRAM_ALLOWED_USERS=users, ALERT_LISTEN=port)

    await stage.shown("re: meanwhile", 13)  # a turn under way
    await stage.shown("re: do it", 13)  # an approval's outcome in an inbox
    await under(stage, {"chat_id": 14, "message_id": 126}, "Resolved after 7 min: Slow")  # a post under a tag
    await under(stage, {"chat_id": 14, "message_id": 128}, "Stuck")  # a turn with an origin
    await under(stage, await stage.shown("🔴 Queued", 14), "Queued")  # a post with a tag, and a lane's inbox
    await under(stage, await stage.shown("🔴 Arrived", 14), "Arrived")  # a delivery
    await stage.settled()
    card, table, file = stage.telegram.chats[OWNER]
    assert "星海" in table["text"] and "星海" in file["data"].decode()

    await stage.shown(": level\n20.0", 12)  # watches, each against its memory
    assert "Dune" in (await stage.shown("📊 saved", 12))["text"]
    assert not [text for text in stage.telegram.texts(12) if re.search("same|stopped|lines|has changed", text)]
    assert "🟢 lines" in (await stage.say("/watches", "⏸ stopped", user=12))["text"]

    await stage.say("/silence", "until 11-03", user=12)  # a snooze
    await tap_old_button(stage, 12, "look_into:18c7e8cdb0853992")  # the alert of a watch that was breached
    await under(stage, await stage.shown("✅ level", 12), "level")

    await stage.tap(card, "Approve")  # an analyst's fact, which waited for the owner
    await stage.shown("refunds take a day", NEWCOMER)
    await tap_old_button(stage, OPERATOR, "approve:7a954aaeebff581b")  # a parked turn
    await stage.shown("re: make it", OPERATOR)
    assert sorted(os.listdir(stage.logs)) == ["app.log", "waiting"]

    listed = (await stage.say("/alerts", "firing", user=14))["text"]
    assert all(name in listed for name in ("DiskFull", "Stuck", "Queued", "Arrived", "silenced"))
    sender = Sender(f"http://127.0.0.1:{port}/alerts/07030e972da39b28bbbc87428ab43bbaf505e249")
    await sender.send(alert("DiskFull", "on /var", "db-9:9100"))  # an address
    await under(stage, await stage.shown("on /var", 14))
    assert "The log filled it." in stage.model.seen()  # a finding
    await tap_old_button(stage, 14, "mute:d34df985cac6232a")  # a notice
    await stage.settled()
    await stage.say("/silence", "🔕 #", user=14)
    assert "Silenced until" in stage.telegram.calls("editMessageText")[-1]["text"]

    join = use("query_db", database="uploads", sql="select sum(amount) from copied join vip using (id)")
    await stage.ask("join", join, user=11)
    assert "130" in stage.model.outputs()[-1] and "cGljdHVyZQ==" in stage.model.seen()  # a copy, a file, a picture
    await tap_old_button(stage, 11, "format:53461957179930 xlsx")  # a result's query
    await until(lambda: stage.telegram.chats[11][-1].get("filename", "").endswith(".xlsx"))

    await stage.ask("again")
    facts = "in fen", "rebooted on Sundays", "starts on Monday", "refunds take a day", "answer briefly", "re: save sums"
    assert all(fact in stage.model.seen() for fact in facts)
    await stage.say("/report", "sums · @main · User1")
    await stage.say("/users", "User3 · 3 · analyst · main")
    await stage.say("/audit", "mkdir done")
    await stage.say("/usage", "5,000 in")
    await stage.say("/start UQCwrkf09UHo8UbBzL8IwA", "analyst", user=4)
    await stage.say("/ask@pocket_bot still open", "re: still open", user=OPERATOR, chat=GROUP)
