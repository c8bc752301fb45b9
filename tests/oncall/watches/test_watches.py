import asyncio
import hashlib
import json
import re
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from aiohttp import web

from bot.agent.tools import Result, ToolError
from bot.display.blocks import Table
from bot.oncall.watches.rules import next_run, the_number
from bot.store import watches
from tests import monitoring
from tests.hosts.conftest import servers  # noqa: F401
from tests.outpost.test_probes import certificate
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import use
from tests.stand_ins.telegram import BOT

REFUNDS = "select count(*) from orders where status = 'refunded'"
BERLIN = ZoneInfo("Europe/Berlin")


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
    assert "Now: 1 (web-1)" in (await create(bot, sql=REFUNDS, when="above 2"))["text"]
    requests = len(bot.model.requests)
    bot.sql("update orders set status = 'refunded'")
    alert = await bot.shown("🔴 refunds: above 2\n\n3 · web-1")
    await bot.start(WATCH_MIN_SECONDS=1)
    await another_run(bot)
    bot.sql("alter table orders rename to old")
    await bot.shown("no such table")
    await another_run(bot)
    bot.sql("update old set status = 'paid'; alter table old rename to orders")
    await bot.shown("🟢 refunds")
    await another_run(bot)
    assert sum("text" in each for each in bot.telegram.chats[OWNER]) == 5 and len(bot.model.requests) == requests

    await bot.ask("why", reply_to_message=bot.telegram.message(OWNER, alert["text"]) | {"from": BOT})
    assert REFUNDS in bot.model.requests[-1]["messages"][-1]["content"]


async def test_a_report_is_a_table_and_can_be_paused_and_deleted(bot):
    await create(bot, sql="select game, amount from orders", when="always")
    assert "星海" in (await bot.shown("📊 refunds"))["text"]
    await bot.tap(await bot.say("/watches", "every 1s · a report each time"), "Pause 1")
    listing = await bot.shown("⏸")  # the same message, edited
    while await bot.redis.exists("pocketops:7001:alarms") and await bot.redis.zscore(*await alarm(bot)):
        await asyncio.sleep(0.02)
    await bot.settled()
    skip = len(bot.telegram.chats[OWNER])
    await bot.tap(listing, "Run 1 now")
    await bot.shown("📊", skip=skip)
    await bot.settled()
    assert len(bot.telegram.chats[OWNER]) == skip + 1 and listing["text"].startswith("1. ⏸ refunds")
    await bot.tap(listing, "Resume 1")
    await bot.shown("📊", skip=skip + 1)
    await bot.tap(listing, "Delete 1")
    assert await bot.shown("no watches") is listing and not await bot.redis.exists("pocketops:7001:watch_memories")


async def alarm(bot):
    (watch,) = await bot_watches(bot)
    return "pocketops:7001:alarms", f"watch:{watch['id']}"


async def test_a_command_watch_sees_a_change_and_follows_its_creators_rights(bot):
    await create(bot, OPERATOR, command="grep ERROR app.log", when="changed")
    (bot.logs / "app.log").write_text("ERROR again\n")
    assert "ERROR again" in (await bot.shown("🔔", OPERATOR))["text"]
    await bot.admit(OPERATOR, "analyst")
    assert "only an operator" in (await bot.shown("failing", OPERATOR))["text"]


