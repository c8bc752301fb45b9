import json

import aiohttp

from tests.alerting import Sender, alert, under
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import KEY
from tests.stand_ins.telegram import Refusal, buttons


async def test_alerts_that_the_sender_left_out_behind_repeats_are_told(stage, sender):
    await sender.send(alert("Down"))
    assert await sender.post(json={"alerts": [alert("Down")], "truncatedAlerts": 3}) == 200
    await stage.shown("left out 3 more beside Down")


async def test_a_secret_is_masked_before_it_is_cut_or_stored(stage, sender):
    cut = alert("x" * 100 + KEY, "y" * 650 + KEY + "z" * 2000 + KEY + "z" * 1320, "w" * 100 + KEY)
    cut["labels"] |= {"note": "v" * 100 + KEY, "password": "hunter22"}
    await sender.send(cut)
    await under(stage, await stage.shown("🔴 xxx"))
    stored = await stage.redis.mget(await stage.redis.keys("*:incident:*"))
    everything = f"{stored}{stage.telegram.texts(OWNER)}{stage.model.seen()}"
    assert not any(part in everything for part in (KEY[:12], KEY[-10:], "hunter22"))


async def test_bad_requests_are_refused_and_a_bearer_token_is_taken(stage, sender):
    base, _, token = sender.url.rpartition("/")
    for wrong in (f"{base}/{token[:-1]}x", f"{base}/{token[:8]}", f"{base}/密码", base):
        assert await Sender(wrong).post(data="forged") == 401
    assert await sender.post(data="{", headers={"Content-Type": "application/json"}) == 400
    assert await sender.post(data="") == 400
    assert await sender.post(data="forged", headers={"Content-Type": "multipart/form-data; boundary=x"}) == 400
    assert await sender.post(data="x" * (3 << 20)) == 413
    assert await sender.post(data="large\n" + "x" * (3 << 19)) == 200
    form = aiohttp.FormData(default_to_multipart=True)
    form.add_field("data", json.dumps({"heartbeat": {"status": 0}, "monitor": {"name": "shop", "pass": "forged"}}))
    assert await sender.post(data=form) == 200
    await stage.shown("🔴 shop")
    headers = {"Authorization": f"Bearer {token}"}
    assert await Sender(base).post(data=f"备份失败，磁盘已满\n{sender.url}".encode("gbk"), headers=headers) == 200
    assert token not in (await stage.shown("备份失败，磁盘已满"))["text"]
    assert "forged" not in str(stage.telegram.texts(OWNER))


async def test_the_token_is_never_on_disk_and_an_outage_gives_503(stage, sender, monkeypatch):
    monkeypatch.setattr("bot.web.alerts.STORE_SECONDS", 0.3)
    await stage.settled()
    await stage.kill(stage.redis_server)
    stored = b"".join(file.read_bytes() for file in stage.folder.rglob("*.aof"))
    assert sender.url[-40:-32].encode() in stored and sender.url[-32:].encode() not in stored
    assert await sender.post(data="while down") == 503
    monkeypatch.setattr("bot.web.alerts.STORE_SECONDS", 30)
    await stage.start_redis()
    assert await sender.post(data="once back") == 200
    await stage.shown("once back")
    await stage.shown("while down")  # whose sender never tried again


async def test_a_topic_gets_the_alerts_and_its_operator_the_address(stage, sender):
    await stage.say("/help@pocket_bot", chat=GROUP)
    await stage.admit(NEWCOMER, "analyst")
    await stage.say("/alerts new", "operator", user=NEWCOMER)
    theirs = await Sender.new(stage, OPERATOR, chat=GROUP, topic=7, language="zh-hans")
    await theirs.send(alert("DiskFull"))
    notice = await stage.shown("DiskFull", GROUP)
    assert notice["message_thread_id"] == 7 and theirs.url[-32:] not in str(stage.telegram.texts(GROUP))
    assert "operator" in await stage.tap(notice, "静默", NEWCOMER)

    await stage.tap(await stage.say("/users", str(OPERATOR)), f"Revoke {OPERATOR}")
    await stage.shown("一并撤销", GROUP)
    assert await theirs.post(data="late") == 401


async def test_revoking_an_address_and_one_that_cannot_be_delivered(stage, sender):
    await sender.send(alert("DiskFull"))
    await stage.settled()
    listed = await stage.say("/alerts", "DiskFull")
    await stage.tap(listed, "Revoke")
    await until(lambda: not buttons(listed))
    assert await sender.post(data="late") == 401
    await stage.shown("No longer watched: DiskFull")

    async def never_started(method, parameters):
        if parameters.get("chat_id") == OWNER:
            raise Refusal(403, "Forbidden: bot can't initiate conversation with a user")

    stage.telegram.before = never_started
    await stage.say("/alerts@pocket_bot new", "press Start", chat=GROUP)
    assert not await stage.redis.hlen("pocketops:7001:alert-addresses")


async def test_without_a_port_the_command_names_the_setting(bot):
    await bot.say("/alerts new", "ALERT_LISTEN")
