"""What `pocketops hosts` puts on a host, and how it is taken off again."""

import hashlib
import io
import json
import shlex
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

from bot.hosts.config import local_config
from bot.hosts.inventory import EnrolledHost
from bot.hosts.login import HostSurvey, Login, run
from bot.hosts.pinning import KeyNotTaken, pin
from bot.hosts.ssh_words import last_words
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
_OTHER_KEY_TYPES = {"RSA": "rsa", "ECDSA": "ecdsa"}  # by their names in ssh's log


def zipapp() -> bytes:
    """The same code gives the same bytes."""
    package = Path(__file__).parents[1]
    files = {"__main__.py": b"from bot.outpost.serve import main\nmain()\n", "bot/__init__.py": b""}
    for file in sorted([*package.glob("outpost/**/*.py"), *package.glob("sandbox/**/*.py")]):
        files[f"bot/{file.relative_to(package)}"] = file.read_bytes()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(zipfile.ZipInfo(name), content)
    return archive.getvalue()


def shared_config(settings: Settings) -> Config:
    """What all hosts are given. Not the probe targets: an address may hold a secret."""
    return replace(
        local_config(settings, []),
        roots=[],
        state="",
        actions=[],
        probe_targets=[],
        roots_setting="--root in `pocketops hosts add`",
        actions_setting="--action in `pocketops hosts add`",
    )


def release(settings: Settings) -> str:
    return hashlib.sha256(zipapp() + json.dumps(asdict(shared_config(settings))).encode()).hexdigest()


def python_of(survey: HostSurvey, name: str) -> str:
    if survey.pythons:
        return survey.pythons[0]
    managers = [each for each in survey.managers if each in _GET_PYTHON]
    if survey.has_old_python:  # apt has only that one
        managers = [each for each in managers if each != "apt-get"]
    line = _GET_PYTHON[managers[0]] if managers else _GET_PYTHON_ANYWHERE
    raise SetupError(f"{name} needs Python 3.10 or later. Run this there, then try again:\n  {line}")


class Enrolment:
    """Each host has a key of its own, kept in its folder here."""

    def __init__(self, folder: Path, route: Sequence[Login], surveys: Sequence[HostSurvey]) -> None:
        self._folder = folder
        self._hops = dict(zip(route, surveys, strict=True))
        self._route = route
        self._newly_keyed: list[Login] = []
        self.was_enrolled = False  # the host had this key already, and now has the new settings

    @property
    def tag(self) -> str:
        digest = hashlib.sha256(self._public_key().encode()).hexdigest()
        return f"pocketops-{self._folder.name}-{digest[:8]}"

    def install(self, entry: EnrolledHost, settings: Settings) -> None:
        if (self._folder / "key").exists():
            return self._send(entry, settings)
        own_types = [login.handshake.own_key_type for login in self._route]
        other_type = next((_OTHER_KEY_TYPES[each] for each in own_types if each in _OTHER_KEY_TYPES), "")
        try:
            self._make_key("ed25519")
            return self._send(entry, settings)
        except KeyNotTaken:
            if not other_type or self.undo():
                raise
        self._make_key(other_type)  # a host in FIPS mode takes no Ed25519, but it took the administrator's kind
        return self._send(entry, settings)

    def undo(self) -> list[Login]:
        """Takes the key off wherever `install` first put it. Returns the logins where that failed."""
        failed = []
        for login in reversed(self._newly_keyed):
            try:
                self._take_off(login)
            except SetupError:
                failed.append(login)
        self._newly_keyed = failed
        return failed

    def uninstall(self) -> None:
        for login in reversed(self._route):
            self._take_off(login)

    def _send(self, entry: EnrolledHost, settings: Settings) -> None:
        host = self._route[-1]
        home = self._hops[host].home
        there = f"{home}/.pocketops/{self.tag}"
        protected = [f"{home}/.pocketops", f"{home}/.ssh", str(settings.pocketops_home)]
        config = replace(
            shared_config(settings), roots=entry.roots, actions=entry.actions, state=there, protected=protected
        )
        files = {"outpost.pyz": zipapp(), "config.json": json.dumps(asdict(config)).encode()}
        python = python_of(self._hops[host], entry.name)
        command = shlex.join(["exec", python, "-I", "-S", "-X", "utf8", f"{there}/outpost.pyz"]).replace('"', '\\"')
        for jump, onward in pairwise(self._route):
            target = f"[{onward.options['hostname']}]:{onward.options['port']}"
            options = f'restrict,command="false",port-forwarding,permitopen="{target}",permitlisten="localhost:1"'
            self._put_on(jump, options, {})
        self.was_enrolled = self._put_on(host, f'restrict,command="{command}"', files)
        pin(self._folder, self._route)

    def _put_on(self, login: Login, options: str, files: dict[str, bytes]) -> bool:
        line = f"{options} {self._public_key()} {self.tag}"
        if not (self._folder / "config").exists():  # it has never worked, so even half an attempt is ours to undo
            self._newly_keyed.append(login)
        had_it = login.install(self._python_on(login), self.tag, line, files)
        if not had_it and login not in self._newly_keyed:
            self._newly_keyed.append(login)
        return had_it

    def _take_off(self, login: Login) -> None:
        login.install(self._python_on(login), self.tag, "", {})

    def _python_on(self, login: Login) -> str:
        """The installer also runs on an older one."""
        pythons = self._hops[login].pythons
        return pythons[0] if pythons else "python3"

    def _make_key(self, kind: str) -> None:
        try:
            self._folder.parents[1].mkdir(0o700, parents=True, exist_ok=True)  # the data folder, if the bot never ran
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            (self._folder / "key").unlink(missing_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot make a folder for the key: {error}. Run this as the bot's user.") from None
        made = run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", self._folder / "key"])
        if made.returncode:
            raise KeyNotTaken(f"ssh-keygen cannot make a key of the type {kind}: {last_words(made.stderr)}")

    def _public_key(self) -> str:
        try:
            return (self._folder / "key.pub").read_text().strip()
        except OSError as error:
            raise SetupError(f"Cannot read the bot's key: {error}.") from None
