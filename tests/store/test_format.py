"""The JSON files are what releases stored, as Redis commands. They must never be edited or made again."""

import base64
import json
import os
import re
import time
from pathlib import Path

import aiohttp

from bot.store import absences
from bot.store.connection import Store
from bot.store.recordings import Recordings
from tests.alerting import Sender, alert, under
from tests.databases import free_port
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import use

# What people and senders still hold of the run that stored format 3.
ALERTS_3 = "/alerts/a6d9c73b9b098ab64b766c4e0a02797639cbb6e2"
PING_3 = "/ping/bb9c468cP2d2b5a7934a6bd88328b9882db7ef18e"
APPROVE_3 = "approve:2c1528672a98d5f9"
SHEET_3 = "format:d1b91c6b3908 xlsx"
STEPS_3 = "steps:29"
NOTICE_3 = 66


async def restore(stage, name):
    """1111111111.5 stands for "just now", 4444444444.5 for a time still to come, and /srv/shop for the folder."""
    stored = Path(__file__).with_name(name).read_text("utf-8").replace("1111111111.5", str(time.time()))
    stored = stored.replace("/srv/shop/logs", str(stage.logs))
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


async def test_what_format_3_stored_opens_whole(stage):
    await restore(stage, "format-3.json")
    await stage.redis.zadd("pocketops:7001:alarms", {"resend:held": 1})
    port = free_port()
    await stage.start(COMMAND_ACTIONS="mkdir waiting", TELEGRAM_ALLOWED_USERS="1,2,11,12,13,14", ALERT_LISTEN=port)

    await stage.shown("🔴 Arrived", 14)  # an event
    await stage.shown("Unheard", 14)  # a held post
    await stage.say("/oncall", "1. User14", user=14)
    await stage.say("/silence", "db-5 until", user=14)
    await stage.say("/incidents", "#3 Slow", user=14)
    await Sender(f"http://127.0.0.1:{port}{ALERTS_3}").send(alert("DiskFull", "on /var", "db-9:9100", lasted=9))
    await under(stage, {"chat_id": 14, "message_id": NOTICE_3}, "Resolved after 9 min: DiskFull")
    await stage.ask("last night?", use("read_incidents", id=2), user=14)
    assert re.search("on /var.*The log filled it.*User14 took it", stage.model.outputs()[-1], re.DOTALL)

    stage.sql("update orders set game = 'Go'; delete from orders where id = 3")
    (stage.logs / "app.log").write_text("started\ndisk is full\nERROR since\n")
    for watch in await stage.redis.hkeys("pocketops:7001:watches"):
        await stage.redis.zadd("pocketops:7001:alarms", {b"recheck_watch:" + watch: 1})
    for news in "✅ Resolved", "ERROR since", "same":  # a breach, a cursor and a digest
        await stage.shown(news, 12)

    await tap_old_button(stage, OPERATOR, APPROVE_3)
    await stage.shown("re: make it", OPERATOR)
    assert (stage.logs / "waiting").is_dir()

    join = use("query_db", database="uploads", sql="select sum(amount) from copied join vip using (id)")
    await stage.ask("join", join, user=11)
    assert "130" in stage.model.outputs()[-1]
    assert all(known in stage.model.seen() for known in ("in fen", "on Sundays", "answer briefly", "re: copy"))
    await tap_old_button(stage, 11, STEPS_3)
    await stage.shown("select id, amount from orders", 11)
    await tap_old_button(stage, 11, SHEET_3)
    await until(lambda: stage.telegram.chats[11][-1].get("filename", "").endswith(".xlsx"))
    await stage.say("/report", "sums · @main · User1")
    await stage.say("/users", "User3 · 3 · analyst · main")
    await stage.say("/audit", "create_watch")

    await stage.say("/monitor", "all · disk · 95%", user=13)
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{PING_3}/2") as response:
        assert response.status == 200
    await stage.shown("exit code 2", 13)

    store = Store(stage.values["REDIS_URL"], "7001")
    past = Recordings(store)  # read directly, since the packed times cannot stand for "just now"
    first, second = await past.samples("web-1", 0, 4444444444)
    assert first.processes[0].name == "gunicorn" and (await past.state("web-1")).sample == second
    assert [period.samples for period in await past.periods("web-1", 0, 4444444444)] == [1]
    assert [(each.subject, each.after) for each in await past.changes("web-1", 0)] == [("nginx", "1.24")]
    assert await past.stock("web-1", "packages") == {"nginx": "1.24"}
    assert (await past.maps(["web-1"]))["web-1"].services == ["shop.service"]
    assert await absences.recent(store)
    await store.aclose()
