"""The outbox, previews, polling and the webhook."""

import asyncio
import contextlib

import aiohttp
import pytest
from aiohttp import web

from bot import Attachment, Result
from bot.display.blocks import Marked, Text
from bot.settings import SetupError
from bot.store import outbox
from bot.store.connection import Batch, Store
from bot.store.outbox import Button, Post
from tests.databases import free_port
from tests.stage import GROUP, OPERATOR, OWNER, until
from tests.stand_ins.model import Step, use
from tests.stand_ins.telegram import Refusal, buttons


def refuse(stage, refusal, when):
    async def before(method, parameters):
        if when(method, parameters):
            raise refusal

    stage.telegram.before = before


async def test_a_long_answer_is_four_messages_and_a_file(bot):
    lines = [f"line-{number:04} of the answer" for number in range(1200)]
    bot.model.script("all", Step("\n".join(lines)))
    bot.telegram.write(OWNER, "all")
    await until(lambda: len(bot.telegram.chats[OWNER]) == 5)
    *messages, file = bot.telegram.chats[OWNER]
    assert "\n".join([*(each["text"] for each in messages), file["data"].decode("utf-8-sig")]).splitlines() == lines


async def test_a_429_pauses_its_chat_and_sending_resumes_at_that_chunk_after_a_restart(bot):
    refuse(bot, Refusal(429, "Too Many Requests", retry_after=3600), lambda _, p: p.get("text", "").startswith("b"))
    bot.model.script("two", Step("a" * 4000 + "\n\n" + "b" * 4000))
    await bot.say("two", "aaa")
    await until(lambda: len(bot.telegram.calls("sendMessage")) == 2)
    bot.telegram.before = None
    await bot.ask("unaffected", user=OPERATOR)
    await bot.stop()
    assert len(bot.telegram.texts(OWNER)) == 1 and await bot.redis.delete("pocketops:7001:pause:1")
    await bot.start()
    await bot.shown("bbb")
    assert [text[0] for text in bot.telegram.texts(OWNER)] == ["a", "b"]


async def test_an_answer_waits_out_an_outage_unless_the_chat_is_reset(bot):
    refuse(bot, Refusal(502, "Bad Gateway"), lambda method, _: method == "sendMessage")
    for user in (OWNER, OPERATOR):
        bot.telegram.write(user, "hello")
    await until(lambda: len({call["chat_id"] for call in bot.telegram.calls("sendMessage")}) == 2)
    bot.telegram.write(OPERATOR, "/trace")  # like an alert, its reply belongs to no turn
    bot.telegram.write(OPERATOR, "/reset")
    await until(lambda: any("Trace" in call["text"] for call in bot.telegram.calls("sendMessage")))
    bot.telegram.before = None
    await bot.settled()
    assert bot.telegram.texts(OWNER) == ["re: hello"]
    assert [text[:11] for text in bot.telegram.texts(OPERATOR)] == ["Trace is on", "The history"]


@pytest.mark.parametrize(
    "refusal", [Refusal(403, "Forbidden: bot was blocked by the user"), Refusal(400, "message thread not found")]
)
async def test_an_undeliverable_message_is_tried_once(bot, refusal):
    refuse(bot, refusal, lambda _, parameters: parameters.get("text") == "re: lost")
    bot.telegram.write(OWNER, "lost")
    await bot.settled()
    await bot.ask("next")
    assert len(bot.telegram.calls("sendMessage")) == 2


async def test_refused_formatting_is_sent_plain(bot):
    refuse(bot, Refusal(400, "Bad Request: entity URL is invalid"), lambda _, parameters: "entities" in parameters)
    bot.model.script("link", Step("see [this](https://example.com/a)"))
    await bot.say("link", "see this (https://example.com/a)")


async def test_a_draft_shows_the_answer_so_far_and_its_button_stops_the_turn(bot):
    bot.model.script("slow", Step("<think>secret</think>half an answer", gate=asyncio.Event()))
    bot.telegram.write(OWNER, "slow")
    (draft,) = await until(lambda: [d for d in bot.telegram.calls("sendMessageDraft") if "half" in d["text"]])
    assert draft["text"] == "half an answer" and draft["can_stop"]
    bot.telegram.push(stopped_message_generation={"chat": {"id": OWNER}, "draft_id": draft["draft_id"]})
    await bot.shown("Stopped")


async def test_a_server_without_drafts_shows_typing(bot):
    refuse(bot, Refusal(404, "Not Found"), lambda method, _: method == "sendMessageDraft")
    bot.model.script("slow", Step(gate=(gate := asyncio.Event())))
    bot.telegram.write(OWNER, "slow")
    await until(lambda: bot.telegram.calls("sendChatAction"))
    gate.set()
    await bot.shown("re: slow")


