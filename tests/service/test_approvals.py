"""Actions wait for a tap, and run at most once."""

import os

import pytest

from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, use
from tests.stand_ins.telegram import buttons

ACTIONS = "mkdir one; mkdir two; tee -a pipe"
ONE = use("run_command", command="mkdir one")


@pytest.fixture
async def bot(stage):
    await stage.start(COMMAND_ACTIONS=ACTIONS)
    return stage


async def test_an_approval_survives_a_restart_and_works_once(bot):
    prompt = await bot.approval("make it", ONE)
    assert "mkdir one\n(host: web-1)" in prompt["text"]
    again = dict(prompt)
    await bot.start(COMMAND_ACTIONS=ACTIONS)
    await bot.tap(prompt, "Approve", NEWCOMER)
    assert not (bot.logs / "one").exists()
    await bot.tap(prompt, "Approve")
    await bot.shown("re: make it")
    await until(lambda: not buttons(prompt))
    (bot.logs / "one").rmdir()
    await bot.approval("make it again", ONE)
    assert "no longer open" in await bot.tap(again, "Approve")
    assert not (bot.logs / "one").exists()


async def test_several_actions_are_decided_one_by_one(bot):
    calls = [("run_command", {"command": command}) for command in ("mkdir one", "mkdir two", "cat app.log")]
    await bot.tap(await bot.approval("both", Step(calls=calls)), "Deny")
    await bot.tap(await bot.shown("mkdir two"), "Approve")
    await bot.shown("re: both")
    assert [output.startswith("Error:") for output in bot.model.outputs()] == [True, False, False]
    assert sorted(os.listdir(bot.logs)) == ["app.log", "two"]


async def test_a_new_question_cancels_the_askers_approval(bot):
    prompt = await bot.approval("make it", ONE)
    await bot.ask("never mind")
    assert "cancelled" in bot.model.outputs()[0] and "no longer open" in await bot.tap(prompt, "Approve")


async def test_an_approval_expires_and_frees_the_chat(bot, monkeypatch):
    monkeypatch.setattr("bot.service.turns.APPROVAL_SECONDS", 0.3)
    prompt = await bot.approval("make it", ONE)
    await bot.shown("Nobody approved")
    assert "no longer open" in await bot.tap(prompt, "Approve")
    await bot.ask("next")


async def test_in_a_group_only_an_operator_approves_and_others_wait(bot):
    await bot.admit(NEWCOMER, "analyst")
    bot.model.script("make it", ONE)
    prompt = await bot.say("/ask@pocket_bot make it", "Approve this?", chat=GROUP)
    await bot.say("/ask@pocket_bot mine", "Your message is next", user=NEWCOMER, chat=GROUP)
    assert "Only an operator" in await bot.tap(prompt, "Approve", NEWCOMER)
    await bot.tap(prompt, "Approve", OPERATOR)
    await bot.shown("re: mine", GROUP)
    assert (bot.logs / "one").exists()


async def start_blocked_action(stage):
    """`tee` cannot open the pipe until the test reads from it."""
    os.mkfifo(stage.logs / "pipe")
    await stage.tap(await stage.approval("write", use("run_command", command="tee -a pipe")), "Approve")
    await until(lambda: list(stage.folder.glob("data/approvals/*")))


async def test_stop_lets_a_running_action_finish(bot):
    await start_blocked_action(bot)
    await bot.say("/stop", "Stopped")
    await bot.ask("meanwhile")
    reader = os.open(bot.logs / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert "(no output)" in (await bot.shown("I let it finish"))["text"]
    os.close(reader)


async def test_after_a_crash_an_actions_outcome_is_unknown(stage):
    process = await stage.launch(COMMAND_ACTIONS=ACTIONS)
    await start_blocked_action(stage)
    await stage.kill(process)
    reader = os.open(stage.logs / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    await stage.launch(COMMAND_ACTIONS=ACTIONS)
    await stage.shown("re: write")
    os.close(reader)
    assert "outcome is unknown" in stage.model.outputs()[0] and "outcome is unknown" in stage.telegram.texts(OWNER)[1]


async def test_an_action_does_not_repeat_when_redis_forgets_its_start(bot):
    prompt = await bot.approval("make it", ONE)
    again, keys = dict(prompt), ["pocketops:7001:turns", "pocketops:7001:history:1"]
    snapshot = [await bot.redis.dump(key) for key in keys]
    await bot.tap(prompt, "Approve")
    await bot.shown("re: make it")
    (bot.logs / "one").rmdir()
    for key, value in zip(keys, snapshot, strict=True):
        await bot.redis.restore(key, 0, value, replace=True)
    await bot.tap(again, "Approve")
    await bot.settled()
    assert "outcome is unknown" in bot.model.outputs()[0] and not (bot.logs / "one").exists()
