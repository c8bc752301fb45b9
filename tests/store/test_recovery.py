"""Crashes, freezes, outages and several processes."""

import asyncio
import json
import os
import signal

import psutil
import pytest

from bot.settings import SetupError
from tests.stage import OPERATOR, OWNER, until
from tests.stand_ins.model import Step, in_turn, use

RANDOM = use("query_db", sql="select random()")
RELAY_ONLY = """
import asyncio, bot, bot.app
bot.app.Work.run = lambda _: asyncio.sleep(3600)  # so that the other process has every job
bot.main()"""


def hurried(constant, value):
    """The bot as a program, with one of its waits cut short."""
    return "-c", f"import bot, bot.app; {constant} = {value}; bot.main()"


async def stuck_after_one_step(stage, gate=None):
    stage.model.script("slow", RANDOM, in_turn(Step("stale", gate=gate or asyncio.Event()), Step()))
    stage.telegram.write(OWNER, "slow")
    await until(lambda: len(stage.model.requests) == 2)
    return stage.model.outputs()


async def test_a_frozen_process_is_replaced_and_writes_nothing_when_it_wakes(stage):
    frozen, gate = await stage.launch(), asyncio.Event()
    outputs = await stuck_after_one_step(stage, gate)
    frozen.send_signal(signal.SIGSTOP)
    gate.set()
    other = await stage.launch()
    await stage.shown("re: slow")
    assert stage.model.outputs() == outputs and len(stage.model.requests) == 3
    await stage.settled()
    other.terminate()
    assert await other.wait() == 0
    frozen.send_signal(signal.SIGCONT)
    await stage.ask("awake")
    assert len(stage.telegram.texts(OWNER)) == 2 and "stale" not in stage.model.seen()


async def test_a_turn_is_handed_back_at_shutdown(bot):
    outputs = await stuck_after_one_step(bot)
    await bot.start()
    await bot.shown("re: slow")
    assert bot.model.outputs() == outputs


async def alter_turn(stage, **fields):
    turn = json.loads(await stage.redis.hget("pocketops:7001:turns", "1"))
    await stage.redis.hset("pocketops:7001:turns", "1", json.dumps(turn | fields))


async def test_a_turn_that_is_hours_old_ends_with_a_notice(bot):
    await stuck_after_one_step(bot)
    await bot.stop()
    await alter_turn(bot, began=1)
    await bot.start()
    assert "slow" in (await bot.shown("hours ago"))["text"]
    await bot.ask("next")


async def test_a_turn_that_keeps_crashing_ends_with_a_notice(stage, monkeypatch):
    async def crash(_):
        raise MemoryError

    monkeypatch.setattr("bot.store.work.LEASE_MS", 1000)
    await stage.start()
    with monkeypatch.context() as broken:
        broken.setattr("bot.chat.turns.running.RunningTurn._run", crash)
        await stage.say("poison", "crashed several times")
    await stage.ask("next")


async def test_updates_stay_with_telegram_while_redis_is_down(bot):
    await bot.ask("teal")
    await bot.settled()
    await bot.kill(bot.redis_server)
    update = bot.telegram.write(OWNER, "meanwhile")
    await bot.start_redis()
    await bot.shown("re: meanwhile")
    assert "teal" in bot.model.seen()
    await bot.settled()
    await bot.stop()
    bot.telegram.unconfirmed.append(update)
    await bot.start()
    await bot.settled()
    assert len(bot.telegram.texts(OWNER)) == 2


async def test_a_redis_that_comes_back_empty_is_used(bot):
    await bot.ask("before")
    await bot.redis.flushall()
    await bot.ask("after")


async def test_data_of_a_newer_format_is_refused(stage):
    await stage.redis.set("pocketops:7001:format", 4)
    with pytest.raises(SetupError, match="newer Pocketops"):
        await stage.start()


async def test_calls_go_to_the_command_host(stage):
    (elsewhere := stage.folder / "elsewhere").mkdir()
    (elsewhere / "app.log").write_text("far away\n")
    await stage.start(COMMAND_HOST="db-1")
    read = use("run_command", command="cat app.log")
    await stage.ask("down", read)
    assert "db-1 is down" in stage.model.outputs()[-1]

    far = {"HOST_NAME": "db-1", "COMMAND_ROOTS": elsewhere, "COMMAND_ACTIONS": "mkdir done"}
    await stage.launch(program=hurried("bot.telegram.send.CHAT_WINDOW_MS", 1), COMMAND_HOST="db-1", **far)
    while not await stage.redis.exists("pocketops:7001:host:db-1"):
        await asyncio.sleep(0.02)
    for number in range(4):  # the two processes take turns
        await stage.ask(f"up {number}", read, use("export_query", sql="select 'x'", format="csv"), user=OPERATOR)
        assert stage.model.outputs()[-2] == "far away\n(host: db-1)" and "db-1" in stage.model.outputs()[-1]
    await stage.tap(await stage.say("/run mkdir done", "mkdir done\n(host: db-1)"), "Approve")
    await until((elsewhere / "done").exists)


async def test_there_is_one_private_redis_through_a_crash_and_none_after_exit(stage):
    home = stage.folder / ("a long name 很长 " * 6).strip()

    def servers():
        return [p for p in psutil.process_iter(["cwd", "status"]) if p.info["cwd"] == str(home / "redis")]

    program = hurried("bot.store.work.ROLE_MS", 2000)  # the second waits for the role of the first to lapse
    first = await stage.launch(program=program, REDIS_URL=None, POCKETOPS_HOME=home, LOG_LEVEL="debug")
    await stage.ask("teal")
    (server,) = servers()
    assert (home / "redis").stat().st_mode & 0o777 == 0o700 and not server.net_connections("inet")
    await stage.kill(first)
    second = await stage.launch(REDIS_URL=None, POCKETOPS_HOME=home)
    await stage.ask("adopted")
    assert servers() == [server]
    server.kill()
    await stage.ask("revived")
    assert "teal" in stage.model.seen()
    second.terminate()
    assert await second.wait() == 0
    await until(lambda: not servers())
    assert (home / "redis/password").read_text() not in stage.output


async def test_when_the_command_host_dies_during_an_action_its_outcome_is_unknown(stage):
    os.mkfifo(stage.logs / "pipe")  # `tee` cannot open it until the test reads from it
    await stage.start(COMMAND_HOST="db-1")
    peer = await stage.launch(
        program=("-c", RELAY_ONLY), COMMAND_HOST="db-1", HOST_NAME="db-1", COMMAND_ACTIONS="tee pipe"
    )
    while not await stage.redis.exists("pocketops:7001:host:db-1"):
        await asyncio.sleep(0.02)
    await stage.tap(prompt := await stage.approval("write", use("run_command", command="tee pipe")), "Approve")
    await until(lambda: list(stage.folder.glob("data/spent/*")))
    await stage.kill(peer)
    await stage.redis.delete("pocketops:7001:host:db-1")  # as it would lapse
    os.close(os.open(stage.logs / "pipe", os.O_RDONLY | os.O_NONBLOCK))
    await stage.shown("re: write")
    assert "db-1 went down" in stage.model.outputs()[0] and "outcome is unknown" in prompt["text"]
