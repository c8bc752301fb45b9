"""Jobs that stop, and the bot's own absences."""

import asyncio
import json
import re
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import aiohttp
import pytest
from aiohttp import web
from telegram.error import NetworkError

from bot.masking import Secrets, mask_credentials
from bot.oncall.heartbeats.deadlines import deadline
from bot.oncall.liveness.attendance import Attendance
from bot.store.absences import Absence
from bot.store.connection import Store
from bot.store.people import People
from tests.databases import free_port
from tests.stage import GROUP, OPERATOR, OWNER, until

ZONE = ZoneInfo("Asia/Shanghai")


def at(text):
    return datetime.fromisoformat(f"2026-05-{text}").replace(tzinfo=ZONE).timestamp()


@pytest.mark.parametrize(
    ("schedule", "last", "away", "due"),
    [
        ("every 1d", "04 03:00", None, "05 05:24"),
        ("every 5m", "04 03:00", None, "04 03:06"),
        ("0 3 * * *", "04 03:40", None, "05 05:24"),
        ("0 3 * * *", "04 02:59:55", None, "05 05:24"),  # its host's clock is fast
        ("0 3 * * 1-5", "08 03:01", None, "11 05:24"),  # over a weekend
        ("0 3 * * *", "04 03:01", ("04 12:00", "04 18:00"), "05 05:24"),  # no ping was due then
        ("0 3 * * *", "04 03:01", ("05 03:00", "05 03:00:10"), "05 05:24:10"),
        ("0 3 * * *", "04 03:01", ("05 02:55", "05 03:10"), "05 05:39"),  # its ping may have been lost
        ("0 3 * * *", "04 03:01", ("05 02:00", "05 05:00"), "06 05:24"),  # it most likely was
        ("0 3 * * *", "04 03:01", ("05 06:00", "05 09:00"), "05 05:24"),  # it was late before that
        ("every 1h", "04 03:00", ("04 03:30", "04 09:00"), "04 10:06"),
    ],
)
def test_the_deadline_has_a_grace_and_leaves_out_the_bots_own_absence(schedule, last, away, due):
    absences = [Absence(start=at(away[0]), end=at(away[1]))] if away else []
    found = deadline(schedule, at(last), ZONE, 60, absences)
    assert found.at == at(due)
    assert found.unheard == (900 if due == "05 05:39" else 0)


async def call(method, url, body=None):
    async with aiohttp.request(method, url, data=body) as response:
        return response.status


async def test_a_heartbeat_from_its_address_to_its_creators_revocation(stage):
    await stage.start(ALERT_LISTEN=free_port(), WATCH_MIN_SECONDS=0.1, INVESTIGATIONS_PER_HOUR=0)
    await stage.say("/help@pocket_bot", "/ask", chat=GROUP)
    for wrong in ("backup", "backup daily", "backup every 999999d"):
        await stage.say(f"/heartbeat {wrong}", "once a year" if "999" in wrong else "The name is one word")
    await stage.say("/heartbeat@pocket_bot backup every 1d", "sent in private", user=OPERATOR, chat=GROUP)
    url = re.search(r"http\S+", (await stage.shown("/ping/", OPERATOR))["text"])[0]
    token = url.rpartition("/")[2]
    assert token not in mask_credentials(f"0 3 * * * backup && curl {url}/$?")
    stage.telegram.write(OWNER, chat=GROUP, migrate_to_chat_id=GROUP - 1)
    await stage.settled()
    group = GROUP - 1

    assert [await call("GET", wrong) for wrong in (f"{url}x", f"{url}/256", f"{url}/what")] == [404, 400, 400]
    output = "copying\n" * 50_000 + "password=hunter2hunter2\ntar: 没有空间\n"
    assert await call("POST", f"{url}/2", output.encode()) == 200
    notice = (await stage.shown("exit code 2", group))["text"]
    assert "没有空间" in notice and "hunter2" not in notice and "critical" in notice and len(notice) < 400
    assert [await call("GET", f"{url}/{signal}") for signal in ("start", "log")] == [200, 200]
    await stage.say("/heartbeat@pocket_bot", "🔴 backup · every 1d", chat=group)
    assert await call("HEAD", url) == 200
    await stage.shown("✅", group)
    await stage.say("/heartbeat@pocket_bot Backup every 1s", "address is the same", chat=group)
    await stage.shown("has not reported in time", group)
    assert not any(token.encode() in file.read_bytes() for file in stage.folder.rglob("*.aof"))

    await stage.tap(await stage.say("/users", "operator"), f"Revoke {OPERATOR}")
    await stage.shown("backup is no longer watched", group)
    assert await call("GET", url) == 404
    await stage.tap(await made(stage, "sync"), "Remove sync")
    await stage.shown("sync is removed")


