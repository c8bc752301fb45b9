import asyncio
import json
import shutil
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from aiohttp import web

from bot.store import watches
from tests import monitoring
from tests.alerting import under
from tests.hosts.conftest import servers  # noqa: F401
from tests.outpost.test_probes import certificate
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import use
from tests.stand_ins.telegram import buttons

REFUNDS = "select count(*) from orders where status = 'refunded'"


@pytest.fixture
async def bot(stage):
    await stage.start(WATCH_MIN_SECONDS=1, COMMAND_ACTIONS="mkdir done")
    return stage


async def create(bot, user=OWNER, **arguments):
    step = use("create_watch", **{"name": "refunds", "schedule": "every 1s", **arguments})
    prompt = await bot.approval("watch it", step, user=user)
    assert not await bot.redis.exists("pocketops:7001:watches")
    await bot.tap(prompt, "Approve", user)
    await bot.shown("re: watch it", user)
    return prompt


async def another_run(bot):
    before = await bot.redis.hvals("pocketops:7001:watches")
    while await bot.redis.hvals("pocketops:7001:watches") == before:
        await asyncio.sleep(0.02)
    await bot.settled()


async def test_one_alert_one_recovery_and_one_word_of_a_failing_check(bot):
    assert "Now: 1" in (await create(bot, sql=REFUNDS, when="above 2"))["text"]
    requests = len(bot.model.requests)
    bot.sql("update orders set status = 'refunded'")
    alert = await bot.shown("3 · above 2")
    assert "warning" in alert["text"] and any("on it" in button["text"] for button in buttons(alert))
    await bot.start(WATCH_MIN_SECONDS=1)
    await another_run(bot)
    await bot.say("/alerts", "refunds")
    bot.sql("alter table orders rename to old")
    await under(bot, alert, "no such table")
    await another_run(bot)
    bot.sql("update old set status = 'paid'; alter table old rename to orders")
    await under(bot, alert, "✅ Resolved")
    await another_run(bot)
    assert sum("text" in each for each in bot.telegram.chats[OWNER]) == 6 and len(bot.model.requests) == requests
    assert REFUNDS in alert["text"]


async def test_a_report_is_a_table_and_can_be_paused_and_deleted(bot):
    await create(bot, sql="select game, amount from orders", when="always")
    assert "星海" in (await bot.shown("📊 refunds"))["text"]
    await bot.tap(await bot.say("/watches", "every 1s · a report each time"), "Pause")
    card = await bot.shown("⏸")  # the same message, edited
    while await bot.redis.exists("pocketops:7001:alarms") and await bot.redis.zscore(*await alarm(bot)):
        await asyncio.sleep(0.02)
    await bot.settled()
    skip = len(bot.telegram.chats[OWNER])
    await bot.tap(card, "Run now")
    await bot.shown("📊", skip=skip)
    await bot.settled()
    assert len(bot.telegram.chats[OWNER]) == skip + 1 and card["text"].startswith("⏸ refunds")
    await bot.tap(card, "Resume")
    await bot.shown("📊", skip=skip + 1)
    await bot.tap(card, "Delete")
    assert await bot.shown("no watches") is card and not await bot.redis.exists("pocketops:7001:watch_memories")


async def test_a_number_opens_a_watch_which_can_be_run_and_whose_pause_ends_its_alert(bot):
    await create(bot, sql=REFUNDS, when="above 0", schedule="every 1h", critical=True)
    step = use("create_watch", name="another", schedule="every 1h", sql="select 1", when="changed")
    await bot.tap(await bot.approval("one more", step), "Approve")
    await bot.shown("re: one more")
    screen = await bot.say("/watches", "1. 🟢 another · every 1h\n2. 🔴 refunds")
    await bot.tap(screen, "2")
    assert await bot.shown("above 0 · critical") is screen

    (watch,) = [each for each in await bot_watches(bot) if each["critical"]]
    await bot.redis.zadd("pocketops:7001:alarms", {f"recheck_watch:{watch['id']}": 1})  # as after an action
    alert = await bot.shown("1 · above 0")
    await bot.tap(screen, "Run now")
    await bot.shown("refunds\n🔴 1 · above 0", skip=bot.telegram.chats[OWNER].index(alert) + 1)
    await bot.settled()
    await bot.tap(screen, "Pause")
    await bot.shown("the watch was paused")
    assert "✅ Resolved" not in said(bot)
    await bot.tap(screen, "All watches")
    assert await bot.shown("2. ⏸ refunds") is screen


