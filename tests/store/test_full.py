"""A full disk, a full Redis and a flood: the bot is never silent."""

import asyncio
import os
import sys

import aiohttp
import psutil
import pytest

from bot.settings import SetupError
from tests.databases import free_port
from tests.stage import OWNER, until
from tests.stand_ins.model import Step, use
from tests.stand_ins.telegram import Refusal

NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < {}) "


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("bot.chat.sentinel.LOOK_SECONDS", 0.05)
    monkeypatch.setattr("bot.chat.sentinel.PATIENCE", {})
    monkeypatch.setattr("bot.store.connection.BULKY_SECONDS", 0.1)
    monkeypatch.setattr("bot.store.private_server.KEEP_SECONDS", 0.05)


async def health(port):
    async with aiohttp.ClientSession() as http, http.get(f"http://127.0.0.1:{port}/healthz") as response:
        return response.status


@pytest.mark.parametrize("option", ["min-replicas-to-write", "maxmemory"])
async def test_the_owner_hears_once_that_redis_refuses_writes_and_a_question_waits(stage, option):
    await stage.start(HEALTH_LISTEN=(port := free_port()))
    await stage.redis.config_set(option, 1)
    stage.telegram.write(OWNER, "patient")
    await stage.shown("Redis refuses")
    assert await health(port) == 503
    await stage.redis.config_set(option, 0)
    await stage.shown("re: patient")
    await stage.shown("well again")
    assert await health(port) == 200 and len(stage.telegram.texts(OWNER)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process")
async def test_the_private_redis_goes_on_in_memory_and_saves_everything_once_there_is_room(stage, monkeypatch):
    ignoring = stage.folder / "bin/redis-server"  # past its file size limit, writes fail as on a full disk
    ignoring.parent.mkdir()
    ignoring.write_text(f"#!/bin/sh\ntrap '' XFSZ\nexec {stage.redis_program} \"$@\"\n")
    ignoring.chmod(0o755)
    monkeypatch.setenv("PATH", f"{ignoring.parent}:{os.environ['PATH']}")
    await stage.start(REDIS_URL=None)
    (server,) = [p for p in psutil.Process().children() if p.cwd() == str(stage.folder / "data/redis")]
    with monkeypatch.context() as full:
        full.setattr("bot.store.private_server.SPARE_BYTES", 1 << 60)
        server.rlimit(psutil.RLIMIT_FSIZE, (1, -1))
        await stage.ask("teal", use("run_command", command="cat app.log"))
        await stage.shown("history is not being saved")
        server.rlimit(psutil.RLIMIT_FSIZE, (-1, -1))
    await stage.shown("well again")
    server.kill()
    await stage.ask("after a crash")
    assert "teal" in stage.model.seen()


async def test_an_outbox_that_filled_redis_drains(bot):
    async def down(method, _):
        if method == "sendMessage":
            raise Refusal(502, "Bad Gateway")

    bot.telegram.before = down
    for number in range(3):
        bot.telegram.write(OWNER, f"/sql select {number} as queued")
    while await bot.redis.llen("pocketops:7001:outbox:1") < 3:
        await asyncio.sleep(0.01)
    await bot.redis.config_set("maxmemory", 1)
    bot.telegram.before = None
    await until(lambda: sum("queued" in text for text in bot.telegram.texts(OWNER)) == 3)


async def test_a_file_that_does_not_fit_is_named(bot):
    await bot.redis.config_set("maxmemory", "4mb")
    await bot.ask(
        "export", use("export_query", sql=NUMBERS.format(400) + "select hex(randomblob(5000)) from n", format="csv")
    )
    assert ".csv" in (await bot.shown("does not fit"))["text"]
    document = bot.telegram.attach(b"a line\n" * 700_000, file_name="big.log")
    await bot.say("", "I gave this up", document=document)


async def test_a_flood_is_refused_once_and_no_answer_is_dropped(bot):
    bot.model.script("slow", Step(gate=(gate := asyncio.Event())))
    bot.telegram.write(OWNER, "slow")
    await until(lambda: bot.model.requests)
    for number in range(120):
        bot.telegram.write(OWNER, f"line {number}")
    await until(lambda: not bot.telegram.unconfirmed)
    gate.set()
    await bot.settled()
    refusal, first, second = bot.telegram.texts(OWNER)
    assert "Too much is waiting" in refusal and "re: slow" in first and "line 49" in second


async def test_replies_to_commands_do_not_pile_up(bot):
    gate = asyncio.Event()
    bot.telegram.before = lambda method, _: gate.wait() if method == "sendMessage" else asyncio.sleep(0)
    for command in ["/usage", "/stop", "/nonsense"] * 30 + ["a question"]:
        bot.telegram.write(OWNER, command)
    await until(lambda: not bot.telegram.unconfirmed)
    gate.set()
    await bot.shown("re: a question")
    assert len(bot.telegram.texts(OWNER)) == 22


async def test_the_url_cannot_change_the_shape_of_replies(stage):
    await stage.start(REDIS_URL=stage.values["REDIS_URL"] + "?protocol=3&decode_responses=true")
    await stage.ask("hello")


async def test_a_redis_that_is_too_old_is_refused_in_one_line(stage, monkeypatch):
    monkeypatch.setattr("bot.store.connection.OLDEST_REDIS", 99)
    with pytest.raises(SetupError, match=r"^Redis [\d.]+ is too old. Install 99.0 or later.$"):
        await stage.start()
