"""A question's whole way, from an update to the answer and its evidence."""

import asyncio
import json

import pytest

from tests.stage import OPERATOR, OWNER, until
from tests.stand_ins.model import KEY, Step, in_turn, use
from tests.stand_ins.telegram import TOKEN, buttons

PAID = "select game, sum(amount) from orders where status = 'paid' group by 1"


async def test_an_answer_carries_its_evidence(bot):
    both = Step(calls=[("query_db", {"sql": PAID}), ("query_db", {"sql": "select nothing"})])
    answer = await bot.ask("which earns most", use("get_schema"), both, use("run_command", command="tail -1 app.log"))
    schema, paid, wrong, log = bot.model.outputs()
    assert "orders" in schema and "星海" in paid and wrong.startswith("Error:")
    assert log == "disk is full\n(host: web-1)"
    assert answer["text"].splitlines()[-1].startswith("2 queries · 1 command · 1 failed · ")
    assert "hidden thoughts" in bot.model.seen() and "hidden thoughts" not in answer["text"]

    await bot.tap(answer, "Steps")
    record = await bot.shown(PAID)
    assert "disk is full" in record["text"] and record["entities"][0]["type"] == "expandable_blockquote"


async def test_an_answer_without_tools_has_no_footer(bot):
    answer = await bot.ask("hello")
    assert answer["text"] == "re: hello" and not buttons(answer) and answer["link_preview_options"]["is_disabled"]


async def test_the_date_travels_with_the_question_and_the_prefix_stays_the_same(bot):
    await bot.ask("first", use("get_schema"))
    await bot.ask("second")
    earlier, later = bot.model.requests[-2:]
    assert later["messages"][: len(earlier["messages"])] == earlier["messages"] and later["tools"] == earlier["tools"]
    assert "Asia/Shanghai (UTC+0800)" in later["messages"][-1]["content"]


async def test_calls_of_one_reply_run_side_by_side(stage):
    barrier = asyncio.Barrier(2)

    async def meet(side: str) -> str:
        """Waits for the other call."""
        await barrier.wait()
        return side

    await stage.start([meet])
    await stage.ask("go", Step(calls=[("meet", {"side": "left"}), ("meet", {"side": "right"})]))
    assert stage.model.outputs() == ["left", "right"]


async def test_bad_calls_go_back_to_the_model(stage):
    def explode() -> str:
        """Fails."""
        raise RuntimeError(f"boom {KEY}")

    await stage.start([explode])
    calls = [("query_db", '{"sql'), ("query_db", "[]"), ("no such", {}), ("query_db", {"q": 1}), ("explode", {})]
    await stage.ask("go", Step(calls=calls))
    causes = ["not a JSON object", "not a JSON object", "no tool named", "takes: sql, database", "boom ***"]
    for output, cause in zip(stage.model.outputs(), causes, strict=True):
        assert output.startswith("Error:") and cause in output


@pytest.mark.parametrize(
    ("steps", "notice", "ran"),
    [
        ([use("query_db", sql=f"select {n}") for n in range(9)], "limit on steps", 4),
        ([use("query_db", sql="select 1")] * 9, "same result", 3),
        ([Step(calls=[("query_db", {"sql": f"select {n}"}) for n in range(20)])] * 2, "too many calls", 16),
    ],
)
async def test_a_bound_ends_the_turn_with_findings(stage, steps, notice, ran):
    await stage.start(MAX_ROUNDS=4)
    stage.model.script("dig", *steps)
    assert notice in (await stage.say("dig", "so far: dig"))["text"]
    assert sum(not output.startswith("Error:") for output in stage.model.outputs()) == ran
    await stage.ask("and now")


async def test_the_deadline_ends_the_turn_with_findings(stage):
    await stage.start(TURN_TIMEOUT=0.5)
    stage.model.default = lambda body: Step(gate=asyncio.Event()) if "tools" in body else Step("what I have")
    assert "ran out of time" in (await stage.say("dig", "what I have"))["text"]