async def test_a_groups_progress_message_gives_way_to_the_answer(bot):
    bot.model.script("slow", Step(gate=(gate := asyncio.Event())))
    await bot.say("/ask@pocket_bot slow", "⏳", chat=GROUP)
    gate.set()
    await until(lambda: bot.telegram.texts(GROUP)[1:] == ["re: slow"])


async def test_a_stalled_poll_is_rebuilt_and_a_hopeless_one_ends_the_bot(stage, monkeypatch):
    monkeypatch.setattr("bot.telegram.receive.POLL_SECONDS", 0)
    monkeypatch.setattr("bot.telegram.receive.STALL_SECONDS", 1)
    stalls = [True]

    async def stall(method, _):
        if method == "getUpdates" and stalls and stalls.pop():
            await asyncio.Future()

    stage.telegram.before = stall
    await stage.start()
    await stage.ask("heard")
    stalls += [True] * 3
    await until(stage.task.done)
    with pytest.raises(SetupError, match="keeps stalling"):
        await stage.stop()


async def test_the_webhook_needs_its_secret_and_stores_before_it_answers(stage, monkeypatch):
    monkeypatch.setattr("bot.telegram.webhook.STORE_SECONDS", 1)
    hook, health, secret = free_port(), free_port(), "s" * 20
    await stage.start(
        TELEGRAM_WEBHOOK_URL="https://bot.example.com/hook",
        TELEGRAM_WEBHOOK_SECRET=secret,
        TELEGRAM_WEBHOOK_LISTEN=hook,
        HEALTH_LISTEN=health,
    )
    assert stage.telegram.calls("setWebhook")[0]["secret_token"] == secret
    update = {"update_id": 900, "message": stage.telegram.message(OWNER, "hooked")}
    async with aiohttp.ClientSession() as client:

        async def post(token):
            headers = {"X-Telegram-Bot-Api-Secret-Token": token}
            return (await client.post(f"http://127.0.0.1:{hook}/hook", json=update, headers=headers)).status

        assert await post("wrong") == 403
        await stage.kill(stage.redis_server)
        assert await post(secret) == 503 == (await client.get(f"http://127.0.0.1:{health}/healthz")).status
        await stage.start_redis()
        monkeypatch.setattr("bot.telegram.webhook.STORE_SECONDS", 30)
        assert [await post(secret), await post(secret)] == [200, 200]
        await stage.settled()
        assert stage.telegram.texts(OWNER) == ["re: hooked"]
        assert (await client.get(f"http://127.0.0.1:{health}/healthz")).status == 200
        figures = await (await client.get(f"http://127.0.0.1:{health}/metrics")).text()
        assert 'pocketops_turns_total{outcome="answered"}' in figures and "pocketops_redis_up 1" in figures


async def test_a_gateways_refusal_is_an_outage(bot):
    pages = {"sendMessage": web.HTTPForbidden(), "getUpdates": web.HTTPUnauthorized()}

    async def gateway(method, _):
        if method in pages:
            raise pages.pop(method)

    bot.telegram.before = gateway
    await bot.ask("first")
    await bot.ask("second")
    assert not pages


async def test_progress_names_the_command_in_a_message_and_steps_keep_its_end(bot):
    (bot.logs / "big.log").write_text("".join(f"line {number}\n" for number in range(600)))
    thinking = Step(chunks=[], gate=(gate := asyncio.Event()))
    bot.model.script(
        "slow", use("run_command", command="tail -n 500 big.log"), lambda _: Step() if gate.is_set() else thinking
    )
    shown = await bot.say("slow", "web-1: tail -n 500 big.log")
    assert shown["disable_notification"] and not bot.telegram.calls("sendMessageDraft")
    gate.set()
    answer = await bot.shown("re: slow")
    await until(lambda: bot.telegram.chats[OWNER] == [answer])
    await bot.tap(answer, "Steps")
    assert "line 100" in (await bot.shown("line 599"))["text"]


async def test_a_long_draft_starts_as_its_answer_will(bot):
    bot.model.script("slow", Step("**Full** disk. " + "word " * 1500, gate=(gate := asyncio.Event())))
    bot.telegram.write(OWNER, "slow")
    draft = (await until(lambda: bot.telegram.calls("sendMessageDraft")))[-1]
    gate.set()
    assert (await bot.shown("Full disk"))["text"].startswith(draft["text"])


async def test_drafts_can_be_turned_off(stage):
    await stage.start(TELEGRAM_DRAFTS="false")
    stage.model.script("slow", Step("half an answer", gate=asyncio.Event()))
    await stage.say("slow", "half an answer")
    stage.telegram.write(OWNER, "/stop")
    await until(lambda: [text[:7] for text in stage.telegram.texts(OWNER)] == ["Stopped"])
    assert not stage.telegram.calls("sendMessageDraft")


