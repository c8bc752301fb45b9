"""Pages, buttons, silences and the record, through the whole bot."""

import asyncio
import re

from bot.display.blocks import Text
from bot.store import outbox
from bot.store.connection import Batch, Store
from bot.store.outbox import Bounce, Post
from tests.alerting import Sender, alert, under
from tests.stage import GROUP, NEWCOMER, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, use
from tests.stand_ins.telegram import BOT, Refusal, buttons


async def in_a_group(stage, **settings):
    await Sender.start(stage, **settings)
    await stage.say("/help@pocket_bot", chat=GROUP)
    return await Sender.new(stage, chat=GROUP)


async def test_from_the_first_ring_to_the_post_mortem(stage, monkeypatch):
    monkeypatch.setattr("bot.oncall.incidents.rechecks.LOOK_SECONDS", 0.01)
    monkeypatch.setattr("bot.oncall.incidents.rechecks.VERDICT_SECONDS", 0.02)
    sender = await in_a_group(stage, ESCALATE_SECONDS=1, COMMAND_ACTIONS="mkdir restarted")
    await stage.admit(NEWCOMER, "analyst")
    await stage.say("/oncall me", "operator", user=NEWCOMER)
    await stage.say("/oncall me", "1. User2", user=OPERATOR)
    steps = [
        use("run_command", command="grep full app.log"),
        Step("The log.", [("run_command", {"command": "mkdir restarted"})]),
    ]
    stage.model.default = lambda _: steps.pop(0) if steps else Step("Restarted.")
    await sender.send(alert("DiskFull") | {"generatorURL": "https://graph.example/d/7"})
    notice = await stage.shown("DiskFull", GROUP)
    assert [each["text"][2:].strip() for each in buttons(notice)] == [
        "I'm on it",
        "Investigate",
        "Silence 1 h",
        "Close",
    ]
    assert notice["entities"][-1]["url"] == "https://graph.example/d/7" and "disable_notification" not in notice
    card = await under(stage, notice, "Approve this?")

    await stage.start(ESCALATE_SECONDS=1, COMMAND_ACTIONS="mkdir restarted")
    page = await stage.shown("paging you", OPERATOR)
    assert "operator" in await stage.tap(notice, "on it", NEWCOMER)
    await stage.tap(page, "on it", OPERATOR)
    await until(lambda: all("User2 is on it" in each["text"] for each in (notice, page)))
    await stage.tap(card, "Approve", OPERATOR)
    assert (await under(stage, notice, "still firing"))["disable_notification"]
    await sender.send(alert("DiskFull", lasted=9))
    assert (await under(stage, notice, "✅ Resolved after 9 min: DiskFull"))["disable_notification"]
    await until(lambda: notice["text"][0] == page["text"][0] == "✅")

    await stage.say("/reset@pocket_bot", chat=GROUP)
    await stage.say("/incidents", "#1 DiskFull", user=OPERATOR)
    await stage.say("/incidents 1", "no incident #1", user=NEWCOMER)
    file = await stage.say("/incidents@pocket_bot #1", user=OPERATOR, chat=GROUP)
    order = "Firing.*The log.*disk is full.*proposed.*Paged User2.*User2 took.*User2 approved.*succeeded.*Resolved"
    assert re.search(order, file["data"].decode(), re.DOTALL)
    await stage.ask("last night?", use("read_incidents", start="-12h"), use("read_incidents", id=1), Step())
    assert all("User2 took it" in output and "mkdir restarted" in output for output in stage.model.outputs())
    await stage.ask("and here?", use("read_incidents", id=1), use("read_incidents"), Step(), user=NEWCOMER)
    assert "DiskFull" not in stage.model.seen()