async def test_trace_is_remembered_per_chat(bot):
    await bot.say("/trace", "Trace is on")
    await bot.start()
    await bot.ask("one", use("query_db", sql="select 6 * 7"))
    assert "42" in (await bot.shown("select 6 * 7"))["text"]
    await bot.ask("two", use("query_db", sql="select 8 * 9"), user=OPERATOR)
    await bot.say("/trace OFF", "Trace is off")
    await bot.ask("three", use("query_db", sql="select 8 * 9"))
    await bot.say("/trace maybe", "/trace on")
    await bot.settled()
    assert "8 * 9" not in str(bot.telegram.texts(OWNER) + bot.telegram.texts(OPERATOR))


async def test_history_survives_a_restart_and_notes_survive_a_reset(bot):
    await bot.ask("my colour is teal")
    await bot.say("/note amounts are in fen", "Noted")
    await bot.start()
    await bot.ask("again")
    assert "teal" in bot.model.seen()
    await bot.say("/reset", "cleared")
    await bot.ask("afresh")
    assert "teal" not in bot.model.seen() and "in fen" in bot.model.requests[-1]["messages"][0]["content"]
    await bot.tap(await bot.say("/notes", "1. amounts"), "Delete 1")
    await bot.ask("last")
    assert "in fen" not in bot.model.seen()


async def test_a_note_that_the_client_splits_is_kept_whole(bot, monkeypatch):
    monkeypatch.setattr("bot.telegram.updates.PASTE_SECONDS", 600)
    await bot.say("/note " + "first " * 600, "Noted")
    await bot.ask("somebody else's question", user=OPERATOR)
    await bot.say("/data holds " + "more " * 600, "Noted")
    await bot.say("and the rest", "Noted")
    await bot.ask("a question")
    system = bot.model.requests[-1]["messages"][0]["content"]
    assert "first\n/data holds more" in system and "more\nand the rest" in system and "a question" not in system


async def test_a_split_note_that_does_not_fit_leaves_no_part_behind(bot, monkeypatch):
    monkeypatch.setattr("bot.telegram.updates.PASTE_SECONDS", 600)
    await bot.say("/note " + "x" * 1500, "Noted")
    await bot.say("/note " + "first " * 650, "Noted")
    await bot.say("second " * 550, "Not saved")
    await bot.say("THE END", "Not saved")
    await bot.ask("a question")
    assert "xxx" in bot.model.seen() and not any(
        part in bot.model.seen() for part in ("first first", "second s", "THE END")
    )


async def test_notes_are_bounded(bot):
    for _ in range(2):
        await bot.say("/note " + "x" * 3900, "Noted")
    await bot.say("/note " + "x" * 3900, "Not saved")


@pytest.mark.parametrize("command", ["/stop", "/reset"])
async def test_stop_and_reset_kill_the_tool_and_drop_the_queue(stage, command):
    started, killed = asyncio.Event(), asyncio.Event()

    async def linger() -> str:
        """Never ends."""
        started.set()
        try:
            return await asyncio.Future()
        finally:
            killed.set()

    await stage.start([linger])
    stage.model.script("slow", use("linger"))
    stage.telegram.write(OWNER, "slow")
    await started.wait()
    stage.telegram.write(OWNER, "queued")
    await stage.say(command)
    await killed.wait()
    await stage.ask("next")
    assert len(stage.telegram.texts(OWNER)) == 2 and "queued" not in stage.model.seen()
    assert ("slow" in stage.model.seen()) == (command == "/stop")


async def test_messages_during_a_turn_are_taken_together_next(bot):
    gate = asyncio.Event()
    bot.model.script("why 502", Step(gate=gate))
    bot.telegram.write(OWNER, "why 502")
    await until(lambda: bot.model.requests)
    for text in ("only nginx", "since noon", "/sql select 40 + 2", "thanks"):
        bot.telegram.write(OWNER, text)
    await until(lambda: not bot.telegram.unconfirmed)
    gate.set()
    await bot.shown("re: thanks")
    assert [text.split()[1] for text in bot.telegram.texts(OWNER)] == ["why", "since", "+", "thanks"]
    assert bot.model.requests[1]["messages"][-1]["content"].endswith("only nginx\nsince noon")