async def test_a_named_column_is_watched_in_the_shard_of_the_day_and_a_fixed_date_is_pointed_out(bot):
    day = datetime.now(ZoneInfo("Asia/Shanghai")) - timedelta(days=7)
    for shard in (day, day + timedelta(days=1)):  # midnight may pass meanwhile
        bot.sql(f"create table lag_{shard:%Y%m%d} as select 3306 port, 45 behind, 'applying' state")
    sql = f"select * from lag_{{today-7:%Y%m%d}} where '{day:%Y-%m-%d}' > ''"
    card = (await create(bot, sql=sql, when="above 30", column="behind"))["text"]
    assert "Now: 45" in card and card.count(f"{day:%Y-%m-%d}") == 2
    alert = (await bot.shown("45 · behind above 30"))["text"]
    assert "3306" in alert and "applying" in alert


async def alarm(bot):
    (watch,) = await bot_watches(bot)
    return "pocketops:7001:alarms", f"watch:{watch['id']}"


async def test_a_command_watch_sees_a_change_and_follows_its_creators_rights(bot):
    await create(bot, OPERATOR, command="grep ERROR app.log", when="changed")
    (bot.logs / "app.log").write_text("ERROR again\n")
    assert "ERROR again" in (await bot.shown("has changed", OPERATOR))["text"]
    await bot.admit(OPERATOR, "analyst")
    await bot.shown("only an operator may watch", OPERATOR)


UNSOUND = [
    ({"target": "http://127.0.0.1/?token=data", "when": "failing"}, "no credentials"),
    ({"command": "df /", "when": "above 85"}, "df --output=pcent /"),
    ({"command": "mkdir done"}, "never runs an action"),
    ({"command": "grep x absent.log | wc -l", "when": "above 0"}, "absent.log"),
    ({"sql": "select 1", "command": "uptime"}, "exactly one of"),
    ({"command": "grep x absent.log 2>/dev/null", "when": "not_empty"}, "absent.log"),
    ({"command": "awk 'BEGIN {exit 2}'", "when": "not_empty"}, "exit code 2"),
    ({"command": "cat app-{today}.log"}, "only in SQL"),
    ({"command": "sort app.log", "when": "new_lines"}, "sort"),
    ({"command": "echo 1", "when": "above 1", "column": "x"}, "only for sql"),
    ({"sql": "select 1, 2", "when": "above 1"}, "`column`"),
    ({"sql": "select 1 a", "column": "a"}, "column goes with"),
    ({"sql": "select {today-7}"}, "in quotes"),
    ({"sql": "select 1", "when": "new_lines"}, "must be one of"),
    ({"sql": "select 1", "host": "all"}, "host goes with"),
    ({"command": "uptime", "host": "nowhere"}, "no host or group"),
    ({"sql": "select 1 from orders a, orders b, orders c, orders d, orders e"}, "could go unseen"),
    ({"sql": "select 1", "when": "sometimes"}, "`above N`"),
    ({"sql": "select 1", "schedule": "0 0 31 2 *"}, "cron"),
    ({"sql": "select 1", "schedule": "every 5s"}, "at least 60 s"),
    ({"sql": "select 1", "schedule": "* * * * * *"}, "at least 60 s"),
]


async def test_an_unsound_watch_is_refused(stage):
    await stage.start(COMMAND_ACTIONS="mkdir done")
    for number, (arguments, cause) in enumerate(UNSOUND):
        step = use("create_watch", **{"name": "n", "schedule": "every 5m", "when": "changed"} | arguments)
        await stage.ask(f"go {number}", step)
        assert stage.model.outputs()[-1].startswith("Error:") and cause in stage.model.outputs()[-1], arguments


