"""/monitor on a running bot."""

from aiohttp import web

from bot.agent.tools import ToolError
from bot.hosts.local import LocalHost
from bot.oncall.monitor import standard
from bot.store import monitoring
from bot.store.connection import Batch, Store
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import use
from tests.stand_ins.telegram import buttons

QUICK = {"RECORD_SECONDS": 0.1, "WATCH_MIN_SECONDS": 1, "INVESTIGATIONS_PER_HOUR": 0}


async def test_a_target_and_a_database_are_checked_tuned_summed_up_and_follow_their_group(stage):
    status = [200]

    async def health(_):
        return web.Response(status=status[0], text="pool exhausted")

    target = await stage.serve([web.get("/health", health)]) + "/health"
    await stage.start(PROBE_TARGETS=target, **QUICK | {"RECORD_SECONDS": 0})
    assert [button["text"] for button in buttons(await stage.say("/start", "/ask"))] == ["Turn monitoring on"]
    await stage.admit(NEWCOMER, "analyst")
    assert not buttons(stage.telegram.chats[NEWCOMER][-1])
    await stage.say("/monitor on", "operator", user=NEWCOMER)
    await stage.say("/help@pocket_bot", "/ask", chat=GROUP)
    status[0] = 503
    reply = await stage.say("/monitor@pocket_bot on", "targets: 1 · databases: 1", user=OPERATOR, chat=GROUP)
    assert "RECORD_SECONDS is 0" in reply["text"]
    await stage.tap(await stage.say("/users", "operator"), f"Revoke {OPERATOR}")
    await stage.shown("go on, with your rights")
    stage.telegram.write(OWNER, chat=GROUP, migrate_to_chat_id=GROUP - 1)
    await stage.settled()

    async def write(change):
        store = Store(stage.values["REDIS_URL"], "7001")
        batch = Batch()
        change(batch)
        await store.commit(batch)
        await store.aclose()

    async def look_again():
        await write(lambda batch: batch.wake(monitoring.SERVICES_JOB))
        await stage.settled()

    (stage.folder / "shop.db").rename(stage.folder / "gone.db")
    await look_again()
    notice = await stage.shown(f"🔴 Target is down: {target}", GROUP - 1)
    assert "HTTP 503" in notice["text"] and "critical" in notice["text"]
    await look_again()
    await stage.shown("🔴 Database is down: main", GROUP - 1)

    await write(lambda batch: monitoring.plan_summary(batch, 1e9))
    summary = await stage.shown("The night", GROUP - 1)
    assert summary["disable_notification"] and "#1 Target is down" in summary["text"] and not stage.model.requests

    for line, reply in [
        ("main disk 95", "not checked on anything named main"),
        ("main sky 1", "no check named sky"),
        ("main database 5", "has no limit"),
        ("main blocker 5m", "from 5s to 86400s"),
        ("all disk 95%", "all · disk · 95%"),
        ("main database off", "main · database · off"),
    ]:
        await stage.say(f"/monitor {line}", reply)
    await stage.say("/monitor", "all · disk · 95%\nmain · database · off")
    status[0] = 200
    await look_again()
    await stage.shown("✅", GROUP - 1)
    await stage.shown("⏹ Database is down", GROUP - 1)


async def test_a_host_that_is_down_is_one_alert_and_its_watch_keeps_quiet(stage, monkeypatch):
    reachable = [True]
    missed = []
    ask = LocalHost.ask

    async def ask_or_fail(host, request, context):
        if reachable[0]:
            return await ask(host, request, context)
        missed.append(request.kind)
        raise ToolError("the connection timed out")

    monkeypatch.setattr(LocalHost, "ask", ask_or_fail)
    monkeypatch.setattr("bot.oncall.monitor.hosts.OF_SAMPLE", standard.OF_SAMPLE[:1])  # not this machine's own faults
    await stage.start(**QUICK)
    watch = use("create_watch", name="errors", schedule="every 1s", when="not_empty", command="grep FATAL app.log")
    await stage.tap(await stage.approval("watch it", watch), "Approve")
    await stage.shown("re: watch it")
    await stage.say("/monitor web-1 disk 1", "Set")
    await stage.say("/monitor on", "Hosts: 1")
    await stage.shown("🔴 Disk nearly full")
    reachable[0] = False
    await stage.shown("No answer 3 times in a row: the connection timed out")
    await until(lambda: missed.count("command") >= 2)
    assert not any("errors ·" in text for text in stage.telegram.texts(OWNER)[2:])
    await stage.say("/monitor web-1 down off", "Set")
    await stage.shown("⚠️ errors")
    await stage.say("/monitor off", "do not report")
    await stage.shown("⏹ Disk nearly full")
