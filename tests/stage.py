"""The bot between a real Redis and the two stand-ins, as a task or as a process."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
import sys
import time

from aiohttp import web
from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot import settings
from bot.masking import Secrets
from tests.databases import free_port
from tests.stand_ins.model import KEY, Model
from tests.stand_ins.telegram import TOKEN, Telegram, buttons

OWNER, OPERATOR, NEWCOMER, GROUP = 1, 2, 3, -100
SHOP = """create table orders (id integer primary key, game text, amount real, status text);
insert into orders values (1, '星海', 100, 'paid'), (2, 'Dune', 30, 'paid'), (3, 'Dune', 500, 'refunded');"""


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value


class Stage:
    def __init__(self, folder):
        self.folder, self.logs = folder, folder / "logs"
        self.telegram, self.model = Telegram(), Model()
        self.processes, self.task = [], None
        self._redis_port = free_port()
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        self.logs.mkdir()
        (self.logs / "app.log").write_text("started\ndisk is full\n")
        self.sql(SHOP)
        await self.start_redis()
        self.url = await self.serve(self.telegram.routes + self.model.routes)
        self.values = {
            "TELEGRAM_BOT_TOKEN": TOKEN,
            "TELEGRAM_API_URL": self.url,
            "TELEGRAM_ALLOWED_USERS": f"{OWNER},{OPERATOR}",
            "LLM_API_KEY": KEY,
            "LLM_BASE_URL": f"{self.url}/v1",
            "REDIS_URL": f"redis://127.0.0.1:{self._redis_port}",
            "POCKETOPS_HOME": str(self.folder / "data"),
            "DATABASE_URL": str(self.folder / "shop.db"),
            "COMMAND_ROOTS": str(self.logs),
            "HOST_NAME": "web-1",
            "TIMEZONE": "Asia/Shanghai",
            "RECORD_SECONDS": "0",
        }
        self.redis = await self._exits.enter_async_context(Redis(port=self._redis_port, retry=None))
        return self

    async def __aexit__(self, *_):
        try:
            await self.stop()
        finally:
            for process in [*self.processes, self.redis_server]:
                await self.kill(process)
            await self._exits.aclose()

    async def serve(self, routes, middlewares=()):
        app = web.Application(client_max_size=64 << 20, middlewares=middlewares)
        app.add_routes(routes)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        self._exits.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    async def start_redis(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        self.redis_program = program
        assert program, "Redis is not installed; scripts/test installs it"
        options = ["--port", str(self._redis_port), "--bind", "127.0.0.1", "--appendonly", "yes", "--save", ""]
        self.redis_server = await asyncio.create_subprocess_exec(
            program,
            *options,
            cwd=self.folder,
            stdout=asyncio.subprocess.DEVNULL,
            restore_signals=False,  # so that a limit on file size fails its writes, as a full disk would
        )
        async with asyncio.timeout(30), Redis(port=self._redis_port, retry=None) as client:
            while True:
                with contextlib.suppress(RedisError):
                    return await client.ping()
                await asyncio.sleep(0.01)

    def settings(self, **changes):
        return settings.parse(self._with(changes))

    async def start(self, tools=(), **changes):
        """Runs the bot inside this process, which is quick and lets a test change its constants."""
        from bot import app

        await self.stop()
        chosen, self.telegram.requests = self.settings(**changes), []
        self.task = asyncio.create_task(app.run_bot(chosen, Secrets(chosen), tools))
        await until(lambda: self.task.done() or self.telegram.calls("getUpdates") or self.telegram.calls("setWebhook"))
        if self.task.done():
            await self.stop()

    async def stop(self):
        task, self.task = self.task, None
        if task:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def launch(self, *arguments, program=("-m", "bot"), stdin=asyncio.subprocess.DEVNULL, **changes):
        """Runs the bot as a process of its own. A change of None leaves that setting out."""
        with open(self.folder / "output", "a") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, *program, *arguments),
                cwd=self.folder,
                env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | self._with(changes),
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,  # away from the developer's own terminal
            )
        self.processes.append(process)
        return process

    async def run(self, *arguments, typed="", **changes):
        """Runs a command to its end, and returns its exit code and what it printed."""
        before = len(self.output)
        process = await self.launch(*arguments, stdin=asyncio.subprocess.PIPE, **changes)
        await process.communicate(typed.encode())
        return process.returncode, self.output[before:]

    @property
    def output(self):
        file = self.folder / "output"
        return file.read_text() if file.exists() else ""

    async def kill(self, process):
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()

    def sql(self, script):
        with contextlib.closing(sqlite3.connect(self.folder / "shop.db")) as database:
            database.executescript(script)

    async def shown(self, text, chat=OWNER, skip=0):
        """Waits for a message that holds the text."""
        messages = self.telegram.chats[chat]
        try:
            return await until(lambda: next((m for m in messages[skip:] if text in m.get("text", "")), None))
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.telegram.texts(chat)}\n{self.output}") from None

    async def say(self, text, expect="", user=OWNER, **fields):
        """Writes to the bot, and waits for a new message that holds `expect`."""
        chat = fields.get("chat", user)
        skip = len(self.telegram.chats[chat])
        self.telegram.write(user, text, **fields)
        return await self.shown(expect, chat, skip)

    async def ask(self, question, *steps, **fields):
        self.model.script(question, *steps)
        return await self.say(question, f"re: {question}", **fields)

    async def tap(self, shown, label, user=OWNER):
        """Returns the notice that the tap is answered with."""
        query = self.telegram.tap(user, shown, label)
        answers = self.telegram.calls
        answered = await until(lambda: [a for a in answers("answerCallbackQuery") if a["callback_query_id"] == query])
        return answered[0].get("text", "")

    async def approval(self, question, *steps, **fields):
        self.model.script(question, *steps)
        prompt = await self.say(question, "Approve this?", **fields)
        assert [button["text"] for button in buttons(prompt)] == ["✅ Approve", "❌ Deny"]
        return prompt

    async def admit(self, user, rights):
        link = (await self.say(f"/invite {rights}", "t.me"))["text"]
        await self.say(f"/start {link.rpartition('=')[2]}", "/ask", user=user)
        return link

    async def settled(self):
        """Waits until the bot has taken every update and has no job left, so that an absence can be asserted."""
        await until(lambda: not self.telegram.unconfirmed)
        async with asyncio.timeout(30):
            while await self.redis.hlen("pocketops:7001:tickets"):
                await asyncio.sleep(0.01)

    def _with(self, changes):
        return {name: str(value) for name, value in (self.values | changes).items() if value is not None}
