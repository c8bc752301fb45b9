"""What the recorder costs the bot and Redis: python -m benchmarks.recorder [hosts|size ...]

The hosts are stand-ins inside the bot's process that give a busy server's samples, so SSH is not measured.
"""

import asyncio
import contextlib
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.speed import UNPACED
from bot.oncall.recorder import thinning
from bot.oncall.recorder.recorder import keeper_of
from bot.store import recordings
from bot.store.connection import DAY, Batch, Store
from bot.store.recordings import Presence, Recordings
from bot.store.samples import Change, Sample
from tests.alerting import Sender, alert
from tests.databases import free_port
from tests.recording import busy_sample
from tests.stage import Stage, until

HOSTS = 100
EVERY = 5  # seconds, which is twelve times the usual work
ROUNDS = 100
WITH_HOSTS = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent.parent)!r})
from bot.hosts.fleet import Fleet
from tests.recording import PlayedHost
hosts = {{f"web{{number}}": PlayedHost(f"web{{number}}") for number in range({HOSTS})}}
Fleet.select = lambda self, wanted: list(hosts.values()) if wanted == "all" else [hosts.get(wanted, self.home)]
{UNPACED}"""


@contextlib.asynccontextmanager
async def staged():
    with tempfile.TemporaryDirectory() as folder:
        async with Stage(Path(folder)) as stage:
            yield stage


async def recorded(stage):
    return len(await stage.redis.keys("*:recording:*:state"))


async def delays(stage, sender):
    answers = []
    notices = []
    for number in range(ROUNDS):
        await stage.settled()
        began = time.monotonic()
        answers.append((await stage.say(f"q{number}", f"re: q{number}"))["at"] - began)
        await stage.settled()
        began = time.monotonic()
        await sender.send(alert(f"Rule{number}x", instance=f"db-{number}"))
        notices.append((await stage.shown(f"🔴 Rule{number}x"))["at"] - began)
        await stage.settled()
        await sender.send(alert(f"Rule{number}x", instance=f"db-{number}", lasted=1))
    return answers, notices


async def hosts():
    print(f"{HOSTS} hosts; median and 95th percentile of {ROUNDS}, in ms")
    for every in (0, EVERY):
        async with staged() as stage:
            settings = {"program": ("-c", WITH_HOSTS), "RECORD_SECONDS": every, "INVESTIGATIONS_PER_HOUR": 0}
            bot = psutil.Process((await stage.launch(ALERT_LISTEN=free_port(), **settings)).pid)
            await until(lambda: stage.telegram.calls("getUpdates"))
            while every and await recorded(stage) < HOSTS:
                await asyncio.sleep(0.1)
            times = await delays(stage, await Sender.new(stage))
            figures = [
                f"{1000 * statistics.median(t):.1f}, {1000 * statistics.quantiles(t, n=20)[-1]:.1f}" for t in times
            ]
            spent = sum(bot.cpu_times()[:2])
            await asyncio.sleep(2 * EVERY)
            spent = sum(bot.cpu_times()[:2]) - spent
            print(f"RECORD_SECONDS={every}: answer {figures[0]}; alert {figures[1]}; CPU {500 * spent:.0f} ms a round")
            if every:
                await replicas(stage, settings)


async def replicas(stage, settings):
    await stage.launch(**settings)
    while await stage.redis.hlen("pocketops:7001:recorders") < 2:
        await asyncio.sleep(0.1)
    stored = await stage.redis.hgetall("pocketops:7001:recorders")
    present = {name.decode(): Presence(**json.loads(raw)) for name, raw in stored.items()}
    keepers = [keeper_of(f"web{number}", present) for number in range(HOSTS)]
    await asyncio.sleep(3 * EVERY)
    bots = [psutil.Process(process.pid) for process in stage.processes]
    before = [sum(bot.cpu_times()[:2]) for bot in bots]
    began = time.time()
    await asyncio.sleep(2 * EVERY)
    spent = [round(500 * (sum(bot.cpu_times()[:2]) - then)) for bot, then in zip(bots, before, strict=True)]
    keys = [f"pocketops:7001:recording:web{number}:samples" for number in range(HOSTS)]
    samples = sum([await stage.redis.zcount(key, began, began + 2 * EVERY) for key in keys])
    shares = [keepers.count(name) for name in present]
    print(f"two replicas: hosts {shares}; CPU {spent} ms a round; {samples} samples of {2 * HOSTS}")


async def size():
    """Thirty days of a sample a minute, and of three edits an hour."""
    chance = random.Random(1)
    now = time.time()
    async with staged() as stage, contextlib.aclosing(Store(stage.values["REDIS_URL"], "7001")) as store:
        for start in range(int(now - 30 * DAY), int(now), thinning.PERIOD_SECONDS):
            batch = Batch()
            period = None
            for at in range(start, start + thinning.PERIOD_SECONDS, 60):
                sample = Sample(**busy_sample(chance, at=at + round(chance.random(), 3)))
                latest = thinning.period_of(sample)
                period = thinning.merged(period, latest) if period else latest
                if at > now - 3 * DAY:
                    recordings.add_sample(batch, "web1", sample)
                if at % 1200 < 60:
                    lines = [f"{sign} pool_size = {chance.randrange(99)}" for sign in "-+"]
                    edit = Change(
                        at=at, kind="file", subject="/srv/shop/config.yml", before="a", after="b", lines=lines
                    )
                    recordings.add_changes(batch, "web1", [edit])
            recordings.add_period(batch, "web1", period)
            await store.commit(batch)
            await Recordings(store).trim("web1")
        for series in ("samples", "periods", "changes"):
            key = f"pocketops:7001:recording:web1:{series}"
            ((_, oldest),) = await stage.redis.zrange(key, 0, 0, withscores=True)
            used = await stage.redis.memory_usage(key, samples=0)
            print(f"{series}: {await stage.redis.zcard(key)} over {(now - oldest) / DAY:.1f} days, {used / 1e6:.2f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["hosts", "size"]:
        asyncio.run({"hosts": hosts, "size": size}[name]())
