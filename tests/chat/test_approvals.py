"""Actions wait for a tap, and run at most once."""

import json
import os
import time

import pytest

from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, use
from tests.stand_ins.telegram import Refusal, buttons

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


async def test_a_question_does_not_cancel_an_approval_whose_turn_then_goes_on(bot):
    prompt = await bot.approval("make it", Step("The folder is missing.", calls=ONE.calls))
    assert "The model's reason: The folder is missing." in prompt["text"]
    await bot.ask("why?")
    assert "Not run yet" in bot.model.outputs()[0]
    await bot.tap(prompt, "Approve")
    await bot.shown("re: make it")
    assert "succeeded" in bot.model.outputs()[0] and "re: why?" in bot.model.seen()
    assert prompt["text"].startswith("Approved by User1 · ✅ succeeded") and "mkdir one" in prompt["text"]


@pytest.mark.parametrize("command", ["/stop", "/reset"])
async def test_stop_and_reset_cancel_a_waiting_approval(bot, command):
    prompt = await bot.approval("make it", ONE)
    again = dict(prompt)
    await bot.say(command)
    await bot.shown("Cancelled by User1")
    assert not buttons(prompt) and "no longer open" in await bot.tap(again, "Approve")
    await bot.settled()
    await bot.ask("next")
    assert ["cancelled" in output for output in bot.model.outputs()] == [True] * (command == "/stop")


