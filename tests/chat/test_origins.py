"""A turn asks its origin for all that differs, so a new kind of turn needs no change to the turn's code."""

import asyncio
import json

import pytest

from bot.agent.messages import Call
from bot.chat.origin import Opening, Origin
from bot.store.chats import Cause, Item, enqueue
from bot.store.connection import Batch, Store
from tests.stage import NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, use


class Errand(Origin):
    """The item's text says what to do."""

    reason_on_card = False
    warning_seconds = 15 * 60

    def __init__(self):
        self.heard = []

    async def urgency(self, chat, item):
        return int(item.text == "grave")

    async def opening(self, batch, start):
        self.heard.append(("opening", start.item.text))
        if start.item.text == "over":
            return None
        commands = ["cat app.log", "mkdir one"]
        calls = [Call(command, "run_command", json.dumps({"command": command})) for command in commands]
        return Opening(start.item.text, steps=[await start.run(call) for call in calls])

    async def answered(self, batch, chat, item, answer):
        self.heard.append(("answered", answer.text, len(answer.steps), answer.waits))

    async def failed(self, batch, chat, item, failure):
        self.heard.append(("failed", failure.kind, len(failure.steps), failure.refused))
        return await super().failed(batch, chat, item, failure)

    async def approval_asked(self, batch, approval):
        self.heard.append(("asked", approval.scope.hosts))

    async def approval_expiring(self, batch, approval):
        self.heard.append(("expiring",))

    async def approval_decided(self, batch, approval):
        self.heard.append(("decided", approval.state, approval.decider))

    async def approval_ended(self, batch, approval, verdict, output):
        self.heard.append(("ended", verdict, output.failed))


@pytest.fixture
async def errand(stage, monkeypatch):
    origin = Errand()
    monkeypatch.setattr("bot.wiring.features.Investigation", lambda *_, **__: origin)
    await stage.start(COMMAND_ACTIONS="mkdir one")
    return origin


async def queue(stage, *texts, sender=OWNER):
    store = Store(stage.values["REDIS_URL"], "7001")
    batch = Batch()
    cause = Cause(kind="investigation", tag="notice")
    for number, text in enumerate(texts, 1):
        item = Item(id=-number, sender=sender, name="", language="en", text=text, cause=cause)
        enqueue(batch, f"{OWNER}#errands", item)
    await store.commit(batch)
    await store.aclose()


async def test_an_origin_orders_drops_briefs_and_hears_of_the_end(stage, errand):
    stage.model.script("refused", Step("no balance", status=402))
    await queue(stage, "over", "refused", "grave")
    answer = await stage.shown("re: grave")
    assert "2 commands · 1 failed" in (await stage.shown("no balance left"))["text"]
    assert errand.heard == [
        ("opening", "grave"),
        ("answered", "re: grave", 2, False),
        ("opening", "over"),
        ("opening", "refused"),
        ("failed", "model", 2, True),
    ]
    assert len(stage.model.requests) == 2 and "disk is full" in json.dumps(stage.model.requests[0])
    await stage.tap(answer, "Steps")
    assert "needs an approval" in (await stage.shown("disk is full"))["text"]
    assert not (stage.logs / "one").exists()


async def test_an_origin_hears_of_an_approvals_whole_life(stage, errand):
    stage.model.script("fix", Step("It is missing.", calls=use("run_command", command="mkdir one").calls))
    await queue(stage, "fix")
    card = await stage.shown("Approve this?")
    await until(lambda: ("expiring",) in errand.heard)
    await stage.tap(card, "Approve")
    await stage.shown("re: fix")
    assert "It is missing." in stage.telegram.texts(OWNER)[0] and "It is missing." not in card["text"]
    assert errand.heard[1:] == [
        ("answered", "It is missing.", 3, True),
        ("asked", ("web-1",)),
        ("expiring",),
        ("decided", "approved", "User1"),
        ("ended", "succeeded", False),
        ("answered", "re: fix", 3, False),
    ]


async def test_an_origin_hears_that_its_rights_were_revoked_in_mid_turn(stage, errand):
    stage.model.script("slow", Step(gate=asyncio.Event()))
    await queue(stage, "slow", sender=OPERATOR)
    await until(lambda: stage.model.requests)
    await stage.tap(await stage.say("/users", "operator"), f"Revoke {OPERATOR}")
    await until(lambda: errand.heard[-1][:2] == ("failed", "revoked"))


async def test_only_an_operator_decides_a_card_from_another_chat_and_only_one_that_follows_a_notice(stage, errand):
    await stage.admit(NEWCOMER, "analyst")
    stage.model.script("fix", use("run_command", command="mkdir one"))
    await queue(stage, "fix")
    card = await stage.shown("Approve this?")
    typed = await stage.say("/run mkdir one", "Approve this?")
    assert "no longer open" in await stage.tap(typed | {"chat_id": OPERATOR}, "Approve", OPERATOR)
    assert "no longer open" in await stage.tap(card | {"chat_id": NEWCOMER}, "Approve", NEWCOMER)
    assert "Approved" in await stage.tap(card | {"chat_id": OPERATOR}, "Approve", OPERATOR)
    await stage.shown("re: fix")
