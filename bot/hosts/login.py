"""The administrator's own `ssh`, with their aliases, agent and jump hosts. Only `pocketops hosts` uses it."""

import base64
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bot.hosts.ssh_session import last_words, printable
from bot.settings import SetupError

CONFIGURATION_FOLDERS = ("/etc/nginx", "/etc/systemd/system", "/etc/cron.d", "/etc/logrotate.d")
MAX_JUMPS = 4
_PLAIN = ("-T", "-oControlPath=none", "-oRemoteCommand=none", "-oClearAllForwardings=yes", "-oConnectTimeout=20")


class Login:
    def __init__(self, *arguments: str) -> None:
        """The arguments of `ssh`, up to the destination."""
        self._ssh = ["ssh", *_PLAIN, *arguments]
        resolved = run([self._ssh[0], "-G", *self._ssh[1:]])
        if resolved.returncode:
            raise SetupError(f"ssh refuses {arguments[-1]}: {last_words(resolved.stderr)}")
        self.options = dict(re.findall(r"(?m)^(\w+) (.*)$", resolved.stdout.decode(errors="replace")))
        self.key_type = self.fingerprint = ""  # of the host key that ssh accepted

    def __str__(self) -> str:
        return f"{self.options['user']}@{self.options['hostname']}, port {self.options['port']}"

    def survey(self) -> dict[str, list[str]]:
        facts = defaultdict(list)
        printed = self._run(["sh", "-s", *CONFIGURATION_FOLDERS], Path(__file__).with_name("survey.sh").read_bytes())
        for kind, value in re.findall(r"(?m)^pocketops (\w+) (.+)$", printed):
            facts[kind].append(printable(value))
        if not facts["home"]:
            raise SetupError(f"{self} gives no shell with a home folder. It printed: {printable(printed)}")
        return facts

    def install(self, python: str, tag: str, line: str, files: dict[str, bytes]) -> None:
        encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
        source = Path(__file__).with_name("installer.py").read_bytes() + f"install{(tag, line, encoded)!r}".encode()
        self._run([python, "-I", "-"], source)

    def _run(self, command: Sequence[str], script: bytes) -> str:
        with tempfile.NamedTemporaryFile() as file:
            done = run(["ssh", "-E", file.name, "-oLogLevel=DEBUG1", *self._ssh[1:], shlex.join(command)], script)
            log = file.read()
        if done.returncode:
            raise SetupError(f"ssh to {self} failed: {last_words(log + done.stderr)}")
        if key := re.search(
            rb"(?m)^debug1: Server host (?:key|certificate): (\S+?)(?:-cert\S+)? (SHA256:[^\s,]+)", log
        ):
            self.key_type, self.fingerprint = key[1].decode(), key[2].decode()
        return done.stdout.decode(errors="replace")


def route(destination: str, ssh_config: str) -> list[Login]:
    """The jump hosts in order, then the host itself."""
    common = ["-F", ssh_config] if ssh_config else []
    logins = [Login(*common, "--", destination)]
    while jumps := logins[0].options.get("proxyjump"):
        if len(logins) > MAX_JUMPS:
            raise SetupError(f"{destination} is behind more than {MAX_JUMPS} jump hosts, or they form a loop.")
        earlier, _, last = jumps.rpartition(",")
        jump = re.fullmatch(r"(?:ssh://)?(?:(.+)@)?\[?(.+?)\]?(?::(\d+))?", last)
        assert jump
        given = {"-J": earlier, "-l": jump[1], "-p": jump[3]}
        logins.insert(0, Login(*common, *(name + value for name, value in given.items() if value), "--", jump[2]))
    return logins


def run(argv: Sequence[str | Path], typed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(argv, input=typed, capture_output=True)
    except FileNotFoundError:
        raise SetupError(f"{argv[0]} is not installed. Install the OpenSSH client (openssh-client).") from None