async def test_silences_close_and_a_person_who_cannot_be_paged(stage):
    sender = await in_a_group(stage, INVESTIGATIONS_PER_HOUR=0)
    await stage.say("/silence web-1", "/silence web1 2h")
    await stage.say("/silence web-1 2h", "every chat")
    await sender.send(alert("Reboot"), alert("Other", instance="web-10"))
    other = await stage.shown("Other", GROUP)
    await stage.say("/alerts@pocket_bot", "2 firing · 1 silenced", chat=GROUP)
    await stage.tap(await stage.say("/silence", "web-1 until"), "End web-1")
    reboot = await stage.shown("🔴 Reboot · web-1:9100\n\n#", GROUP)

    await stage.tap(reboot, "Silence")
    await stage.tap(await stage.shown("silenced #", GROUP), "1 d")
    await until(lambda: "Silenced until" in reboot["text"])
    await stage.tap(other, "Close", OPERATOR)
    await until(lambda: "Closed by User2" in other["text"])
    await stage.say("/alerts", "1 firing · 1 silenced")

    async def never_started(method, parameters):
        if parameters.get("chat_id") == OPERATOR:
            raise Refusal(403, "Forbidden: bot can't initiate conversation with a user")

    stage.telegram.before = never_started
    await stage.say("/oncall@pocket_bot me", "cannot write to User2", user=OPERATOR, chat=GROUP)
    await stage.say("/oncall@pocket_bot off", "Nobody is on call", user=OPERATOR, chat=GROUP)


async def test_a_senders_reminder_shows_what_a_blocked_chat_missed(stage, sender):
    async def blocked(method, parameters):
        if parameters.get("chat_id") == OWNER:
            raise Refusal(403, "Forbidden: bot was blocked by the user")

    await stage.settled()
    stage.telegram.before = blocked
    await sender.send(alert("DiskFull"))
    await stage.settled()
    stage.telegram.before = None
    await sender.send(alert("DiskFull"))
    await under(stage, await stage.shown("DiskFull"), "re: ")


async def test_incidents_follow_their_group_and_only_so_many_are_kept(stage, monkeypatch):
    monkeypatch.setattr("bot.oncall.incidents.hearing.FLAP_SECONDS", 0)
    monkeypatch.setattr("bot.store.incidents.MAX_KEPT", 2)
    sender = await in_a_group(stage, INVESTIGATIONS_PER_HOUR=0)
    await sender.send(alert("Lasting", instance="a"))
    for name in ("First", "Second", "Third"):
        await sender.send(alert(name, instance=name), alert(name, instance=name, lasted=1))
        await stage.settled()
    await stage.say("/incidents 2", "no incident")
    stage.telegram.write(OWNER, chat=GROUP, migrate_to_chat_id=-200)
    await stage.settled()
    await sender.send(alert("Lasting", instance="a", lasted=3))
    await stage.shown("Resolved after 3 min: Lasting", -200)
    await stage.say("/incidents@pocket_bot", "#4 Third", chat=-200)
    assert await stage.redis.ttl((await stage.redis.keys("*:timeline:*"))[0]) > 89 * 86400


async def test_the_owners_own_page_rings_after_one_that_was_passed_on(stage):
    sender = await in_a_group(stage, ESCALATE_SECONDS=1, INVESTIGATIONS_PER_HOUR=0)
    await stage.say("/oncall me", "1. User2", user=OPERATOR)

    async def blocked(method, parameters):
        if parameters.get("chat_id") == OPERATOR:
            raise Refusal(403, "Forbidden: bot was blocked by the user")

    stage.telegram.before = blocked
    await sender.send(alert("DiskFull"))
    await until(lambda: sum("paging you" in text for text in stage.telegram.texts(OWNER)) == 2)
    assert not any(page.get("disable_notification") for page in stage.telegram.chats[OWNER][-2:])


async def test_waiting_edits_become_one_and_a_held_notice_never_undoes_a_later_one(stage):
    sender = await Sender.start(stage, INVESTIGATIONS_PER_HOUR=0)
    hitch = {"refuses": True}
    gate = asyncio.Event()

    async def hinder(method, parameters):
        if method == "sendMessage" and hitch["refuses"]:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if "Resolved" in parameters.get("text", ""):
            await gate.wait()

    stage.telegram.before = hinder
    await sender.send(alert("Disk"))
    await stage.settled()
    hitch["refuses"] = False
    await stage.say("/help")
    notice = await stage.shown("🔴 Disk")
    for host in ("a", "b", "c"):
        await sender.send(alert("Disk", instance=host), alert("Disk", instance=host, lasted=1))
        while await stage.redis.exists(f"pocketops:7001:events:{OWNER}"):
            await asyncio.sleep(0.01)
    gate.set()
    await stage.settled()
    assert len(stage.telegram.calls("editMessageText")) == 1 and "1 of 4" in notice["text"]

    old = Post(blocks=[Text("🔴 old")], tag="t", live=True, creator=OWNER)
    store = Store(stage.values["REDIS_URL"], "7001")
    batch = Batch()
    outbox.hold(batch, old.model_copy(update={"bounces": [Bounce(chat=str(OWNER), reason="blocked")]}))
    outbox.send(batch, str(OWNER), Post(blocks=[Text("✅ new")], tag="t", live=True, creator=OWNER))
    await store.commit(batch)
    await store.aclose()
    await stage.settled()
    assert stage.telegram.texts(OWNER)[-1] == "✅ new" and not await stage.redis.exists("pocketops:7001:held")