async def test_a_miss_while_the_bot_was_briefly_away_is_a_warning_and_the_next_is_critical(stage):
    await stage.start(ALERT_LISTEN=free_port(), INVESTIGATIONS_PER_HOUR=0)
    await stage.say("/heartbeat backup every 1d", "/ping/")
    await stage.settled()
    expected = time.time() - 3 * 3600
    ((id_, raw),) = (await stage.redis.hgetall("pocketops:7001:heartbeats")).items()
    await stage.redis.hset("pocketops:7001:heartbeats", id_, json.dumps(json.loads(raw) | {"since": expected - 86400}))
    await stage.redis.rpush("pocketops:7001:absences", Absence(start=expected, end=expected + 120).model_dump_json())
    for words in ("· warning", "· critical"):
        await stage.redis.zadd("pocketops:7001:alarms", {b"heartbeat:" + id_: 0})
        notice = (await stage.shown(words))["text"]
        assert ("I was away for 2 min" in notice) == (words == "· warning")


async def made(stage, name):
    await stage.say(f"/heartbeat {name} 0 3 * * *", "Asia/Shanghai")
    return await stage.say("/heartbeat", f"⚪ {name}")


async def test_the_outside_monitor_is_called_only_while_redis_takes_writes_and_telegram_answers(
    stage, caplog, monkeypatch
):
    calls = []

    async def beat(_):
        calls.append(time.monotonic())
        return web.Response()

    url = await stage.serve([web.get("/5f0c6e2a-77aa/", beat)]) + "/5f0c6e2a-77aa/"
    assert "5f0c6e2a" not in Secrets(stage.settings(HEARTBEAT_URL=url)).mask("GET /5f0c6e2a-77aa/fail")
    await stage.start(HEARTBEAT_URL=url, HEARTBEAT_SECONDS=0.05)
    await stage.say("/heartbeat backup every 1d", "Put ALERT_LISTEN")
    await until(lambda: len(calls) >= 2)

    await stage.redis.config_set("min-replicas-to-write", 1)
    await until(lambda: "Redis is refusing" in caplog.text)
    before = len(calls)
    asked = len(stage.telegram.calls("getMe"))
    await until(lambda: len(stage.telegram.calls("getMe")) > asked + 2)
    assert len(calls) == before
    await stage.redis.config_set("min-replicas-to-write", 0)
    await until(lambda: len(calls) > before)

    async def unreachable(*_):
        raise NetworkError("no route")

    monkeypatch.setattr("telegram.Bot.get_me", unreachable)
    await until(lambda: "Telegram does not answer" in caplog.text)


async def test_an_unplanned_absence_is_told_once_by_all_replicas_and_a_short_or_planned_one_never(stage):
    async def last_seen(seconds_ago):
        mark = json.loads(await stage.redis.get("pocketops:7001:alive"))
        await stage.redis.set("pocketops:7001:alive", json.dumps(mark | {"at": time.time() - seconds_ago}))

    async def two_start():
        replicas = [Attendance(store, People(store, [OWNER]), stage.settings()) for _ in range(2)]
        await asyncio.gather(*(replica.mark() for replica in replicas))
        return await stage.redis.lrange(f"pocketops:7001:outbox:{OWNER}", 0, -1)

    await stage.start()
    await stage.stop()
    store = Store(stage.values["REDIS_URL"], "7001")
    await last_seen(3600)
    assert await two_start() == []
    await last_seen(20)
    assert await two_start() == []
    await last_seen(7500)
    (post,) = await two_start()
    assert b"I was gone for 2 h 5" in post
    await store.aclose()