UNSOUND = [
    ({"target": "http://127.0.0.1/?token=data", "when": "failing"}, "no credentials"),
    ({"command": "df /", "when": "above 85"}, "df --output=pcent /"),
    ({"command": "mkdir done"}, "never runs an action"),
    ({"command": "grep x absent.log | wc -l", "when": "above 0"}, "absent.log"),
    ({"sql": "select 1", "command": "uptime"}, "exactly one of"),
    ({"command": "grep x absent.log 2>/dev/null", "when": "not_empty"}, "absent.log"),
    ({"command": "awk 'BEGIN {exit 2}'", "when": "not_empty"}, "exit code 2"),
    ({"sql": "select 1 where '{today}' < '3'"}, "only in a saved report"),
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
    assert "database: sales" in (await stage.shown("🔴 refunds: above 2"))["text"]


async def test_the_approval_says_when_a_log_watch_could_miss_lines(bot):
    for command, warned in ("tail -n 50 app.log | grep full", True), ("grep -n tail app.log", False):
        step = use("create_watch", name="log", schedule="every 5m", when="new_lines", command=command)
        assert ("go unseen" in (await bot.approval(command, step))["text"]) == warned


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (datetime(2027, 3, 27), ["03-27 02:30", "03-28 03:00", "03-29 02:30"]),
        (datetime(2027, 10, 30), ["10-30 02:30", "10-31 02:30", "11-01 02:30"]),
    ],
)
def test_a_daily_run_happens_once_when_the_clocks_change(start, expected):
    moment = start.replace(tzinfo=BERLIN).timestamp()
    for each in expected:
        moment = next_run("30 2 * * *", moment + 1, BERLIN)
        assert f"{datetime.fromtimestamp(moment, BERLIN):%m-%d %H:%M}" == each


def test_a_run_planned_in_the_repeated_hour_is_not_in_the_past():
    moment = next_run("30 2 * * *", datetime(2027, 10, 31, 2, 10, fold=1, tzinfo=BERLIN).timestamp(), BERLIN)
    assert f"{datetime.fromtimestamp(moment, BERLIN):%m-%d %H:%M}" == "11-01 02:30"


@pytest.mark.parametrize("amount", ["1,234", "1,234.50", "85,5%", "¥1200", "1200元", "12 MB", "4,0G", "30ms"])
def test_a_formatted_amount_is_not_passed_over_for_another_column(amount):
    with pytest.raises(ToolError, match="exactly one"):
        the_number(Result("", table=Table(["amount", "days"], [[amount, "7"]])))


async def test_an_empty_journal_is_empty(bot):
    await create(bot, command="echo '-- No entries --'", when="not_empty")
    await another_run(bot)
    await bot.say("/watches", "🟢 refunds")


async def test_a_long_preview_still_names_the_host(bot):
    assert "(web-1)" in (await create(bot, command="seq 1000", when="changed"))["text"]


def test_missed_runs_do_not_pile_up():
    assert next_run("every 5m", 100_000, BERLIN, previous=50) == 100_250


def test_the_number_is_taken_from_the_data_alone():
    assert the_number(Result("", stdout="Use%\n 85%\n")) == "85%"
    assert the_number(Result("", table=Table(["p95", "host"], [["-1.5", "web-1"]]))) == "-1.5"
    for result in (Result("", stdout="4.0G\t/var"), Result("", stdout="1 2"), Result("", table=Table(["a"], [[None]]))):
        with pytest.raises(ToolError, match="exactly one"):
            the_number(result)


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
    assert "big.log" in (await bot.shown("⚠️ refunds"))["text"]
    (bot.logs / "next").write_text("ERROR 轮转\n" * 3000, "gbk")
    (bot.logs / "next").rename(log)
    await bot.shown("new lines (3,000)")
    await bot.shown("Too long to show whole")
    await another_run(bot)
    assert said(bot).count("fresh-") == said(bot).count("new lines (") == 2 and "ERROR 轮转" in said(bot)
    assert "ERROR old" not in said(bot) and "hunter22" not in said(bot)


async def test_a_change_is_seen_in_the_part_that_is_not_shown(bot):
    lines = "".join(f"option {n} yes\n" for n in range(5000))
    (bot.logs / "big.txt").write_text(lines)
    await create(bot, command="cat big.txt", when="changed")
    (bot.logs / "big.txt").write_text(lines.replace(" 2500 yes", " 2500 off"))
    await bot.shown("the result has changed")