async def test_a_notice_that_finds_its_group_moved_is_edited_and_answered_there(stage):
    sender = await in_a_group(stage, INVESTIGATIONS_PER_HOUR=0)

    async def moved(method, parameters):
        if parameters.get("chat_id") == GROUP:
            raise Refusal(400, "Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=-200)

    await stage.say("/silence@pocket_bot db-9 1h", chat=GROUP)
    await sender.send(alert("Reboot", instance="db-9"))  # it stays silenced through the move
    await stage.settled()
    stage.telegram.before = moved
    await sender.send(alert("DiskFull"))
    notice = await stage.shown("DiskFull", -200)
    await stage.settled()
    await sender.send(alert("DiskFull", lasted=1))
    await under(stage, notice, "Resolved")
    await stage.settled()
    assert notice["text"].startswith("✅") and len(stage.telegram.chats[-200]) == 2


async def test_an_action_counts_for_the_incident_that_was_replied_to_and_for_those_of_its_host(stage, monkeypatch):
    monkeypatch.setattr("bot.oncall.incidents.rechecks.LOOK_SECONDS", 0.01)
    monkeypatch.setattr("bot.oncall.incidents.rechecks.VERDICT_SECONDS", 0.02)
    sender = await Sender.start(stage, INVESTIGATIONS_PER_HOUR=0, COMMAND_ACTIONS="mkdir {a,b,c}")
    await sender.send(alert("Far", instance="db-9"), alert("Near"), alert("Apart", instance="mq-1"))
    far, near, _ = [await stage.shown(name) for name in ("Far", "Near", "Apart")]

    def reply_to(shown):
        replied = stage.telegram.message(OWNER, "…") | {"message_id": shown["message_id"], "from": BOT}
        return {"reply_to_message": replied}

    await stage.tap(await stage.say("/run mkdir a", "Approve this?"), "Approve")
    await under(stage, near, "mkdir a")
    await stage.tap(await stage.say("/run mkdir b", "Approve this?", **reply_to(far)), "Approve")
    await under(stage, far, "mkdir b")
    stage.model.default = Step("It is stuck.")
    answer = await stage.say("why?", "It is stuck.", **reply_to(far))
    steps = [use("run_command", command="mkdir c")]
    stage.model.default = lambda _: steps.pop() if steps else Step("Done.")
    await stage.tap(await stage.say("fix it", "Approve this?", **reply_to(answer)), "Approve")
    await under(stage, far, "mkdir c")
    await stage.settled()
    records = [(await stage.say(f"/incidents {number}"))["data"].decode() for number in (1, 2, 3)]
    done = [re.findall(r"succeeded:\s+```\s+mkdir (\w)", record) for record in records]
    assert done == [["b", "c"], ["a", "b", "c"], []] and "User1 approved" in records[0]


async def test_an_analyst_gets_no_steps_and_a_revoked_person_hears_no_more_and_holds_nothing(stage):
    sender = await in_a_group(stage, ESCALATE_SECONDS=1)
    await stage.admit(NEWCOMER, "analyst")
    await stage.say("/oncall me", "1. User2", user=OPERATOR)
    steps = [use("run_command", command="grep full app.log")]
    stage.model.default = lambda _: steps.pop() if steps else Step("The log.")
    await sender.send(alert("DiskFull"))
    notice = await stage.shown("DiskFull", GROUP)
    page = await stage.shown("paging you", OPERATOR)
    await stage.tap(page, "on it", OPERATOR)
    await under(stage, notice, "The log.")
    await stage.settled()
    for user, sees_steps in ((OPERATOR, True), (NEWCOMER, False)):
        record = (await stage.say("/incidents@pocket_bot 1", user=user, chat=GROUP))["data"].decode()
        assert "The log." in record and ("disk is full" in record) == sees_steps

    await stage.tap(await stage.say("/users", "operator"), "2")
    await stage.shown("#1, which now needs somebody else")
    await under(stage, notice, "Nobody has taken #1")
    assert "is on it" not in notice["text"] and "User2 is on it" in page["text"]
