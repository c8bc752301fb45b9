"""What `pocketops hosts` puts on a host, and what it keeps here to reach it."""

import hashlib
import io
import json
import shlex
import shutil
import subprocess
import tempfile
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

from bot.hosts.config import local_config
from bot.hosts.inventory import Entry
from bot.hosts.login import Login, run
from bot.hosts.ssh_session import COMMAND, OPEN_SECONDS, environment, last_words
from bot.outpost.config import Config
from bot.settings import Settings, SetupError

_GET_PYTHON = {
    "dnf": "sudo dnf install python3.12",
    "zypper": "sudo zypper install python311",
    "apk": "sudo apk add python3",
    "pacman": "sudo pacman -S python",
    "apt-get": "sudo apt-get install python3",
}
_GET_PYTHON_ANYWHERE = "curl -LsSf https://astral.sh/uv/install.sh | sh && ~/.local/bin/uv python install 3.12"
_SSH_CONFIG = """Host *
 IdentityFile key
 IdentitiesOnly yes
 IdentityAgent none
 PreferredAuthentications publickey
 BatchMode yes
 UserKnownHostsFile known_hosts
 GlobalKnownHostsFile /dev/null
 CheckHostIP no
 UpdateHostKeys no
 ConnectTimeout 10
 ServerAliveInterval 30
"""


def zipapp() -> bytes:
    """The same code gives the same bytes."""
    package, archive = Path(__file__).parents[1], io.BytesIO()
    files = {"__main__.py": b"from bot.outpost.serve import main\nmain()\n", "bot/__init__.py": b""}
    for file in sorted([*package.glob("outpost/**/*.py"), *package.glob("sandbox/**/*.py")]):
        files[f"bot/{file.relative_to(package)}"] = file.read_bytes()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content)
    return archive.getvalue()


def shared_config(settings: Settings) -> Config:
    """What all hosts are given. Not the probe targets: an address may hold a secret."""
    return replace(local_config(settings, []), roots=[], state="", actions=[], probe_targets=[])


def release(settings: Settings) -> str:
    return hashlib.sha256(zipapp() + json.dumps(asdict(shared_config(settings))).encode()).hexdigest()


def python_of(facts: dict[str, list[str]], name: str) -> str:
    if facts["python"]:
        return facts["python"][0]
    managers = [each for each in facts["manager"] if each != "apt-get" or not facts["old"]]  # apt has one Python
    line = next((_GET_PYTHON[each] for each in managers if each in _GET_PYTHON), _GET_PYTHON_ANYWHERE)
    raise SetupError(f"{name} needs Python 3.10 or later. Run this there, then try again:\n  {line}")


class Enrolment:
    def __init__(self, folder: Path, route: list[Login]) -> None:
        """Each host has a key of its own, made here on first use."""
        self._folder, self._route = folder, route
        try:
            for each in (folder.parents[1], folder):  # the first is the bot's data folder, if it has never run
                each.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot make a folder for the key: {error}. Run this as the bot's user.") from None
        if not (folder / "key").exists():
            run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", folder / "key"]).check_returncode()
        self._key = (folder / "key.pub").read_text().strip()
        self.tag = f"pocketops-{folder.name}-{hashlib.sha256(self._key.encode()).hexdigest()[:8]}"

    def install(self, entry: Entry, facts: dict[str, list[str]], settings: Settings) -> None:
        python, home = python_of(facts, entry.name), facts["home"][0]
        there = f"{home}/.pocketops/{self.tag}"
        protected = [f"{home}/.pocketops", f"{home}/.ssh", str(settings.pocketops_home)]
        config = replace(
            shared_config(settings), roots=entry.roots, actions=entry.actions, state=there, protected=protected
        )
        command = shlex.join(["exec", python, "-I", "-S", "-X", "utf8", f"{there}/outpost.pyz"]).replace('"', '\\"')
        files = {"outpost.pyz": zipapp(), "config.json": json.dumps(asdict(config)).encode()}
        self._route[-1].install(python, self.tag, f'restrict,command="{command}" {self._key} {self.tag}', files)
        for jump, onward in zip(self._route, self._route[1:], strict=False):
            target = f"[{onward.options['hostname']}]:{onward.options['port']}"
            options = f'restrict,command="false",port-forwarding,permitopen="{target}",permitlisten="localhost:1"'
            jump.install("python3", self.tag, f"{options} {self._key} {self.tag}", {})

    def uninstall(self) -> None:
        for login in reversed(self._route):
            facts = login.survey()
            login.install([*facts["python"], "python3"][0], self.tag, "", {})

    def pin(self) -> None:
        """Learns each host key by connecting, and keeps them if they are the ones the administrator's ssh accepted."""
        with tempfile.TemporaryDirectory(dir=self._folder) as trial:
            shutil.copy(self._folder / "key", trial)
            Path(trial, "config").write_text(self._ssh_config("accept-new"))
            try:
                tried = subprocess.run(
                    COMMAND, cwd=trial, env=environment(), input=b"", capture_output=True, timeout=3 * OPEN_SECONDS
                )
            except subprocess.TimeoutExpired:
                raise SetupError("It does not answer the bot's key.") from None
            if tried.returncode == 255:
                said = last_words(tried.stderr)
                raise SetupError(f"The bot's key does not get in: {said} Does sshd read ~/.ssh/authorized_keys?")
            learnt = run(["ssh-keygen", "-l", "-f", Path(trial, "known_hosts")]).stdout.decode().splitlines()
            if [line.split()[1] for line in learnt] != [login.fingerprint for login in self._route]:
                raise SetupError("The bot was shown another host key than your ssh was, so it was not trusted.")
            Path(trial, "known_hosts").replace(self._folder / "known_hosts")
        (self._folder / "config").write_text(self._ssh_config("yes"))

    def _ssh_config(self, checking: str) -> str:
        lines, aliases = [], [*(f"jump{number}" for number in range(1, len(self._route))), COMMAND[-1]]
        for login, alias, before in zip(self._route, aliases, ["", *aliases], strict=False):
            options = login.options
            algorithms = "rsa-sha2-512,rsa-sha2-256" if login.key_type == "ssh-rsa" else login.key_type
            lines += [f"Host {alias}", f" HostName {options['hostname'].replace('%', '%%')}"]
            lines += [f" Port {options['port']}", f' User "{options["user"]}"', f" HostKeyAlias {alias}"]
            lines += [f" HostKeyAlgorithms {algorithms}", f" StrictHostKeyChecking {checking}"]
            lines += [f" ProxyJump {before}" if before else f" ProxyCommand {options.get('proxycommand', 'none')}"]
        return "\n".join([*lines, _SSH_CONFIG])