async def test_a_target_is_probed_only_once_approved_and_each_new_fault_is_told(bot):
    status, calls = [200], []

    async def health(_):
        calls.append(1)
        return web.Response(status=status[0])

    target = await bot.serve([web.get("/health", health)]) + "/health"
    step = use("create_watch", name="shop", schedule="every 1s", target=target, when="failing")
    prompt = await bot.approval("watch it", step)
    assert target in prompt["text"] and not calls
    await bot.tap(prompt, "Approve")
    await bot.shown("re: watch it")
    for status[0], news in [(404, "HTTP 404"), (502, "HTTP 502"), (200, "🟢 shop")]:
        await bot.shown(news)
    assert said(bot).count("🔴 shop: not healthy") == 2


async def test_a_worse_value_comes_with_a_chart_and_can_be_snoozed_and_investigated(bot, monkeypatch):
    monkeypatch.setattr("bot.oncall.watches.runs.MIN_CHART_VALUES", 2)
    await create(bot, sql="select amount from orders where id = 1", when="above 85")
    await bot.shown("🔴 refunds: above 85")
    bot.sql("update orders set amount = 130")
    alert = await bot.shown("getting worse")
    await until(lambda: any(each.get("data", b"").startswith(b"\x89PNG") for each in bot.telegram.chats[OWNER]), 60)
    await bot.tap(alert, "Snooze 4 h")
    await bot.shown("No reminders until")
    bot.sql("update orders set amount = 900")
    await another_run(bot)
    await another_run(bot)
    assert said(bot).count("getting worse") == 1

    requests = len(bot.model.requests)
    await bot.tap(alert, "Investigate")
    await until(lambda: len(bot.model.requests) > requests)
    assert "130" in (facts := bot.model.requests[-1]["messages"][-1]["content"]) and "select amount" in facts


async def test_two_runs_in_one_second_do_not_spoil_the_chart(bot, monkeypatch):
    monkeypatch.setattr("bot.oncall.watches.runs.MIN_CHART_VALUES", 2)
    second = int(time.time()) - 60
    memory = watches.Memory(places={"": watches.Place(values=[(second, "90"), (second, "100")])})

    async def remembered(*_):
        return memory

    monkeypatch.setattr(watches, "memory_of", remembered)
    await create(bot, sql="select amount from orders where id = 1", when="above 200")
    bot.sql("update orders set amount = 300")
    alert = await bot.shown("🔴 refunds")
    chat = bot.telegram.chats[OWNER]
    await until(lambda: chat[-1] is not alert, 60)
    assert chat[-1].get("data", b"").startswith(b"\x89PNG"), chat[-1]["text"]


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


async def test_a_new_schedule_loses_no_change(bot):
    await create(bot, sql=REFUNDS, when="changed", schedule="every 1h")
    bot.sql("update orders set status = 'refunded'")
    step = use("create_watch", name="refunds", schedule="every 1s", sql=REFUNDS, when="changed")
    await bot.tap(await bot.approval("sooner", step), "Approve")
    await bot.shown("the result has changed")


async def test_a_tap_does_not_bring_back_a_watch_that_has_just_been_replaced(bot, monkeypatch):
    await create(bot, sql=REFUNDS, when="changed", schedule="every 1h")
    listing, of_chat = await bot.say("/watches", "every 1h"), watches.of_chat

    async def overtaken(store, chat):
        await bot.redis.delete("pocketops:7001:watches")
        return await of_chat(store, chat)

    monkeypatch.setattr(watches, "of_chat", overtaken)
    await bot.tap(listing, "Pause 1")
    assert not await bot_watches(bot)


async def test_a_fault_of_the_bot_is_not_green(bot, monkeypatch):
    await create(bot, sql=REFUNDS, when="above 2")
    monkeypatch.setattr("bot.oncall.watches.checks.the_number", None)
    assert "TypeError" in (await bot.shown("⚠️ refunds"))["text"]


