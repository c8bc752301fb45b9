"""What the bot itself costs, with a model that takes no time: python -m benchmarks.speed [turns|idle|sql ...]"""

import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import duckdb
import psutil

from tests.databases import OWNER, mariadb, opened, postgresql
from tests.stage import Stage, until
from tests.stand_ins.model import Step, use

# Telegram's flood limits would stretch this over hours, so their windows are made short. They are still checked.
UNPACED = (
    "import bot, bot.telegram.send as send; limits = send.flood_limits;"
    "send.flood_limits = lambda chat: [window._replace(ms=1) for window in limits(chat)]; bot.main()"
)
IDLE_CHATS, IDLE_SECONDS = 10_000, 30


@contextlib.asynccontextmanager
async def running(users):
    with tempfile.TemporaryDirectory() as folder:
        async with Stage(Path(folder)) as stage:
            await stage.launch(program=("-c", UNPACED), TELEGRAM_ALLOWED_USERS=",".join(map(str, users)))
            await until(lambda: stage.telegram.calls("getUpdates"))
            yield stage


def cpu_ms(stage):
    """Of the bot, its children and Redis."""
    bot = psutil.Process(stage.processes[0].pid)
    family = [bot, *bot.children(recursive=True), psutil.Process(stage.redis_server.pid)]
    return 1000 * sum(sum(process.cpu_times()[:4]) for process in family)


async def turns():
    """Each span is 40 turns, one whole cycle of the history's growth and compaction."""
    print("One chat; a turn is one command and a 400-character answer")
    print("turns       median ms  CPU ms  request kB  chat in Redis kB")
    async with running([1]) as stage:
        for first in range(1, 1001, 40):
            spent, times, sizes, held = cpu_ms(stage), [], [], []
            for number in range(first, first + 40):
                stage.model.script(f"q{number}", use("run_command", command="uptime"), Step("word " * 80))
                began = time.monotonic()
                times.append(1000 * ((await stage.say(f"q{number}", "word"))["at"] - began))
                sizes.append(len(json.dumps(stage.model.requests[-1])) / 1000)
                keys = await stage.redis.keys("*:1")
                held.append(sum([await stage.redis.memory_usage(key, samples=0) or 0 for key in keys]) / 1000)
            if first in (81, 961):
                figures = statistics.median(times), (cpu_ms(stage) - spent) / 40, max(sizes), max(held)
                print(f"{first}-{first + 39}".ljust(11), "{:9.1f} {:7.1f} {:11.1f} {:17.1f}".format(*figures))


async def idle():
    print(f"Idle for {IDLE_SECONDS} s, each chat having had one turn")
    print("chats   CPU ms a second  bot MB  Redis MB")
    users = range(1, IDLE_CHATS + 1)
    async with running(users) as stage:
        for chats in (users[:1], users[1:]):
            for start in range(0, len(chats), 50):
                await asyncio.gather(*(stage.say("hello", "re: hello", user=user) for user in chats[start:][:50]))
            await stage.settled()
            spent = cpu_ms(stage)
            await asyncio.sleep(IDLE_SECONDS)
            rate, own = (cpu_ms(stage) - spent) / IDLE_SECONDS, psutil.Process(stage.processes[0].pid).memory_info().rss
            stored = (await stage.redis.info())["used_memory"]
            print(f"{chats[-1]:<7} {rate:15.1f} {own / 1e6:7.0f} {stored / 1e6:9.1f}")


async def sql():
    print("query_db of `select 1`: the child, its confinement, the connection and the account check")
    print("engine      first ms  median ms of 200")
    with postgresql() as pg, mariadb() as maria, tempfile.TemporaryDirectory() as folder:
        pg.run("create role reader login password 'secret'")
        maria.run("create user reader@'127.0.0.1' identified by 'secret'; grant select on shop.* to reader@'127.0.0.1'")
        Path(folder, "empty.db").touch()
        duckdb.connect(f"{folder}/uploads.duckdb").close()
        urls = {"SQLite": f"{folder}/empty.db", "PostgreSQL": pg.url("reader:secret")}
        urls |= {"MariaDB": maria.url("reader:secret")}
        context = replace(OWNER, uploads=Path(folder))
        async with opened(**{f"DATABASE_URL_{name.upper()}": url for name, url in urls.items()}) as databases:
            for name in [*urls, "uploads"]:
                times = []
                for _ in range(201):
                    began = time.monotonic()
                    await databases.query_db(context, "select 1", name)
                    times.append(1000 * (time.monotonic() - began))
                print(f"{name:<11} {times[0]:8.0f} {statistics.median(times[1:]):10.1f}")


if __name__ == "__main__":
    parts = {"turns": turns, "idle": idle, "sql": sql}
    for chosen in sys.argv[1:] or parts:
        asyncio.run(parts[chosen]())
        print()
