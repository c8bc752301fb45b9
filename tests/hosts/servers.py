"""A real sshd on loopback, whose account has a home of its own and Python 3.10."""

import asyncio
import contextlib
import getpass
import os
import shutil
import subprocess
from pathlib import Path

import psutil

from tests.databases import free_port
from tests.stage import until


def oldest_python():
    cached = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pocketops/python310/bin/python3.10")
    found = os.environ.get("POCKETOPS_TEST_PYTHON310") or (cached.exists() and cached)
    assert found, "Python 3.10 is not installed; scripts/test installs it"
    return found


def make_key(file, kind="ed25519"):
    file.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", file], check=True)
    return Path(f"{file}.pub").read_text()


class Server:
    """The administrator reaches it as `<name>-login`, through the `ssh_config` that all servers of a test share."""

    def __init__(self, folder, name, login="", key_kind="ed25519", sshd=""):
        self.name, self.port, self.folder = name, free_port(), folder / name
        self.home, self.logs, self.programs = self.folder / "a home", self.folder / "logs", self.folder / "bin"
        self.keys, self.ssh_config = self.home / ".ssh/authorized_keys", folder / "ssh_config"
        for each in (self.keys.parent, self.logs, self.programs):
            each.mkdir(parents=True)
        (self.programs / "python3").symlink_to(oldest_python())
        (self.logs / "app.log").write_text(f"written on {name}\n")
        (self.home / ".bashrc").write_text("printf 'Welcome, with no line break'")
        self.own_key = make_key(self.folder / "administrator")
        self.keys.write_text(self.own_key.strip())
        self.change_key(key_kind)
        with self.ssh_config.open("a") as config:
            config.write(
                f"Host {name}-login\nHostName 127.0.0.1\nPort {self.port}\nUser {getpass.getuser()}\nBatchMode yes\n"
                f"IdentityFile {self.folder}/administrator\nIdentityAgent none\nUpdateHostKeys no\n"
                f"UserKnownHostsFile {self.folder}/known\n{login}\n"
            )
        (self.folder / "sshd_config").write_text(
            f"{sshd}\n"  # first, since sshd keeps the first value of each option
            f'ListenAddress 127.0.0.1:{self.port}\nHostKey {self.folder}/identity\nAuthorizedKeysFile "{self.keys}"\n'
            f'SetEnv "HOME={self.home}" PATH={self.programs}:/usr/bin:/bin\nPidFile none\nStrictModes no\n'
            "PermitUserRC no\nPasswordAuthentication no\n"
        )

    def change_key(self, kind="ed25519"):
        (self.folder / "known").write_text(f"[127.0.0.1]:{self.port} {make_key(self.folder / 'identity', kind)}")

    async def start(self):
        program = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "sshd is not installed; scripts/test installs it"
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        log = self.folder / "sshd.log"
        log.write_text("")
        self.process = await asyncio.create_subprocess_exec(program, "-D", "-f", self.folder / "sshd_config", "-E", log)
        await until(lambda: "listening" in log.read_text())

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def running(self, word):
        found = []
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                found += [process] if word in " ".join(process.cmdline()) else []
        return found

    async def stop(self):
        if self.process.returncode is None:
            for process in [*self.processes(), self.process]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            await self.process.wait()

    def adding(self, *options):
        """The command line that enrols it."""
        login = [f"{self.name}-login", "--ssh-config", str(self.ssh_config)]
        return ["hosts", "add", self.name, *login, "--root", str(self.logs), *options]