async def test_a_certificate_that_is_not_valid_is_failing(bot):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=certificate(bot.folder, 30)) as server:
        await create(bot, target=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/", when="failing")
        alert = (await bot.shown("🔴 refunds: not healthy"))["text"]
    assert "certificate is not valid" in alert and "HTTP 200" in alert


async def test_a_watch_can_be_investigated_without_a_tap(bot):
    assert "spends tokens" in (await create(bot, sql=REFUNDS, when="above 2", investigate=True))["text"]
    bot.sql("update orders set status = 'refunded'")
    await until(lambda: "🔴 refunds: above 2" in bot.model.requests[-1]["messages"][-1]["content"])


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
    assert "web2" in (await stage.shown("⚠️ refunds"))["text"]
    (stage.logs / "app.log").write_text("fine\n")
    assert "web-1" in (await stage.shown("back to normal"))["text"]
    await stage.say("/watches", "1. ⚠️ refunds")


async def test_each_series_is_judged_and_one_that_ends_is_not_green(stage, tmp_path):
    now = int(time.time())
    with monitoring.prometheus(tmp_path, [(f'used{{disk="{n}"}}', n, now - 5) for n in (10, 90)]) as url:
        await stage.start(WATCH_MIN_SECONDS=1, METRICS_URL=url)
        await create(stage, metric="used", when="above 85")
        alert = (await stage.shown("🔴 refunds"))["text"]
        assert 'disk="90"' in alert and 'disk="10"' not in alert
        (watch,) = await bot_watches(stage)
        await stage.stop()
        memory = await stage.redis.hget("pocketops:7001:watch_memories", watch["id"])
        yesterday = re.sub(rb"\[\d{10},", b"[%d," % (now - 90_000), memory)  # as for a daily watch
        await stage.redis.hset("pocketops:7001:watch_memories", watch["id"], yesterday)
        watch["check"]["arguments"] = json.dumps({"query": 'used{disk="90"}'})
        await stage.redis.hset("pocketops:7001:watches", watch["id"], json.dumps(watch))
        await stage.start(WATCH_MIN_SECONDS=1, METRICS_URL=url)
        assert 'disk="10"' in (await stage.shown("no longer reported"))["text"]
        await stage.ask("typo", use("create_watch", name="n", schedule="every 1s", metric="usde", when="above 1"))
        assert "not the same as zero" in stage.model.outputs()[-1] and "used" in stage.model.outputs()[-1]


async def bot_watches(bot):
    return [json.loads(raw) for raw in await bot.redis.hvals("pocketops:7001:watches")]


async def test_a_format_1_digest_gives_no_alert_for_output_that_is_now_shown_differently(stage):
    files = {  # what the file holds, and what format 1 made of it
        "gbk": ("磁盘已满\n".encode("gbk"), "磁盘已满\n".encode("gbk").decode(errors="replace")),
        "colour": (b"\x1b[31mred\x1b[0m\r\n", "\x1b[31mred\x1b[0m\r\n"),
        "masked": (b"use_token=true\n", "use_token=***\n"),
        "edited": ("磁盘已满\n".encode("gbk"), "as it was\n"),
    }
    for name, (data, shown) in files.items():
        (stage.logs / name).write_bytes(data)
        watch = {
            "id": name,
            "name": name,
            "chat": "1",
            "creator": 1,
            "language": "en",
            "schedule": "every 1s",
            "due": 1,
        }
        watch |= {"when": "changed", "digest": hashlib.sha256(repr((None, shown)).encode()).hexdigest()}
        watch["check"] = {"id": "direct", "name": "run_command", "arguments": json.dumps({"command": f"cat {name}"})}
        await stage.redis.hset("pocketops:7001:watches", name, json.dumps(watch))
        await stage.redis.zadd("pocketops:7001:alarms", {f"watch:{name}": 1})
    await stage.start()
    await stage.shown("🔔 edited")
    while await stage.redis.hlen("pocketops:7001:watch_memories") < len(files):
        await asyncio.sleep(0.02)
    await another_run(stage)
    assert len(stage.telegram.texts(OWNER)) == 1
    (stage.logs / "masked").write_text("use_token=false\n")
    await stage.shown("🔔 masked: the result has changed")