@pytest.mark.parametrize("refusal", [Refusal(400, "not enough rights"), Refusal(413, "Request Entity Too Large")])
async def test_a_refused_file_is_named_with_the_reason(stage, refusal):
    def report() -> Result:
        """Makes a file."""
        return Result("made", files=[Attachment("report.png", b"x")])

    await stage.start([report])
    refuse(stage, refusal, lambda method, _: method in ("sendDocument", "sendPhoto"))
    await stage.ask("file", use("report"), language="zh")
    assert refusal.body["description"].lower() in (await stage.shown("拒绝了文件 report.png"))["text"].lower()


async def test_a_poller_deletes_only_a_webhook_from_before_its_time(stage):
    active = Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
    refusals = [active]

    async def conflict(method, _):
        if method == "getUpdates" and refusals:
            raise refusals.pop()

    stage.telegram.before = conflict
    await stage.start()
    await stage.ask("first")
    refusals += [active, Refusal(409, "Conflict: terminated by setWebhook request")]
    await stage.ask("second")
    await stage.ask("third")
    assert not refusals and len(stage.telegram.calls("deleteWebhook")) == 1


async def post_to(stage, chat, *posts):
    batch = Batch()
    for post in posts:
        outbox.send(batch, str(chat), post)
    async with contextlib.aclosing(Store(stage.values["REDIS_URL"], "7001")) as store:
        await store.commit(batch)


async def test_a_post_that_must_arrive_tries_the_group_the_creator_and_the_owner_and_is_then_held(bot):
    closed = {}

    async def before(method, parameters):
        if refusal := closed.get((parameters.get("chat_id"), parameters.get("message_thread_id"))):
            raise refusal

    bot.telegram.before = before
    refusals = [
        ((GROUP, 7), Refusal(400, "Bad Request: TOPIC_CLOSED"), GROUP),
        ((GROUP, None), Refusal(403, "Forbidden: bot was kicked from the supergroup chat"), OPERATOR),
        ((OPERATOR, None), Refusal(403, "Forbidden: bot was blocked by the user"), OWNER),
    ]
    for place, refusal, reached in refusals:
        closed[place] = refusal
        versions = (Post(blocks=[Text(text)], tag=str(place), creator=OPERATOR) for text in ("firing", "over"))
        await post_to(bot, f"{GROUP}/7", *versions)
        await bot.shown("over", reached)
        (text,) = bot.telegram.texts(reached)  # the edit followed it
        assert "topic 7" in text and "topic_closed" in text.lower()

    closed[OWNER, None] = Refusal(403, "Forbidden: bot was blocked by the user")
    await post_to(bot, OWNER, Post(blocks=[Text("held")], creator=OWNER))
    await bot.settled()
    closed.clear()
    await bot.say("/start", "held")


async def test_an_urgent_post_goes_first_and_nothing_waits_behind_a_stuck_file(bot, monkeypatch):
    monkeypatch.setattr("bot.telegram.send.UPLOAD_SECONDS", 0.1)
    gate = asyncio.Event()

    async def before(method, parameters):
        if parameters.get("filename") == "stuck.txt":
            await gate.wait()

    bot.telegram.before = before
    files = [Post(file=Attachment(name, b"x")) for name in ("stuck.txt", "next.txt")]
    await post_to(bot, OWNER, Post(blocks=[Text("old")], silent=True), *files, Post(blocks=[Text("new")], urgent=True))
    await until(lambda: len(bot.telegram.chats[OWNER]) == 3)
    gate.set()
    await bot.settled()
    shown = bot.telegram.chats[OWNER]
    assert [each.get("text") or each["filename"] for each in shown] == ["new", "old", "next.txt", "stuck.txt"]
    assert [each.get("disable_notification", False) for each in shown[:2]] == [False, True]


async def test_a_groups_flood_limit_keeps_room_for_an_urgent_post(bot):
    await post_to(bot, GROUP, *(Post(blocks=[Text("old")]) for _ in range(25)))
    await until(lambda: len(bot.telegram.chats[GROUP]) == 18)
    await post_to(bot, GROUP, Post(blocks=[Text("new")], urgent=True))
    await bot.shown("new", GROUP)
    assert len(bot.telegram.chats[GROUP]) == 19


async def test_a_time_a_link_and_a_buttons_colour_travel_beside_plain_text(bot):
    text = Text("🔴 since 03:14 · graph", marks=(Marked("03:14", at=1777629600), Marked("graph", "https://a.example")))
    await post_to(bot, OWNER, Post(blocks=[text], buttons=[[Button("Yes", "yes:1", "success"), Button("No", "no:1")]]))
    shown = await bot.shown(text.text)
    assert shown["entities"] == [
        {"type": "date_time", "offset": 9, "length": 5, "unix_time": 1777629600, "date_time_format": "dt"},
        {"type": "text_link", "offset": 17, "length": 5, "url": "https://a.example"},
    ]
    assert [button.get("style") for button in buttons(shown)] == ["success", None]
