import json

from tests.stand_ins.model import Step, use

ALONE = {"TELEGRAM_BOT_TOKEN": None, "REDIS_URL": "redis://127.0.0.1:9"}
TOTAL = use("query_db", sql="select sum(amount) total from orders")


async def test_ask_prints_the_answer_its_trace_or_json(stage):
    stage.model.script("how much", TOTAL)
    code, printed = await stage.run("ask", "--trace", "how", "much", **ALONE)
    assert code == 0 and "1. query_db" in printed and "630" in printed and "re: how much" in printed
    code, printed = await stage.run("ask", "--json", "how much", **ALONE)
    report = json.loads(printed.splitlines()[-1])
    assert (code, report["answer"], report["usage"]["output"]) == (0, "re: how much", 100)
    assert "630" in report["steps"][0]["result"]


async def test_ask_fails_with_one_sentence(stage):
    stage.model.default = Step("no", status=401)
    code, printed = await stage.run("ask", "anything", **ALONE)
    assert code == 1 and "correct LLM_API_KEY" in printed and "Traceback" not in printed


async def test_chat_remembers_until_reset(stage):
    stage.model.script("second", TOTAL)
    typed = "first\n/trace\nsecond\n/reset\nthird\n/quit\nnever\n"
    code, printed = await stage.run("chat", typed=typed, **ALONE)
    assert code == 0 and "1. query_db" in printed and "never" not in printed
    assert "first" in json.dumps(stage.model.requests[-2]) and "first" not in json.dumps(
        stage.model.requests[-1]["messages"][1:]
    )


async def test_sql_and_run_need_no_key(stage):
    typed = (
        "/sql select game from orders where status = ‘refunded’\n/sql delete from orders\n/run tail —lines 1 app.log\n"
    )
    code, printed = await stage.run("chat", typed=typed, LLM_API_KEY=None, **ALONE)
    assert code == 0 and "Dune" in printed and "read-only" in printed and "disk is full" in printed


async def test_chat_asks_before_an_action_and_ask_denies(stage):
    action = f"touch {stage.folder}/done"
    stage.model.script("do it", use("run_command", command=action))
    await stage.run("ask", "do it", typed="y\n", COMMAND_ACTIONS=action, **ALONE)
    await stage.run("chat", typed="do it\nn\n", COMMAND_ACTIONS=action, **ALONE)
    assert "did not approve" in stage.model.outputs()[0] and not (stage.folder / "done").exists()
    await stage.run("chat", typed="do it\ny\n", COMMAND_ACTIONS=action, **ALONE)
    assert (stage.folder / "done").exists()


async def test_files_go_to_the_working_folder_and_replace_nothing(stage):
    stage.model.script("export", use("export_query", sql="select game from orders", format="csv"))
    first, second = [
        json.loads((await stage.run("ask", "--json", "export", **ALONE))[1].splitlines()[-1]) for _ in "12"
    ]
    assert first["files"] != second["files"]
    assert "星海" in (stage.folder / second["files"][0]).read_text()
