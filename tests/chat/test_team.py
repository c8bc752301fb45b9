"""Who gets in, and what each role may do."""

import asyncio
import re

from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, use


async def test_a_stranger_is_told_their_id_once_and_reaches_nothing(bot):
    for text in ("hello", "/sql select * from orders", "/run cat app.log", "/start guess"):
        bot.telegram.write(NEWCOMER, text)
    await bot.settled()
    (told,) = bot.telegram.texts(NEWCOMER)
    assert f"id is {NEWCOMER}" in told and not bot.model.requests


async def test_pairing_works_once_in_private_and_never_reopens(stage, capsys):
    codes = []
    for _ in range(2):
        await stage.start(TELEGRAM_ALLOWED_USERS=None)
        codes += re.findall(r"https://t.me/pocket_bot\?start=([\w-]{22})$", capsys.readouterr().out)
    assert 0 < await stage.redis.ttl((await stage.redis.keys("*invite*"))[0]) <= 1800
    stage.telegram.write(OPERATOR, f"/start@pocket_bot {codes[0]}", chat=GROUP)
    await stage.say(f"/start {codes[0]}", "Your role: owner", user=NEWCOMER)
    for user, code in zip((OPERATOR, OWNER), codes, strict=True):
        await stage.say(f"/start {code}", "private", user=user)

    await stage.start(TELEGRAM_ALLOWED_USERS=None)
    assert not capsys.readouterr().out
    await stage.ask("mine", user=NEWCOMER)
    await stage.start()
    await stage.say("/users", "owner")
    await stage.say("hello", "private", user=NEWCOMER)


async def test_an_invitation_works_once_and_the_owner_hears(bot):
    link = await bot.admit(NEWCOMER, "operator")
    await bot.shown("User3 (3) used your invitation")
    await bot.say(f"/start {link.rpartition('=')[2]}", "expired or been used", user=4)
    await bot.say("/invite operator", "Only the owner", user=NEWCOMER)
    await bot.say("/invite owner", "Use /invite")
    await bot.say("/invite analyst nowhere", "no database named nowhere")


async def test_an_analyst_has_sql_on_their_databases_only(stage):
    await stage.start(DATABASE_URL_SALES=stage.values["DATABASE_URL"])
    await stage.admit(NEWCOMER, "analyst Sales")
    calls = [
        ("query_db", {"sql": "select 1", "database": "sales"}),
        ("query_db", {"sql": "select 1", "database": "main"}),
        ("run_command", {"command": "uptime"}),
        ("create_watch", {"name": "x", "schedule": "every 5m", "when": "changed", "command": "uptime"}),
    ]
    await stage.ask("try all", Step(calls=calls), user=NEWCOMER)
    assert [output.startswith("Error:") for output in stage.model.outputs()] == [False, True, True, True]
    assert "run_command" not in [tool["function"]["name"] for tool in stage.model.requests[-1]["tools"]]
    await stage.say("/run uptime", "Only an operator", user=NEWCOMER)


async def test_the_right_is_checked_again_when_a_call_runs(bot):
    gate = asyncio.Event()
    bot.model.script("look", Step(calls=[("run_command", {"command": "uptime"})], gate=gate))
    bot.telegram.write(OPERATOR, "look")
    await until(lambda: bot.model.requests)
    await bot.admit(OPERATOR, "analyst")
    gate.set()
    await bot.shown("re: look", OPERATOR)
    assert "no tool named run_command" in bot.model.outputs()[0]


async def test_revoking_ends_turns_approvals_and_watches(stage):
    await stage.start(COMMAND_ACTIONS="mkdir done")
    watch = use("create_watch", name="theirs", schedule="every 5m", when="changed", sql="select 1")
    await stage.tap(await stage.approval("watch", watch, user=OPERATOR), "Approve", OPERATOR)
    await stage.shown("re: watch", OPERATOR)
    await stage.say("/help@pocket_bot", "/ask", chat=GROUP)
    prompt = dict(await stage.say("/run mkdir done", "Approve this?", user=OPERATOR, chat=GROUP))
    stage.model.script("slow", Step(gate=asyncio.Event()))
    stage.telegram.write(OPERATOR, "slow")
    await until(lambda: "slow" in stage.model.seen())
    stage.telegram.write(OPERATOR, "queued")

    await stage.tap(await stage.say("/users", "operator"), f"Revoke {OPERATOR}")
    assert "no longer open" in await stage.tap(prompt, "Approve")
    await stage.settled()
    assert not await stage.redis.exists("pocketops:7001:watches", "pocketops:7001:turns")
    assert "queued" not in stage.model.seen() and not (stage.logs / "done").exists()
    await stage.say("hello", "private", user=OPERATOR)


async def test_the_audit_log_is_the_owners_and_outlives_a_reset(stage):
    await stage.start(COMMAND_ACTIONS="mkdir done")
    await stage.ask("count", use("query_db", sql="select 7"), user=OPERATOR)
    await stage.tap(await stage.say("/run mkdir done", "Approve this?"), "Approve")
    await stage.shown("(no output)")
    await stage.say("/reset", "cleared")
    log = (await stage.say("/audit"))["text"]
    assert re.search(r"\d\d:\d\d:\d\d User2 \(2\)\nCalled: query_db select 7", log)
    assert "User1 (1)\nApproved: mkdir done (host: web-1)" in log
    await stage.say("/audit", "Only the owner", user=OPERATOR)
    await stage.say("/audit lots", "Use /audit")


async def test_the_model_is_offered_only_the_askers_databases(stage):
    await stage.start(DATABASE_URL_SALES=stage.folder / "shop.db")
    await stage.admit(NEWCOMER, "analyst sales")
    for user, names in ((OWNER, ["main", "sales"]), (NEWCOMER, ["sales"])):
        await stage.ask("/Data is full", user=user)
        assert stage.model.requests[-1]["tools"][0]["function"]["parameters"]["properties"]["database"]["enum"] == names
