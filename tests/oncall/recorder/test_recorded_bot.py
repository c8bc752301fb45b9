import asyncio
import os
import time

from tests.stage import NEWCOMER, OWNER, until
from tests.stand_ins.model import use


async def stored(stage, key):
    async with asyncio.timeout(30):
        while not await stage.redis.exists(f"pocketops:7001:recording:web-1:{key}"):
            await asyncio.sleep(0.01)


async def test_an_operator_gets_the_past_the_status_and_the_map_and_an_analyst_none(stage, desk):
    (stage.logs / "shop.conf").write_text("pool = 40\npassword = first-Secret-1\n")
    (stage.logs / ".env").write_text("COLOUR=mauve\n")
    (stage.logs / "current").symlink_to("r1")
    await stage.start(RECORD_SECONDS=0.2)
    await stored(stage, "map")
    (stage.logs / "shop.conf").write_text("pool = 50\npassword = second-Secret-2\n")
    (stage.logs / ".env").write_text("COLOUR=ochre-ish\n")
    (stage.folder / "next").symlink_to("r2")
    (stage.folder / "next").replace(stage.logs / "current")  # in one step, since a survey may be under way
    await stored(stage, "changes")

    await stage.ask("what happened", use("host_history", start="-1m"))
    (told,) = stage.model.outputs()
    for part in ("shop.conf changed", "- pool = 40", "+ pool = 50", "+ password = ***", "r1 -> r2", ".env changed"):
        assert part in told
    everything = told + str(await desk.recordings.changes("web-1", 0))
    assert not [secret for secret in ("Secret", "mauve", "ochre") if secret in everything]
    prompt = stage.model.requests[-1]["messages"][0]["content"]
    assert f"logs {stage.logs}/app.log" in prompt and f"release {stage.logs}/current -> r" in prompt

    assert "web-1 · CPU" in (await stage.say("/status", "%"))["text"]
    await stage.say("/status @nope", "There is no host or group @nope")
    await stage.say("/status @web-1", "Load")
    await until(lambda: stage.telegram.calls("sendPhoto"))

    await stage.admit(NEWCOMER, "analyst")
    assert "web-1" not in (await stage.say("/status", user=NEWCOMER))["text"]
    await stage.ask("and me", use("host_history"), user=NEWCOMER)
    request = stage.model.requests[-1]
    assert "no tool named host_history" in request["messages"][-1]["content"] and "app.log" not in str(request)


async def test_with_no_recording_file_times_still_tell_and_the_prompt_explains_actions_and_redis(stage):
    for name, hours_ago in (("then.conf", 5), ("long-ago.conf", 50)):
        (stage.logs / name).write_text("a = 1\n")
        os.utime(stage.logs / name, (time.time() - hours_ago * 3600,) * 2)
    await stage.start(COMMAND_ACTIONS="mkdir restarted", DATABASE_URL_CACHE=stage.values["REDIS_URL"] + "/1")
    await stage.ask("what happened", use("host_history", start="-6h", end="-4h", chart=True))
    (told,) = stage.model.outputs()
    assert "There is no recording of this span" in told and "no chart was sent" in told
    assert "then.conf changed" in told and "long-ago" not in told
    assert "Nothing was recorded on web-1" in "".join(stage.telegram.texts(OWNER))
    request = str(stage.model.requests[0])
    assert "is one read command, such as INFO memory" in request and "then it runs and you get its output" in request
    await stage.say("/status", "RECORD_SECONDS is 0")
