"""Throwaway PostgreSQL and MariaDB servers, each with an empty database `shop`."""

import contextlib
import glob
import itertools
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from bot import settings
from bot.agent.tools import Context, Person
from bot.data.sql import urls
from bot.data.sql.databases import Databases
from bot.data.sql.exports import export_tool
from bot.masking import Secrets
from bot.sandbox.launcher import Launcher

OWNER = Context(Person(1, "owner"))
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.cycle(random.sample(range(12_000 + _WORKER % 16, 32_000, 16), 1200))  # no two workers share one


@dataclass(frozen=True)
class Server:
    scheme: str
    port: int
    socket: str  # what a URL's `host` option takes
    client: list[str]

    def url(self, account="root"):
        return f"{self.scheme}://{account}@127.0.0.1:{self.port}/shop"

    def run(self, sql):
        """Runs statements as the administrator, and returns what they print."""
        return _output(*self.client, input=sql)


@contextlib.contextmanager
def postgresql(*options):
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, **owner)
        port, data = free_port(), f"{folder}/data"
        trust = ["--auth-local=trust", "--auth-host=scram-sha-256"]
        _output(_program("initdb"), data, "-U", "root", "-E", "UTF8", "--no-locale", "--no-sync", *trust, **owner)
        with open(f"{data}/pg_hba.conf", "r+") as file:
            rules = file.read()
            file.seek(0)
            file.write(f"host all root 127.0.0.1/32 trust\n{rules}")
        command = [_program("postgres"), "-D", data, "-F", "-h", "127.0.0.1", "-p", str(port), "-k", folder, *options]
        client = [_program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", "-h", folder, "-p", str(port), "-U", "root"]
        with _serving(command, [*client, "postgres", "-c", "create database shop"], 3, **owner):
            yield Server("postgresql", port, folder, [*client, "shop"])


@contextlib.contextmanager
def mariadb(*options):
    with tempfile.TemporaryDirectory() as folder:
        port, path = free_port(), f"{folder}/socket"
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        common += [f"--tmpdir={folder}"]  # a starting server deletes the temporary tables that it finds there
        common += ["--user=root"] * (os.geteuid() == 0)
        _output(_program("mariadb-install-db"), *common, "--auth-root-authentication-method=normal", "--skip-test-db")
        command = [_program("mariadbd"), *common, f"--port={port}", "--bind-address=127.0.0.1", f"--socket={path}"]
        client = [_program("mariadb"), "--no-defaults", "-uroot", "-N", "-S", path, "--default-character-set=utf8mb4"]
        with _serving([*command, *options], [*client, "-e", "create database shop charset utf8mb4"], 9):
            yield Server("mysql", port, path, [*client, "shop"])


@contextlib.contextmanager
def pgbouncer(server):
    """Yields the port of a pool of one connection to a PostgreSQL server, in transaction mode."""
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        with open(f"{folder}/ini", "w") as file:
            file.write(
                f"[databases]\nshop = host=127.0.0.1 port={server.port} user=root\n[pgbouncer]\nauth_type = any\n"
                f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n"
                "default_pool_size = 1\n" + "user = nobody\n" * (os.geteuid() == 0)
            )
        ready = [_program("psql"), "-X", f"postgresql://root@127.0.0.1:{port}/shop", "-c", "select 1"]
        with _serving([_program("pgbouncer"), f"{folder}/ini"], ready, 9):
            yield port


@contextlib.contextmanager
def redis(*options):
    port = free_port()
    name = "redis" if shutil.which("redis-server") else "valkey"
    client = [_program(f"{name}-cli"), "-p", str(port)]
    command = [_program(f"{name}-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with _serving(command, [*client, "ping"], 9):
        yield Server("redis", port, "", client)


@contextlib.asynccontextmanager
async def opened(**values):
    """The bot's databases, with these settings."""
    async with launched(**values) as (databases, _):
        yield databases


@contextlib.asynccontextmanager
async def exporting(**values):
    """The tool export_query, with these settings."""
    async with launched(**values) as (databases, launcher):
        yield export_tool(databases, launcher, ZoneInfo("UTC"))


@contextlib.asynccontextmanager
async def launched(**values):
    async with Launcher() as launcher:
        parsed = settings.parse({name: str(value) for name, value in values.items()})
        secrets = Secrets(parsed)
        databases = Databases(parsed, launcher, secrets)
        secrets.add(databases.secrets)
        yield databases, launcher
        await databases.close()


def target_of(url, **changes):
    """What a driver is given, for a test that uses one outside a child."""
    source = urls.parse(str(url))
    rules = {"allow_admin": False, "hide": [], "show": [], "functions": [], "held": False, "schemas": []}
    usual = {"engine": source.engine, "options": source.options, "seconds": 20, "timezone": "UTC", "is_retry": False}
    return usual | rules | changes


def free_port():
    """Not from the kernel's own range: it would hand the port to another test before this one's server had it."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as listener:
            return listener.getsockname()[1]


@contextlib.contextmanager
def _serving(command, first_call, stop_signal, **owner):
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd="/", stdout=log, stderr=log, **owner)
        try:
            deadline = time.monotonic() + 60
            while subprocess.run(first_call, capture_output=True).returncode:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()}")
                time.sleep(0.05)
            yield
        finally:
            process.send_signal(stop_signal)
            process.wait()


def _program(name):
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), os.environ["PATH"], "/usr/sbin"]
    if path := shutil.which(name, path=os.pathsep.join(folders)):
        return path
    raise RuntimeError(f"{name} is not installed; scripts/test installs it")


def _output(*command, **options):
    done = subprocess.run(command, text=True, capture_output=True, cwd="/", **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()
