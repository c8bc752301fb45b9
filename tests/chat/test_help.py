import re

from tests.databases import free_port
from tests.stage import NEWCOMER, OWNER


async def help_for(stage, user=OWNER, **fields):
    text = (await stage.say("/help", "/ask", user=user, **fields))["text"]
    return "\n".join(re.findall(r"(?m)^• .*", text)), set(re.findall(r"(?m)^/(\w+)", text))


async def test_help_suggests_only_what_is_configured(stage):
    await stage.start()
    questions, _ = await help_for(stage)
    assert "database" in questions and "disk" in questions
    assert not re.search("any host|last night|certificates|Redis|PowerShell", questions)

    address = f"http://127.0.0.1:{free_port()}"
    await stage.start(METRICS_URL=address, PROBE_TARGETS=address, DATABASE_URL=stage.values["REDIS_URL"])
    questions, _ = await help_for(stage)
    assert all(word in questions for word in ("last night", "certificates", "Redis"))
    assert "Chart" not in questions
    assert "昨晚" in (await help_for(stage, language="zh-hans"))[0]

    await stage.start(LLM_API_KEY=None)
    assert (await help_for(stage))[0] == ""


async def test_help_offers_an_analyst_nothing_that_would_be_refused(stage):
    await stage.start(METRICS_URL=f"http://127.0.0.1:{free_port()}")
    await stage.admit(NEWCOMER, "analyst")
    questions, commands = await help_for(stage, NEWCOMER)
    assert "database" in questions and "every day" in questions
    assert not re.search("disk|last night", questions)

    hidden = (await help_for(stage))[1] - commands
    assert hidden == {"run", "hosts", "status", "monitor", "heartbeat", "invite", "users", "audit"}
    for command in hidden:
        await stage.say(f"/{command} x", "Only", user=NEWCOMER)


async def test_the_terminal_greets_with_questions_that_it_can_answer(stage):
    _, printed = await stage.run("chat")
    assert "• What is filling the disk?" in printed
    assert "Tell me when" not in printed  # it has no watches