async def test_an_approval_expires_and_loses_its_buttons(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.approvals.approvals.APPROVAL_SECONDS", 0.3)
    bot.model.script("make it", ONE)
    assert not buttons(await bot.say("make it", "Nobody approved"))
    await bot.ask("next")
    assert "expired" in bot.model.outputs()[0]


async def test_in_a_group_only_an_operator_approves_and_nobody_waits(bot):
    await bot.admit(NEWCOMER, "analyst")
    bot.model.script("make it", ONE)
    prompt = await bot.say("/ask@pocket_bot make it", "Approve this?", chat=GROUP)
    await bot.say("/ask@pocket_bot mine", "re: mine", user=NEWCOMER, chat=GROUP)
    assert "Only an operator" in await bot.tap(prompt, "Approve", NEWCOMER)
    await bot.tap(prompt, "Approve", OPERATOR)
    await bot.shown("re: make it", GROUP)
    assert (bot.logs / "one").exists() and "Approved by User2" in prompt["text"]


async def test_the_bot_itself_says_that_an_action_failed(bot):
    (bot.logs / "one").mkdir()
    prompt = await bot.approval("make it", ONE)
    await bot.tap(prompt, "Approve")
    assert "1 failed" in (await bot.shown("re: make it"))["text"] and "failed (exit code 1)" in prompt["text"]
    await bot.say("/audit", "Failed: run_command mkdir one (host: web-1) (exit code 1)")


async def test_an_action_runs_only_on_the_host_that_was_shown(bot, monkeypatch):
    monkeypatch.setattr("bot.chat.approvals.runs.HAND_ON_SECONDS", 0.2)
    prompt = await bot.approval("make it", ONE)
    await bot.start(COMMAND_ACTIONS=ACTIONS, HOST_NAME="web-2")
    await bot.tap(prompt, "Approve")
    await bot.shown("re: make it")
    assert "approved for web-1" in bot.model.outputs()[0] and not (bot.logs / "one").exists()
    assert "failed (nothing ran: it was approved for web-1" in prompt["text"]
    await bot.say("/audit", "would run on web-2")


async def test_a_tap_that_the_bot_could_not_act_on_for_hours_runs_nothing(bot):
    prompt = await bot.approval("make it", ONE)
    ((id_, stored),) = (await bot.redis.hgetall("pocketops:7001:approvals")).items()
    tapped = json.loads(stored) | {"state": "approved", "decided": time.time() - 7200}
    await bot.redis.hset("pocketops:7001:approvals", id_, json.dumps(tapped))
    await bot.redis.zadd("pocketops:7001:alarms", {b"approval:" + id_: 0})
    await bot.shown("re: make it")
    assert "nothing ran" in prompt["text"] and not (bot.logs / "one").exists()


async def test_a_card_warns_of_what_it_masks(stage):
    await stage.start(COMMAND_ACTIONS="mkdir one; mkdir token=customer-list")
    prompt = await stage.approval("hide it", use("run_command", command="mkdir token=customer-list"))
    assert "token=***\n⚠️ *** hides text" in prompt["text"]
    assert "hides" not in (await stage.approval("make it", ONE))["text"]


async def test_the_card_is_sent_anew_if_it_was_deleted(bot):
    async def refuse(method, _):
        if method == "editMessageText":
            raise Refusal(400, "Bad Request: message to edit not found")

    bot.telegram.before = refuse
    await bot.tap(await bot.say("/run mkdir one", "Approve this?"), "Deny")
    await bot.shown("Denied by User1", skip=1)


async def start_blocked_action(stage):
    """`tee` cannot open the pipe until the test reads from it."""
    os.mkfifo(stage.logs / "pipe")
    await stage.tap(await stage.approval("write", use("run_command", command="tee -a pipe")), "Approve")
    await until(lambda: list(stage.folder.glob("data/approvals/*")))


@pytest.mark.parametrize("command", ["/stop", "/reset"])
async def test_stop_and_reset_let_a_running_action_finish(bot, command):
    await start_blocked_action(bot)
    await bot.say(command)
    await bot.ask("meanwhile")
    reader = os.open(bot.logs / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert "(no output)" in (await bot.shown("I did not stop it"))["text"]
    os.close(reader)
    await bot.say("/audit", "Succeeded: run_command tee -a pipe")
    assert not any("re: write" in text for text in bot.telegram.texts(OWNER))


async def test_an_action_that_takes_too_long_is_called_timed_out(stage, monkeypatch):
    monkeypatch.setattr("bot.chat.approvals.runs.SLOW_SECONDS", 0.01)
    await stage.start(COMMAND_ACTIONS=ACTIONS, ACTION_TIMEOUT=0.3)
    await start_blocked_action(stage)
    await stage.shown("re: write")
    edits = [edit["text"] for edit in stage.telegram.calls("editMessageText")]
    assert "running" in edits[0] and "timed out" in edits[1]
    await stage.say("/audit", "Timed out: run_command tee -a pipe")


async def test_after_a_crash_an_actions_outcome_is_unknown(stage, monkeypatch):
    monkeypatch.setattr("bot.store.work.LEASE_MS", 1000)
    process = await stage.launch(COMMAND_ACTIONS=ACTIONS)
    await start_blocked_action(stage)
    await stage.kill(process)
    reader = os.open(stage.logs / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    await stage.redis.delete("pocketops:7001:grace", "pocketops:7001:poller")  # the dead process held these
    await stage.start(COMMAND_ACTIONS=ACTIONS)
    await stage.shown("re: write")
    os.close(reader)
    assert "outcome is unknown" in stage.model.outputs()[0] and "outcome is unknown" in stage.telegram.texts(OWNER)[0]


async def test_an_action_does_not_repeat_when_redis_forgets_its_start(bot):
    prompt = await bot.approval("make it", ONE)
    again, keys = dict(prompt), ["pocketops:7001:approvals", "pocketops:7001:history:1"]
    snapshot = [await bot.redis.dump(key) for key in keys]
    await bot.tap(prompt, "Approve")
    await bot.shown("re: make it")
    await bot.settled()
    (bot.logs / "one").rmdir()
    for key, value in zip(keys, snapshot, strict=True):
        await bot.redis.restore(key, 0, value, replace=True)
    await bot.tap(again, "Approve")
    await bot.settled()
    assert "outcome is unknown" in bot.model.outputs()[0] and not (bot.logs / "one").exists()


async def test_an_actions_card_shows_what_it_printed(stage):
    await stage.start(COMMAND_ACTIONS="mkdir -v one")
    card = await stage.approval("make it", use("run_command", command="mkdir -v one"))
    await stage.tap(card, "Approve")
    await stage.shown("re: make it")
    assert "succeeded" in card["text"] and "Its output:\n\nmkdir: created directory" in card["text"]