async def test_a_full_inbox_says_so(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.conversation.MAX_WAITING", 1)
    bot.model.default = Step(gate=asyncio.Event())
    bot.telegram.write(OWNER, "slow")
    await until(lambda: bot.model.requests)
    bot.telegram.write(OWNER, "second")
    await bot.say("third", "did not take this message")


async def test_sql_and_run_need_no_key(stage):
    await stage.start(LLM_API_KEY=None, DATABASE_URL_OTHER=stage.values["DATABASE_URL"])
    assert "Dune" in (await stage.say("/sql @other select game from orders where status = ‘refunded’"))["text"]
    await stage.say("/run tail —lines=1 “app.log”", "disk is full")
    await stage.say("/sql delete from orders", "Error:")
    await stage.say("/sql", "Put a query")
    await stage.say("hello", "LLM_API_KEY")
    assert not stage.model.requests


async def test_the_demo_is_named(stage):
    await stage.start(DATABASE_URL=None)
    await stage.say("/start", "demo database")
    assert (await stage.ask("count", use("query_db", sql="select count(*) from orders")))["text"].endswith("demo data")


async def test_secrets_reach_neither_the_model_nor_the_chat(bot):
    (bot.logs / "app.log").write_text(f"key {KEY}\ndsn postgres://app:hunter2@db/shop\n")
    await bot.say("/trace on")
    bot.model.script("and the log", use("run_command", command="cat app.log"))
    await bot.say(f"my token is {TOKEN}\nand the log", "re: and the log")
    await bot.say("/run cat app.log", "dsn")
    everything = json.dumps([bot.model.requests, bot.telegram.texts(OWNER)])
    assert "app:***@db" in everything and not any(secret in everything for secret in (KEY, TOKEN, "hunter2"))


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [(401, f"bad {KEY}", "LLM_API_KEY"), (402, "no", "top it up"), (400, "Model Not Exist", "LLM_MODEL")],
)
async def test_a_lasting_fault_is_one_sentence_and_the_chat_recovers(bot, status, message, advice):
    bot.model.script("hello", Step(message, status=status))
    assert KEY not in (await bot.say("hello", advice))["text"] and len(bot.model.requests) == 1
    await bot.ask("fixed")


async def test_a_question_that_the_provider_refuses_leaves_the_history(bot):
    await bot.ask("teal")
    bot.model.default = lambda body: Step("Content Exists Risk", status=400) if "taboo" in str(body) else Step()
    await bot.say("taboo", "Content Exists Risk")
    await bot.ask("harmless")
    assert "teal" in bot.model.seen()


async def test_an_overflow_compacts_and_a_hopeless_question_costs_no_history(bot):
    await bot.ask("my colour is teal")
    bot.model.window = len(bot.model.seen()) + 3000
    await bot.say("字" * 1900, "too long for the model")
    await bot.ask("still there")
    assert "teal" in bot.model.seen()
    for number in range(8):
        await bot.ask(f"{'filler ' * 60}{number}")
    assert "the summary" in bot.model.seen()


async def test_an_old_chat_stays_small(stage):
    await stage.start(HISTORY_DAYS=2)
    for number in range(130):
        await stage.ask(f"question {number}.")
    assert await stage.redis.llen("pocketops:7001:history:1") <= 2 * 60 + 1
    assert 86400 < await stage.redis.ttl("pocketops:7001:history:1") <= 2 * 86400
    assert len(stage.model.requests) == 132 and "question 110." in stage.model.seen()


async def test_usage_cost_and_the_daily_budget(stage):
    await stage.start(LLM_PRICES="2, 0.5, 8", DAILY_TOKEN_BUDGET=3000)
    await stage.ask("one")
    await stage.ask("two", use("get_schema"))
    report = (await stage.say("/usage"))["text"]
    assert "2,000 in (1,200 cached) · 100 out · cost 0.0030" in report and "3,000 in (1,800 cached)" in report
    await stage.say("three", "budget of 3,000")
    assert len(stage.model.requests) == 3
    await stage.ask("theirs", user=OPERATOR)


async def test_the_bot_speaks_the_clients_language(bot):
    bot.model.script("问题", in_turn(Step("busy", status=503), use("query_db", sql="select 1")))
    assert "1 次查询" in (await bot.say("问题", "re: 问题", language="zh-hans"))["text"]
    menus = await until(lambda: len(calls := bot.telegram.calls("setMyCommands")) == 2 and calls)
    assert menus[1]["language_code"] == "zh" and menus[1]["commands"][0] == {"command": "ask", "description": "提问"}
