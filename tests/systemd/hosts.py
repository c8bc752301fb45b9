"""A throwaway Debian 12 host with a live systemd, journal, sshd and sudo, booted by systemd-nspawn.

It needs root, and the packages systemd-container, iproute2 and, for the first run, debootstrap. It has a network of its
own with only loopback, so it reaches nothing but the ports that a test hands in.
"""

import asyncio
import contextlib
import ctypes
import fcntl
import hashlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.hosts.servers import make_key
from tests.stage import until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pocketops/systemd")
PACKAGES = "systemd,systemd-sysv,dbus,libpam-systemd,openssh-server,sudo,python3,procps,cron,nginx-light,redis-server"
IMAGE = CACHE / f"image-{hashlib.sha256(PACKAGES.encode()).hexdigest()[:8]}"
ACCOUNT = "ops"
CHECKOUT = f"/home/{ACCOUNT}/my bot"
_LANDLOCK_CALLS = "landlock_create_ruleset landlock_add_rule landlock_restrict_self"  # nspawn hides them unless asked


def build_image():
    """Takes a few minutes, once. DEBIAN_MIRROR names another mirror."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if IMAGE.exists():
            return
        draft = CACHE / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        mirror = os.environ.get("DEBIAN_MIRROR", "http://deb.debian.org/debian")
        _must("debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", draft, mirror)
        _must("systemctl", f"--root={draft}", "disable", "redis-server")
        (draft / "etc/machine-id").write_text("")  # so that each host makes its own
        draft.rename(IMAGE)


class SystemdHost:
    """Its account `ops` is in no group and has no sudo. The administrator reaches it as `<name>-login`."""

    def __init__(self, folder, name):
        self.name = name
        self.ssh_config = folder / f"{name}.ssh_config"
        self._folder = folder
        self._id = f"pocketops-test-{secrets.token_hex(4)}"
        self._namespace = f"/run/netns/{self._id}"
        self.root = CACHE / self._id
        self._nspawn = None
        self._relays = []
        self._exits = contextlib.AsyncExitStack()

    async def start(self):
        assert os.geteuid() == 0 and shutil.which("systemd-nspawn"), "this needs root, and systemd-nspawn"
        await asyncio.to_thread(build_image)
        self._exits.callback(shutil.rmtree, self.root)
        await asyncio.to_thread(_must, "cp", "-a", "--reflink=auto", IMAGE, self.root)
        (self.root / "etc/hostname").write_text(self.name)
        (self.root / "etc/hosts").write_text(f"127.0.0.1 localhost {self.name}\n")
        _must("ip", "netns", "add", self._id)
        self._exits.callback(_must, "ip", "netns", "delete", self._id)
        _must("ip", "-netns", self._id, "link", "set", "lo", "up")
        self._exits.push_async_callback(self.power_off)
        await self.boot()
        await self._add_account()

    async def stop(self):
        await self._exits.aclose()
        for relay in self._relays:
            relay.cancel()

    async def boot(self):
        """Only in a cgroup of its own are its units apart from other hosts' units of the same name."""
        for cgroup in self._cgroups():
            cgroup.mkdir()
        joining = "".join(f"echo $$ >{cgroup}/cgroup.procs; " for cgroup in self._cgroups())
        nspawn = [
            *("systemd-nspawn", "--boot", "--quiet", "--keep-unit", "--register=no", "--console=passive"),
            *(f"--directory={self.root}", f"--machine={self._id}", f"--hostname={self.name}"),
            *("--link-journal=no", "--resolv-conf=off", f"--system-call-filter={_LANDLOCK_CALLS}"),
            f"--bind-ro={sysconfig.get_path('purelib')}:/opt/libraries",
            f"--bind-ro={sys.base_prefix}:/opt/python",
        ]
        log = self._folder / f"{self.name}.boot"
        with open(log, "w") as output:
            self._nspawn = await asyncio.create_subprocess_exec(
                *("sh", "-c", joining + 'exec "$@"', "sh", "nsenter", f"--net={self._namespace}", *nspawn),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        await until(lambda: self._nspawn.returncode is not None or self._init(), 60)
        assert self._nspawn.returncode is None, log.read_text()
        await self.until("systemctl is-active ssh")

    async def power_off(self):
        if self._nspawn and self._nspawn.returncode is None:
            self._nspawn.terminate()  # nspawn passes this on as an orderly shutdown
            try:
                await asyncio.wait_for(self._nspawn.wait(), 60)
            except TimeoutError:
                self._init().send_signal(signal.SIGKILL)
                await self._nspawn.wait()
        for cgroup in self._cgroups():
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)

    async def run(self, line):
        """Runs a shell line as root, which must succeed, and returns what it printed."""
        code, printed = await self._as_root(line)
        assert code == 0, printed
        return printed

    async def until(self, line, seconds=90):
        async with asyncio.timeout(seconds):
            while (await self._as_root(line))[0]:
                await asyncio.sleep(0.2)

    async def login(self, line, typed=""):
        """Runs a shell line as the account, through sshd. Returns its exit code and what it printed."""
        return await _outcome("ssh", "-F", self.ssh_config, f"{self.name}-login", line, typed=typed)

    def adding(self, *options):
        """The command line that enrols it."""
        return ["hosts", "add", self.name, f"{self.name}-login", "--ssh-config", str(self.ssh_config), *options]

    async def install_bot(self):
        """Puts this checkout in CHECKOUT, with an environment that borrows the tests' own Python and libraries."""
        checkout = self.root / CHECKOUT.lstrip("/")
        shutil.copytree(Path(__file__).parents[2] / "bot", checkout / "bot")
        python = f"python{sysconfig.get_python_version()}"
        await self.run("echo /opt/python/lib >/etc/ld.so.conf.d/python.conf && ldconfig")
        await self.run(f"/opt/python/bin/{python} -m venv --without-pip '{CHECKOUT}/.venv'")
        (checkout / f".venv/lib/{python}/site-packages/bot.pth").write_text(f"{CHECKOUT}\n/opt/libraries\n")
        await self.run(f"chown -R {ACCOUNT}: '{CHECKOUT}'")

    async def hand_in(self, port):
        """Makes this machine's loopback port the host's too."""
        listener = self._socket_inside()
        listener.bind(("127.0.0.1", port))
        await self._relay(listener, socket.socket, port)

    async def hand_out(self, port):
        """Returns a loopback port of this machine that leads to the host's."""
        listener = socket.create_server(("127.0.0.1", 0))
        await self._relay(listener, self._socket_inside, port)
        return listener.getsockname()[1]

    async def _add_account(self):
        key = self._folder / f"{self.name}.key"
        await self.run(
            f"useradd --create-home --shell /bin/bash {ACCOUNT} && cd /home/{ACCOUNT} && chmod 700 . && mkdir .ssh"
            f" && echo '{make_key(key).strip()}' >.ssh/authorized_keys && chown -R {ACCOUNT}: .ssh"
        )
        known = self._folder / f"{self.name}.known"
        known.write_text(f"{self.name} {(self.root / 'etc/ssh/ssh_host_ed25519_key.pub').read_text()}")
        self.ssh_config.write_text(
            f"Host {self.name}-login\nHostName 127.0.0.1\nPort {await self.hand_out(22)}\nUser {ACCOUNT}\n"
            f"IdentityFile {key}\nIdentityAgent none\nBatchMode yes\nUpdateHostKeys no\n"
            f"HostKeyAlias {self.name}\nUserKnownHostsFile {known}\n"
        )

    async def _as_root(self, line):
        environment = "PATH=/usr/sbin:/usr/bin", "LANG=C.UTF-8", "HOME=/root"
        entering = "nsenter", "--all", f"--target={self._init().pid}"
        return await _outcome(*entering, "env", "-i", *environment, "sh", "-c", line)

    def _init(self):
        with contextlib.suppress(psutil.Error):
            return next(
                (each for each in psutil.Process(self._nspawn.pid).children() if each.name() == "systemd"), None
            )
        return None

    def _cgroups(self):
        mounts = psutil.disk_partitions(all=True)
        trees = [each.mountpoint for each in mounts if each.fstype == "cgroup2" or "name=systemd" in each.opts]
        return [Path(tree, self._id) for tree in trees]

    def _socket_inside(self):
        """A socket stays in the network where it was made, and a thread can enter one by itself."""

        def make():
            with open(self._namespace) as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return socket.socket()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()

    async def _relay(self, listener, new_socket, port):
        async def carry(reader, writer):
            self._relays.append(asyncio.current_task())
            with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
                with new_socket() as onward:
                    onward.setblocking(False)
                    await asyncio.get_running_loop().sock_connect(onward, ("127.0.0.1", port))
                    far_reader, far_writer = await asyncio.open_connection(sock=onward.dup())
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

        server = await asyncio.start_server(carry, sock=listener)
        self._exits.callback(server.close)


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def _outcome(*argv, typed=""):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*argv, **pipes)
    printed, _ = await process.communicate(typed.encode())
    return process.returncode, printed.decode(errors="replace")


def _must(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-2000:]
