"""How fast an alert is shown, and what a flood of them costs: python -m benchmarks.alerts [latency|flood ...]"""

import asyncio
import contextlib
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.speed import UNPACED
from tests.alerting import Sender, alert
from tests.databases import free_port
from tests.stage import OWNER, Stage, until

ROUNDS, PER_MINUTE, MINUTES = 200, 1000, 3


@contextlib.asynccontextmanager
async def running(program, **settings):
    with tempfile.TemporaryDirectory() as folder:
        async with Stage(Path(folder)) as stage:
            await stage.launch(program=program, ALERT_LISTEN=free_port(), **settings)
            await until(lambda: stage.telegram.calls("getUpdates"))
            yield stage, await Sender.new(stage)


async def latency():
    print(f"{ROUNDS} of each in turn, with a model that takes no time; every alert starts an investigation")
    answers, notices = [], []
    async with running(("-c", UNPACED), INVESTIGATIONS_PER_HOUR=ROUNDS) as (stage, sender):
        for number in range(ROUNDS):
            await stage.settled()
            began = time.monotonic()
            answers.append((await stage.say(f"q{number}", f"re: q{number}"))["at"] - began)
            await stage.settled()
            began = time.monotonic()
            await sender.send(alert(f"Rule{number}x", instance=f"web-{number}"))
            notices.append((await stage.shown(f"🔴 Rule{number}x"))["at"] - began)
            await stage.settled()
            await sender.send(alert(f"Rule{number}x", instance=f"web-{number}", lasted=1))
    print("                    median ms  95th ms")
    for name, times in (("question to answer", answers), ("POST to notice", notices)):
        print(f"{name:<19} {1000 * statistics.median(times):9.1f} {1000 * statistics.quantiles(times, n=20)[-1]:8.1f}")
    print(f"ratio of medians {statistics.median(notices) / statistics.median(answers):.2f}")


async def flood():
    print(f"{PER_MINUTE} different alerts a minute, one in each POST, with Telegram's flood limits")
    print("minute  accepted  messages  bot MB  Redis MB")
    async with running(("-m", "bot")) as (stage, sender):
        bot, shown = psutil.Process(stage.processes[0].pid), stage.telegram.chats[OWNER]
        began, accepted = time.monotonic(), 0
        for number in range(PER_MINUTE * MINUTES + 1):
            if number:
                await asyncio.sleep(began + 60 * number / PER_MINUTE - time.monotonic())
                body = {"alerts": [alert(f"Rule{number % 50}", "word " * 40, f"web-{number}:9100")]}
                accepted += await sender.post(json=body) == 200
            if number % PER_MINUTE == 0:
                own, stored = bot.memory_info().rss / 1e6, (await stage.redis.info())["used_memory"] / 1e6
                print(f"{number // PER_MINUTE:<7} {accepted:8} {len(shown) - 1:9} {own:7.0f} {stored:9.1f}")

        def counted():
            notices = (re.match(r"🔴 (?:(\d+) alerts firing|Rule)", each.get("text", "")) for each in shown)
            return sum(int(notice[1] or 1) for notice in notices if notice)

        with contextlib.suppress(AssertionError):
            await until(lambda: counted() == accepted, 120)
        print(f"named or counted in the chat: {counted()} of {accepted}")


if __name__ == "__main__":
    parts = {"latency": latency, "flood": flood}
    for chosen in sys.argv[1:] or parts:
        asyncio.run(parts[chosen]())
        print()
