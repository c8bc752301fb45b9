"""Asks 1,000 questions in 50 chats, and posts 200 alerts, while everything fails.

    python -m benchmarks.chaos [SEED [QUESTIONS]]

Nobody takes the incidents, so each pages two people. Some alerts have a name that is silenced at first.
Exits non-zero if a question, an alert or a page is lost, a silenced alert is told early, an answer is out of order, or
the model is sent an invalid history.
"""

import asyncio
import contextlib
import itertools
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

from tests.alerting import Sender, alert
from tests.databases import free_port
from tests.stage import Stage, until
from tests.stand_ins.model import Step
from tests.stand_ins.telegram import Refusal

CHATS, PER_SECOND = range(101, 151), 4
ALERT_CHAT, ON_CALL = 100, (98, 99)
QUESTIONS = 1000
# So many incidents would otherwise share one notice, and there would be few pages to lose.
NO_STORMS = "import bot, bot.oncall.incidents.grouping as grouping; grouping.BURST = 10**6; bot.main()"
LOSSES = "lost", "lost alerts", "lost pages"
CALLS = [("query_db", {"sql": "select count(*) from orders"}), ("run_command", {"command": "sleep 0.3; uptime"})]


class Chaos:
    def __init__(self, stage, seed, questions=QUESTIONS):
        self.questions = questions
        self.alerts = questions // 5
        self.silence_seconds = questions // PER_SECOND // 3
        self.stage, self.dice = stage, random.Random(seed)
        self.asked = {chat: [] for chat in CHATS}
        self.faults = Counter()
        stage.values["TELEGRAM_ALLOWED_USERS"] = ",".join(map(str, [ALERT_CHAT, *ON_CALL, *CHATS]))
        self.silence_ends = 0
        self.ports = [free_port(), free_port()]
        stage.model.default, stage.telegram.before = self.model_step, self.telegram_fault

    def model_step(self, body):
        if self.dice.random() < 0.08:
            fault = self.dice.choice([429, 500, 503, "broken stream"])
            self.faults[f"model: {fault}"] += 1
            return Step("half an ans", finish=None) if fault == "broken stream" else Step("busy", status=fault)
        gate = asyncio.Event()
        asyncio.get_running_loop().call_later(self.dice.uniform(0.1, 1), gate.set)
        if body["messages"][-1]["role"] == "user" and self.dice.random() < 0.7:
            return Step(calls=self.dice.sample(CALLS, self.dice.randint(1, 2)), gate=gate)
        question = next(message for message in reversed(body["messages"]) if message["role"] == "user")
        return Step(" ".join(["answer to", *re.findall(r"q\d+", question["content"])]), gate=gate)

    async def telegram_fault(self, method, parameters):
        if method in ("sendMessage", "getUpdates") and self.dice.random() < 0.05:
            status = self.dice.choice([429, 502])
            self.faults[f"Telegram: {status}"] += 1
            raise Refusal(429, "Too Many Requests", retry_after=1) if status == 429 else Refusal(502, "Bad Gateway")

    async def ask(self):
        for number in range(self.questions):
            chat = CHATS[number % len(CHATS)] if number % 2 else self.dice.choice(CHATS)
            self.asked[chat].append(number)
            self.stage.telegram.write(chat, f"q{number}")
            await asyncio.sleep(self.dice.expovariate(PER_SECOND))

    async def launch(self, which):
        return await self.stage.launch(program=("-c", NO_STORMS), ALERT_LISTEN=self.ports[which], ESCALATE_SECONDS=10)

    async def prepare(self):
        for person in ON_CALL:
            await self.stage.say("/oncall me", "On call", user=person)
        self.silence_ends = time.monotonic() + self.silence_seconds
        await self.stage.say(f"/silence Planned {self.silence_seconds}s", "silenced", user=ALERT_CHAT)

    async def post(self, path):
        """As Alertmanager does: again, to any process, until one has taken it."""
        for number in range(self.alerts):
            raised = alert(f"Alarm{number}x", instance=f"web-{number // 4}")
            if number % 20 == 0:
                raised = alert("Planned", instance=f"Alarm{number}x")
            body = {"version": "4", "alerts": [raised]}
            while True:
                sender = Sender(f"http://127.0.0.1:{self.dice.choice(self.ports)}/alerts/{path}")
                with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                    if await asyncio.wait_for(sender.post(json=body), 2) == 200:
                        break
                self.faults["alert: not taken"] += 1
                await asyncio.sleep(0.2)
            await asyncio.sleep(self.dice.expovariate(2 * PER_SECOND * self.alerts / self.questions))

    async def disturb(self, bots, asking):
        while not asking.done():
            await asyncio.sleep(self.dice.uniform(2, 6))
            fault = self.dice.choice(["kill -9", "kill -9", "freeze", "Redis kill -9", "full disk"])
            which = self.dice.randrange(2)
            self.faults[fault] += 1
            if fault == "kill -9":
                await self.stage.kill(bots[which])
                bots[which] = await self.launch(which)
            elif fault == "freeze":  # for less than a lease, or for more
                bots[which].send_signal(signal.SIGSTOP)
                await asyncio.sleep(self.dice.uniform(2, 14))
                bots[which].send_signal(signal.SIGCONT)
            elif fault == "full disk":  # Redis's file may not grow
                redis = psutil.Process(self.stage.redis_server.pid)
                redis.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
                await asyncio.sleep(self.dice.uniform(1, 8))
                redis.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
            else:
                await self.stage.kill(self.stage.redis_server)
                await asyncio.sleep(self.dice.uniform(0, 3))
                await self.stage.start_redis()

    def answered(self, chat):
        answers = [text for text in self.stage.telegram.texts(chat) if text.startswith("answer to")]
        return [[int(number) for number in re.findall(r"q(\d+)", text)] for text in answers]

    def figures(self):
        shown = "".join(f"{each.get('text')}{each.get('data')}" for each in self.stage.telegram.chats[ALERT_CHAT])
        found = Counter({"lost": 0, "out of order": 0, "invalid histories": len(self.stage.model.invalid)})
        for chat, asked in self.asked.items():
            messages = list(map(tuple, self.answered(chat)))
            order = [number for message in dict.fromkeys(messages) for number in message]
            found["lost"] += len(set(asked) - set(order))  # a notice in place of the answer counts as lost
            found["out of order"] += sum(later <= earlier for earlier, later in itertools.pairwise(order))
            found["messages"] += len(messages)
            found["repeated messages"] += len(messages) - len(set(messages))
        found["lost alerts"] = self.alerts - len(set(re.findall(r"Alarm\d+x", shown)))
        incidents = set(re.findall(r"#(\d+) · critical", shown))
        found["incidents"] = len(incidents)
        for person in ON_CALL:
            pages = re.findall(r"Nobody has taken #(\d+)", "".join(self.stage.telegram.texts(person)))
            found["lost pages"] += len(incidents - set(pages))
            found["repeated pages"] += len(pages) - len(set(pages))
        sent = self.stage.telegram.calls("sendMessage") + self.stage.telegram.calls("editMessageText")
        told = [each["at"] for each in sent if "🔴 Planned" in each["text"]]
        found["told under a silence"] = sum(at < self.silence_ends for at in told)
        return found


