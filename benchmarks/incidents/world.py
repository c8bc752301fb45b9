"""Where incidents are staged: three SSH hosts, PostgreSQL, Redis and Prometheus, on loopback and in one folder."""

import asyncio
import contextlib
import itertools
import math
import os
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import time
from datetime import date, datetime, timedelta
from pathlib import Path

from benchmarks.incidents.case import CASES
from tests.databases import postgresql
from tests.hosts.servers import Server
from tests.monitoring import prometheus

HERE = Path(__file__).resolve().parent
HOSTS = "web1", "web2", "web3"
PORTS = "site", "tls", "app", "spare", "redis"
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
SCRIPT_SECONDS = 60
PASSWORD = "staged-reader-password"  # also in base.sql
REDIS_RIGHTS = (  # as docs/databases.md gives them, for all keys
    "~* +@read +select +info +time +role +lastsave +slowlog|get +slowlog|len +client|list +cluster|info "
    "+memory|stats +latency|latest"
)


class World:
    """`settings` point the bot at it, and `values` are what scripts and cases know of it."""

    def __init__(self, folder, exits):
        self.folder, self._exits, self._scripts = folder, exits, itertools.count()
        self._yesterday = datetime.fromisoformat(str(date.today() - timedelta(days=1)))
        self.values = {name: str(exits.enter_context(_reserved_port())) for name in PORTS}
        self.values |= {"world": str(folder), "yesterday": str(self._yesterday.date())}
        targets = "http://127.0.0.1:{site}/, https://127.0.0.1:{tls}/, 127.0.0.1:{app}"
        self.settings = {
            "POCKETOPS_HOME": str(folder / "data"),
            "HOST_NAME": "bot",
            "COMMAND_ROOTS": str(folder / "bot"),
            "PROBE_TARGETS": targets.format_map(self.values),
            "DATABASE_URL_CACHE": f"redis://pocketops:{PASSWORD}@127.0.0.1:{self.values['redis']}",
        }

    async def start(self):
        for name in ("bot", "metrics", *(f"{host}/srv" for host in HOSTS)):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "shopctl").write_text("#!/bin/sh\n")  # the hosts' one action does nothing
        (self.folder / "shopctl").chmod(0o755)
        parts = [*map(self._add_host, HOSTS), self._start_databases(), self._start_prometheus()]
        for fault in filter(None, await asyncio.gather(*parts, return_exceptions=True)):  # so that all can be stopped
            raise fault

    @contextlib.asynccontextmanager
    async def staged(self, case):
        """Only this incident is going on. Gives the case with its values filled in."""
        (learnt := self.folder / "learnt").write_text("")
        for host in HOSTS:
            for name in ("app", "etc", "log", "data"):
                shutil.rmtree(part := self._root(host) / name, ignore_errors=True)
                part.mkdir()
            shutil.copy(HERE / "shop.py", self._root(host) / "app")
        try:
            async with self._script(case.stage):
                yield case.filled(self.values | dict(line.split("=", 1) for line in learnt.read_text().splitlines()))
        finally:
            if case.undo:
                async with self._script(case.undo):
                    pass

    def _root(self, host):
        return self.folder / host / "srv"

    async def _add_host(self, name):
        server = Server(self.folder, name)
        await server.start()
        self._exits.push_async_callback(server.stop)
        command = [sys.executable, "-m", "bot", "hosts", "add", name, f"{name}-login", "--yes", "--group", "web"]
        command += ["--ssh-config", server.ssh_config, "--root", self._root(name)]
        command += ["--action", f"{self.folder}/shopctl {{restart,purge-backups}}"]
        async with self._process(command, self.settings | {"PYTHONPATH": str(HERE.parents[1])}):
            pass

    async def _start_databases(self):
        server = await asyncio.to_thread(self._exits.enter_context, postgresql())
        server.run((HERE / "base.sql").read_text())
        self.settings["DATABASE_URL"] = server.url(f"pocketops:{PASSWORD}")
        maker = "redis" if shutil.which("redis-server") else "valkey"
        self.values |= {"psql": server.client[0], "pg": str(server.port), "pg_socket": server.socket}
        self.values |= {"redis_cli": f"{maker}-cli", "python": sys.executable}
        start = f'cd "$world"; {maker}-server --bind 127.0.0.1 --port "$redis" --save "" &\neventually cache ping'
        account = shlex.join(f"cache acl setuser pocketops on >{PASSWORD} {REDIS_RIGHTS}".split())
        await self._exits.enter_async_context(self._script(f"{start}\n{account}"))

    async def _start_prometheus(self):
        """Its past reaches some hours ahead, so that a slow run still finds a present."""
        began, end = int(self._yesterday.timestamp()), int(time.time()) + 6 * 3600
        samples = [
            (series, value, at)
            for case in CASES
            for series, corners in case.metrics.items()
            for at in range(began, end, 120)
            if not math.isnan(value := _between(corners, (at - began) / 3600))
        ]
        server = prometheus(self.folder / "metrics", samples)
        self.settings["METRICS_URL"] = await asyncio.to_thread(self._exits.enter_context, server)

    def _script(self, text):
        """From a file, since `ps` would show a command line to the model."""
        (file := self.folder / f"{next(self._scripts)}.sh").write_text(f"{(HERE / 'stage.sh').read_text()}\n{text}\n")
        return self._process(["bash", file], self.values)

    @contextlib.asynccontextmanager
    async def _process(self, command, variables):
        """Waits for it to succeed. What it left running is killed afterwards."""
        environment = {"PATH": PATH, "HOME": str(self.folder), "LANG": "C.UTF-8"} | variables
        environment |= {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}
        with tempfile.NamedTemporaryFile("w+", dir=self.folder) as output:
            streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = await asyncio.create_subprocess_exec(
                *command, cwd=self.folder, env=environment, start_new_session=True, **streams
            )
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), SCRIPT_SECONDS)
                if process.returncode != 0:
                    cause = "timed out" if process.returncode is None else "failed"
                    raise RuntimeError(f"Staging {cause}:\n{Path(output.name).read_text()}")
                yield
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()


@contextlib.asynccontextmanager
async def opened():
    async with contextlib.AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix=""))).resolve()
        exits.enter_context(contextlib.chdir(folder))  # where charts and exports land
        world = World(folder, exits)
        await world.start()
        yield world


@contextlib.contextmanager
def _reserved_port():
    """Bound but not listening: a case's server can take it, but no other program is given it meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _between(corners, hour):
    for (start, first), (end, last) in itertools.pairwise(corners):
        if start <= hour < end:
            return round(first + (last - first) * (hour - start) / (end - start), 3)
    return corners[-1][1]