async def test_a_watch_stays_on_its_database_when_the_default_changes(stage):
    settings = {"WATCH_MIN_SECONDS": 1, "DATABASE_URL_SALES": stage.folder / "shop.db"}
    await stage.start(**settings, DATABASE_URL=None)
    await create(stage, sql=REFUNDS, when="above 2")
    await stage.stop()
    shutil.copy(stage.folder / "shop.db", stage.folder / "other.db")
    stage.sql("update orders set status = 'refunded'")
    await stage.start(**settings, DATABASE_URL=stage.folder / "other.db")
    assert "database: sales" in (await stage.shown("3 · above 2"))["text"]


def said(bot, chat=OWNER):
    return "\n".join(each.get("text", "") for each in bot.telegram.chats[chat])


async def test_new_lines_come_once_through_a_restart_a_gap_and_a_rotation(bot):
    log, old = bot.logs / "big.log", "".join(f"ERROR old {n}\n" for n in range(5000))
    log.write_text(old)
    prompt = await create(bot, command="grep ERROR big.log 2>/dev/null", when="new_lines")
    assert "only lines that come after" in prompt["text"]
    await bot.stop()
    log.write_text(old + "ERROR fresh-a password=hunter22\nfine\nERROR fresh-b\n")
    await bot.start(WATCH_MIN_SECONDS=1)
    await bot.shown("new lines (2)")
    log.unlink()
    assert "big.log" in (await bot.shown("⚠️"))["text"]
    (bot.logs / "next").write_text("ERROR 轮转\n" * 3000, "gbk")
    (bot.logs / "next").rename(log)
    await bot.shown("new lines (3,000)")
    await another_run(bot)
    assert said(bot).count("fresh-") == 2 and "[3000x] ERROR 轮转" in said(bot)
    assert "ERROR old" not in said(bot) and "hunter22" not in said(bot)


async def test_a_change_is_seen_in_the_part_that_is_not_shown(bot):
    lines = "".join(f"option {n} yes\n" for n in range(5000))
    (bot.logs / "big.txt").write_text(lines)
    assert "(web-1)" in (await create(bot, command="cat big.txt", when="changed"))["text"]
    (bot.logs / "big.txt").write_text(lines.replace(" 2500 yes", " 2500 off"))
    await bot.shown("the result has changed")


async def test_a_target_is_probed_only_once_approved_and_each_new_fault_is_told(bot):
    status, calls = [200], []

    async def health(_):
        calls.append(1)
        return web.Response(status=status[0], text="<html><div>shop</div></html>", content_type="text/html")

    target = await bot.serve([web.get("/health", health)]) + "/health"
    step = use("create_watch", name="shop", schedule="every 1s", target=target, when="failing")
    prompt = await bot.approval("watch it", step)
    assert target in prompt["text"] and not calls
    await bot.tap(prompt, "Approve")
    await bot.shown("re: watch it")
    for status[0], news in [(404, "HTTP 404"), (502, "HTTP 502"), (200, "✅ Resolved")]:
        await bot.shown(news)
    assert "<div>" not in said(bot)


async def test_a_worse_value_comes_with_a_chart_even_if_two_runs_shared_a_second(bot):
    await create(bot, sql="select amount from orders where id = 1", when="above 85")
    alert = await bot.shown("100.0 · above 85")
    await bot.stop()
    (watch,) = await bot_watches(bot)
    memory = json.loads(await bot.redis.hget("pocketops:7001:watch_memories", watch["id"]))
    memory["places"][""]["values"] = [[int(time.time()) - 60, str(value)] for value in range(90, 95)]
    await bot.redis.hset("pocketops:7001:watch_memories", watch["id"], json.dumps(memory))
    bot.sql("update orders set amount = 130")
    await bot.start(WATCH_MIN_SECONDS=1)
    await under(bot, alert, "130")
    await until(lambda: any(each.get("data", b"").startswith(b"\x89PNG") for each in bot.telegram.chats[OWNER]), 60)


async def test_a_stored_watch_that_cannot_be_followed_says_so_once(bot):
    await create(bot, command="cat app.log", when="new_lines")
    await bot.stop()
    (watch,) = await bot_watches(bot)
    watch["check"]["arguments"] = json.dumps({"command": "ls"})
    await bot.redis.hset("pocketops:7001:watches", watch["id"], json.dumps(watch))
    await bot.start(WATCH_MIN_SECONDS=1)
    await bot.shown("refunds is paused")
    await bot.say("/watches", "⏸ refunds")
    assert said(bot).count("cannot be followed:") == 1


