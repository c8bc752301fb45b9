import asyncio
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bot.agent.tools import Result, ToolError
from bot.display.blocks import Table
from bot.service.watches.rules import Condition, next_run, the_number
from tests.stage import OPERATOR, OWNER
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
    assert len(bot.telegram.texts(OWNER)) == 5 and len(bot.model.requests) == requests

    await bot.ask("why", reply_to_message=bot.telegram.message(OWNER, alert["text"]) | {"from": BOT})
    assert REFUNDS in bot.model.requests[-1]["messages"][-1]["content"]


async def test_a_report_is_a_table_and_can_be_paused_and_deleted(bot):
    await create(bot, sql="select game, amount from orders", when="always")
    assert "星海" in (await bot.shown("📊 refunds"))["text"]
    await bot.tap(await bot.say("/watches", "every 1s · always"), "Pause 1")
    listing = await bot.say("/watches", "⏸")
    while await bot.redis.exists("pocketops:7001:alarms") and await bot.redis.zscore(*await alarm(bot)):
        await asyncio.sleep(0.02)
    await bot.settled()
    assert bot.telegram.chats[OWNER][-1] is listing
    skip = len(bot.telegram.chats[OWNER])
    await bot.tap(listing, "Resume 1")
    await bot.shown("📊", skip=skip)
    await bot.tap(listing, "Delete 1")
    await bot.say("/watches", "no watches")


async def alarm(bot):
    (raw,) = await bot.redis.hvals("pocketops:7001:watches")
    return "pocketops:7001:alarms", f"watch:{json.loads(raw)['id']}"


async def test_a_command_watch_sees_a_change_and_follows_its_creators_rights(bot):
    await create(bot, OPERATOR, command="grep ERROR app.log", when="changed")
    (bot.logs / "app.log").write_text("ERROR again\n")
    assert "ERROR again" in (await bot.shown("🔔", OPERATOR))["text"]
    await bot.admit(OPERATOR, "analyst")
    assert "no tool named run_command" in (await bot.shown("failing", OPERATOR))["text"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": "df /", "when": "above 85"}, "df --output=pcent /"),
        ({"command": "mkdir done"}, "never runs an action"),
        ({"command": "grep x absent.log | wc -l", "when": "above 0"}, "absent.log"),
        ({"sql": "select 1", "command": "uptime"}, "either sql or command"),
        ({"sql": "select 1 from orders a, orders b, orders c, orders d, orders e"}, "could go unseen"),
        ({"sql": "select 1", "when": "sometimes"}, "`above N`"),
        ({"sql": "select 1", "schedule": "0 0 31 2 *"}, "cron"),
        ({"sql": "select 1", "schedule": "every 5s"}, "at least 60 s"),
        ({"sql": "select 1", "schedule": "* * * * * *"}, "at least 60 s"),
    ],
)
async def test_an_unsound_watch_is_refused(stage, arguments, cause):
    await stage.start(COMMAND_ACTIONS="mkdir done")
    await stage.ask("go", use("create_watch", **{"name": "n", "schedule": "every 5m", "when": "changed"} | arguments))
    assert stage.model.outputs()[0].startswith("Error:") and cause in stage.model.outputs()[0]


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


def test_an_empty_journal_is_empty():
    assert not Condition("not_empty").breached(Result("", stdout="-- No entries --\n"))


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


async def test_a_command_that_complains_is_not_watched(bot):
    step = use("create_watch", name="errors", schedule="every 1s", command="grep x gone.log | wc -l", when="above 0")
    await bot.ask("watch it", step)
    assert "complained" in bot.model.outputs()[0]