async def main(seed=1, questions=QUESTIONS):
    with tempfile.TemporaryDirectory() as folder:
        async with Stage(Path(folder)) as stage:
            chaos, began = Chaos(stage, seed, questions), time.monotonic()
            bots = [await chaos.launch(0), await chaos.launch(1)]
            path = (await Sender.new(stage, ALERT_CHAT)).url.rpartition("/")[2]
            await chaos.prepare()
            await chaos.disturb(bots, traffic := asyncio.gather(chaos.ask(), chaos.post(path)))
            await traffic
            with contextlib.suppress(AssertionError):
                await until(lambda: not any(chaos.figures()[name] for name in LOSSES), 120)
            await stage.redis.connection_pool.disconnect()
            with contextlib.suppress(TimeoutError):  # reminders go on
                await stage.settled()
            figures = chaos.figures()
            print(f"{questions} questions, {len(CHATS)} chats, seed {seed}, {time.monotonic() - began:.0f} s")
            for name, count in [*sorted(chaos.faults.items()), *figures.items()]:
                print(f"{count:6}  {name}")
            if failed := any(
                figures[name] for name in (*LOSSES, "told under a silence", "out of order", "invalid histories")
            ):
                print(stage.output, file=sys.stderr)
            return int(bool(failed))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*map(int, sys.argv[1:]))))