async def test_a_revoked_persons_watches_in_a_group_are_named_and_can_be_taken_over(bot):
    await bot.say("/help@pocket_bot", "/ask", chat=GROUP)
    bot.model.script("mine", use("create_watch", name="backlog", schedule="every 1s", sql=REFUNDS, when="changed"))
    await bot.tap(await bot.say("/ask@pocket_bot mine", "Approve this?", user=OPERATOR, chat=GROUP), "Approve")
    await bot.shown("re: ", GROUP)
    await bot.tap(await bot.say("/users", "operator"), f"Revoke {OPERATOR}")
    offer = await bot.shown("backlog")
    await bot.shown("was revoked: backlog", GROUP)
    bot.sql("update orders set status = 'refunded'")
    card = await bot.say("/watches@pocket_bot", "⛔ backlog", chat=GROUP)
    assert REFUNDS in offer["text"] and "has changed" not in said(bot, GROUP)

    await bot.tap(offer, "Take them over")
    await bot.shown("the result has changed", GROUP)
    assert (await bot_watches(bot))[0]["creator"] == OWNER and "gone" in await bot.tap(card, "Take over")


async def test_a_saved_report_comes_with_its_file(bot):
    step = use("save_report", name="games", sql="select game from orders where '{today}' like '2%'", format="csv")
    await bot.tap(await bot.approval("save it", step), "Approve")
    await bot.shown("re: save it")
    await create(bot, report="Games")
    assert "Dune" in (await bot.shown("📊 refunds"))["text"]
    await until(lambda: any(b"Dune" in each.get("data", b"") for each in bot.telegram.chats[OWNER]))


async def test_a_report_watch_runs_what_was_approved_or_its_creators_correction(bot):
    async def save(number, user):
        step = use("save_report", name="total", sql=f"select {number} * 1001")
        await bot.tap(await bot.approval(f"save {number}", step, user=user), "Approve", user)
        await bot.shown(f"re: save {number}", user)

    await save(111, OPERATOR)
    stale = await bot.approval("early", use("create_watch", name="n", schedule="every 1s", report="total"))
    await save(222, OPERATOR)
    await bot.tap(stale, "Approve")
    await bot.shown("re: early")
    assert "select 222 * 1001" in (await create(bot, report="total"))["text"]
    await save(333, OPERATOR)
    await bot.shown("replaced this report")
    await save(444, OWNER)
    await until(lambda: "444444" in said(bot).replace(",", ""))
    assert "333333" not in said(bot).replace(",", "")


async def test_a_new_schedule_loses_no_change_even_one_under_a_mask(bot):
    bot.sql("create table feeds as select 'redis://app:hunter22@db' url")
    await create(bot, sql="select url from feeds", when="changed", schedule="every 1h")
    bot.sql("update feeds set url = 'redis://app:hunter23@db'")
    step = use("create_watch", name="refunds", schedule="every 1s", sql="select url from feeds", when="changed")
    await bot.tap(await bot.approval("sooner", step), "Approve")
    await bot.shown("the result has changed")
    assert "hunter" not in said(bot)


async def test_a_tap_does_not_bring_back_a_watch_that_has_just_been_replaced(bot, monkeypatch):
    await create(bot, sql=REFUNDS, when="changed", schedule="every 1h")
    listing, of_chat = await bot.say("/watches", "every 1h"), watches.of_chat

    async def overtaken(store, chat):
        await bot.redis.delete("pocketops:7001:watches")
        return await of_chat(store, chat)

    monkeypatch.setattr(watches, "of_chat", overtaken)
    await bot.tap(listing, "Pause")
    assert not await bot_watches(bot)


async def test_a_fault_of_the_bot_is_not_green(bot, monkeypatch):
    await create(bot, sql=REFUNDS, when="above 2")
    monkeypatch.setattr("bot.oncall.watches.verdicts.levels_of", None)
    await bot.shown("TypeError")
    await bot.say("/watches", "⚠️ refunds")


