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
from benchmarks.incidents.logs import HostLogs
from tests.databases import postgresql
from tests.hosts.servers import Server
from tests.monitoring import prometheus

HERE = Path(__file__).resolve().parent
HOSTS = "web1", "web2", "web3"
PORTS = "site", "tls", "app", "spare", "redis", "alerts"
PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
SCRIPT_SECONDS = 60
PASSWORD = "staged-reader-password"  # also in base.sql
REDIS_RIGHTS = (  # as docs/data.md gives them, for all keys
    "~* +@read +select +info +time +role +lastsave +slowlog|get +slowlog|len +client|list +cluster|info "
    "+memory|stats +latency|latest"
)


class World:
    """`values` are what scripts and cases know of it. `lines` is the size of each host's routine log."""

    def __init__(self, folder, exits, lines, seed):
        self.folder = folder
        self._exits = exits
        self._lines = lines
        self._seed = seed
        self._scripts = itertools.count()
        self._logs = []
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
        for name in ("bot", "bin", "metrics", *(f"{host}/srv" for host in HOSTS)):
            (self.folder / name).mkdir(parents=True)
        shutil.copy(HERE / "shop.py", self.folder)
        os.mkfifo(self.folder / "idle")
        self._add_program("shopctl", "")  # the hosts' one action does nothing
        for name in ("api", "worker"):  # they only show among the processes; logs.py writes their logs
            self._add_program(f"bin/{name}", f"read -r <>{shlex.quote(str(self.folder))}/idle")
        parts = [*map(self._add_host, HOSTS), self._start_databases(), self._start_prometheus()]
        for fault in filter(None, await asyncio.gather(*parts, return_exceptions=True)):  # so that all can be stopped
            raise fault

    def settings_for(self, case):
        """Other cases' metrics, and targets that only they serve, would look like faults."""
        settings = dict(self.settings)
        if not case.metrics:
            del settings["METRICS_URL"]
        if not case.probes:
            del settings["PROBE_TARGETS"]
        return settings

    @contextlib.asynccontextmanager
    async def staged(self, case):
        """The world as it is before the case's change. No other incident is going on, and the logs keep growing."""
        (self.folder / "learnt").write_text("")
        for host in HOSTS:
            self._empty(self._root(host))
        async with contextlib.AsyncExitStack() as exits:
            exits.push_async_callback(self._undo, case)
            await exits.enter_async_context(self._script(f"{(HERE / 'host.sh').read_text()}\n{case.stage}"))
            await asyncio.to_thread(self._write_past, case)
            exits.callback(asyncio.create_task(self._keep_logging()).cancel)
            yield

    @contextlib.asynccontextmanager
    async def changed(self, case):
        """Makes the case's change, if it has one. Gives the case with its values filled in."""
        async with contextlib.AsyncExitStack() as exits:
            if case.change:
                await exits.enter_async_context(self._script(case.change))
            for logs in self._logs:
                logs.mark_change(time.time())
            learnt = dict(line.split("=", 1) for line in (self.folder / "learnt").read_text().splitlines())
            yield case.filled(self.values | learnt)

    def log_until(self, end):
        for logs in self._logs:
            logs.write_until(end)

    def _write_past(self, case):
        now = time.time()
        self._logs = [
            HostLogs(host, self._root(host) / "log", case.logs, self._lines, self._seed, now) for host in HOSTS
        ]
        for logs in self._logs:
            logs.write_past()

    async def _keep_logging(self):
        while True:
            self.log_until(time.time())
            await asyncio.sleep(1)

    async def _undo(self, case):
        if case.undo:
            async with self._script(case.undo):
                pass

    def _empty(self, root):
        (root / "current").unlink(missing_ok=True)
        for name in ("app", "etc", "log", "data", "releases"):
            shutil.rmtree(root / name, ignore_errors=True)
            (root / name).mkdir()

    def _add_program(self, name, text):
        (self.folder / name).write_text(f"#!/bin/bash\n{text}\n")
        (self.folder / name).chmod(0o755)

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
        began = int(self._yesterday.timestamp())
        end = int(time.time()) + 6 * 3600
        samples = []
        for case in CASES:
            for series, corners in case.metrics.items():
                for at in range(began, end, 120):
                    value = _between(corners, (at - began) / 3600)
                    if not math.isnan(value):
                        samples.append((series, value, at))
        server = prometheus(self.folder / "metrics", samples)
        self.settings["METRICS_URL"] = await asyncio.to_thread(self._exits.enter_context, server)

    def _script(self, text):
        """From a file, since `ps` would show a command line to the model."""
        file = self.folder / f"{next(self._scripts)}.sh"
        file.write_text(f"{(HERE / 'stage.sh').read_text()}\n{text}\n")
        return self._process(["bash", file], self.values)

    @contextlib.asynccontextmanager
    async def _process(self, command, variables):
        """Waits for it to succeed. What it left running is killed afterwards."""
        environment = {"PATH": PATH, "HOME": str(self.folder), "LANG": "C.UTF-8"} | variables
        if "TZ" in os.environ:
            environment["TZ"] = os.environ["TZ"]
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
async def opened(lines, seed):
    async with contextlib.AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix=""))).resolve()
        exits.enter_context(contextlib.chdir(folder))  # where charts and exports land
        world = World(folder, exits, lines, seed)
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
