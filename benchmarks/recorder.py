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


class TimedBot:
    def __init__(self, stage, every):
        self.stage = stage
        self.every = every
        self.settings = {"program": ("-c", WITH_HOSTS), "RECORD_SECONDS": every, "INVESTIGATIONS_PER_HOUR": 0}
        self.answers = []
        self.notices = []

    async def start(self):
        await self.stage.launch(ALERT_LISTEN=free_port(), **self.settings)
        await until(lambda: self.stage.telegram.calls("getUpdates"))
        while self.every and await recorded(self.stage) < HOSTS:
            await asyncio.sleep(0.1)
        self.sender = await Sender.new(self.stage)

    async def time(self, number):
        stage = self.stage
        began = time.monotonic()
        self.answers.append((await stage.say(f"q{number}", f"re: q{number}"))["at"] - began)
        await stage.settled()
        began = time.monotonic()
        await self.sender.send(alert(f"Rule{number}x", instance=f"db-{number}"))
        self.notices.append((await stage.shown(f"🔴 Rule{number}x"))["at"] - began)
        await stage.settled()
        await self.sender.send(alert(f"Rule{number}x", instance=f"db-{number}", lasted=1))
        await stage.settled()


def figures(times):
    return f"{1000 * statistics.median(times):.1f}, {1000 * statistics.quantiles(times, n=20)[-1]:.1f}"


async def hosts():
    """Two bots take turns, so that whatever else the machine does slows both."""
    print(f"{HOSTS} hosts; median and 95th percentile of {ROUNDS}, in ms")
    async with staged() as idle, staged() as recording:
        bots = [TimedBot(idle, 0), TimedBot(recording, EVERY)]
        await asyncio.gather(*(bot.start() for bot in bots))
        for number in range(ROUNDS):
            for bot in bots:
                await bot.time(number)
        for bot in bots:
            print(f"RECORD_SECONDS={bot.every}: answer {figures(bot.answers)}; alert {figures(bot.notices)}")
        await replicas(recording, bots[1].settings)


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