async def test_a_certificate_that_is_not_valid_is_failing(bot):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=certificate(bot.folder, 30)) as server:
        await create(bot, target=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/", when="failing")
        alert = (await bot.shown("certificate is not valid"))["text"]
    assert "refunds" in alert and "HTTP 200" in alert


async def test_a_watch_can_be_investigated_without_a_tap(bot):
    assert "spends tokens" in (await create(bot, sql=REFUNDS, when="above 2", investigate=True))["text"]
    bot.sql("update orders set status = 'refunded'")
    await until(lambda: "3 · above 2" in bot.model.requests[-1]["messages"][-1]["content"])


async def test_a_report_that_is_to_be_investigated_calls_the_model_at_each_run(bot):
    await create(bot, command="cat app.log", when="always", investigate=True)
    await bot.shown("disk is full", skip=2)
    (bot.logs / "app.log").write_text("two restarts\n")
    await until(lambda: any("two restarts" in each["messages"][-1]["content"] for each in bot.model.requests))


async def test_the_same_name_replaces_and_the_model_sees_what_there_is(bot):
    await create(bot, sql=REFUNDS, when="above 2")
    step = use("create_watch", name="Refunds", schedule="every 5m", sql=REFUNDS, when="above 7")
    prompt = await bot.approval("raise it", step)
    assert "replaces" in prompt["text"] and "every 1s · above 2" in bot.model.requests[-1]["messages"][0]["content"]
    await bot.tap(prompt, "Approve")
    await bot.shown("re: raise it")
    listing = (await bot.say("/watches", "above 7"))["text"]
    assert "2. " not in listing and await bot.redis.hlen("pocketops:7001:watch_memories") == 1


async def test_an_analyst_watches_no_host_and_replaces_nobodys_watch(bot):
    await bot.admit(NEWCOMER, "analyst")
    assert "web-1" not in (await bot.say("/sql select 1", "rows: 1", user=NEWCOMER))["text"]
    await bot.say("/help@pocket_bot", "/ask", chat=GROUP)
    usual = {"name": "n", "schedule": "every 5m", "when": "always"}
    bot.model.script("mine", use("create_watch", sql="select 1", **usual))
    prompt = await bot.say("/ask@pocket_bot mine", "Approve this?", chat=GROUP)
    await bot.tap(prompt, "Approve")
    await bot.shown("re: ", GROUP)
    for n, (check, cause) in enumerate(
        [({"sql": "select 2"}, "someone else"), ({"command": "uptime", "name": "m"}, "only an operator may watch")]
    ):
        bot.model.script(f"try {n}", use("create_watch", **usual | check))
        await bot.say(f"/ask@pocket_bot try {n}", f"re: try {n}", user=NEWCOMER, chat=GROUP)
        assert cause in bot.model.outputs()[-1]


async def test_each_host_has_its_own_state_and_one_that_is_down_is_not_green(stage, servers):  # noqa: F811
    second = await servers("web2")
    await stage.start(WATCH_MIN_SECONDS=1)
    await create(stage, command="grep ERROR app.log", when="not_empty", host="all")
    (stage.logs / "app.log").write_text("ERROR on the first\n")
    alert = (await stage.shown("ERROR on the first"))["text"]
    assert "web-1" in alert and "web2" not in alert
    await second.stop()
    assert "web2" in (await stage.shown("cannot be reached"))["text"]
    (stage.logs / "app.log").write_text("fine\n")
    assert "web-1" in (await stage.shown("✅ Resolved"))["text"]
    await stage.say("/watches", "⚠️ refunds\nevery")


async def test_each_series_is_judged_and_a_query_that_matches_none_is_refused(stage, tmp_path):
    now = int(time.time())
    with monitoring.prometheus(tmp_path, [(f'used{{disk="{n}"}}', n, now - 5) for n in (10, 90)]) as url:
        await stage.start(WATCH_MIN_SECONDS=1, METRICS_URL=url)
        await create(stage, metric="used", when="above 85")
        alert = (await stage.shown("90 · above 85"))["text"]
        assert 'disk="90"' in alert and 'disk="10"' not in alert
        await stage.ask("typo", use("create_watch", name="n", schedule="every 1s", metric="usde", when="above 1"))
        assert "not the same as zero" in stage.model.outputs()[-1] and "used" in stage.model.outputs()[-1]


async def bot_watches(bot):
    return [json.loads(raw) for raw in await bot.redis.hvals("pocketops:7001:watches")]
