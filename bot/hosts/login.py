"""The administrator's own `ssh`, with their aliases, agent and jump hosts. Only the command line uses it."""

import base64
import getopt
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.hosts.ssh_words import environment, last_words, printable
from bot.settings import SetupError

CONFIGURATION_FOLDERS = ("/etc/nginx", "/etc/systemd/system", "/etc/cron.d", "/etc/logrotate.d")
MAX_JUMPS = 4
PROXY_SECONDS = 30
_PLAIN = (
    "-T",
    "-oControlPath=none",
    "-oRemoteCommand=none",
    "-oClearAllForwardings=yes",
    "-oConnectTimeout=20",
    "-oFingerprintHash=sha256",
)
_DESTINATION = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?\[?(?P<host>.+?)\]?(?::(?P<port>\d+))?/?")
# From ssh's own log of a login.
_HOST_KEY = re.compile(r"(?m)^debug1: Server host (?:key|certificate): \S+ (SHA256:[^\s,]+)")
_HOST_KEY_ALGORITHM = re.compile(r"(?m)^debug1: kex: host key algorithm: (\S+?)(?:-cert-v01@openssh.com)?\s*$")
_OWN_KEY_TYPE = re.compile(r"(?m)^debug1: Server accepts key: .* ([A-Z0-9-]+) SHA256:")
_KEYS_FILE = re.compile(r"(?m)^debug1: Remote: (/.+?):\d+: key options")


@dataclass(frozen=True)
class HostSurvey:
    home: str
    addresses: list[str]
    folders: list[str]  # those of CONFIGURATION_FOLDERS that it has
    managers: list[str]  # of packages
    pythons: list[str]  # those that are new enough
    has_old_python: bool


@dataclass(frozen=True)
class Handshake:
    """How the administrator got in."""

    host_key_algorithm: str = ""
    fingerprint: str = ""
    own_key_type: str = ""  # such as RSA. Empty after a password
    keys_file: str = ""  # where sshd found that key


class Login:
    def __init__(self, options: Sequence[str], destination: str) -> None:
        self._arguments = [*_PLAIN, *options, "--", destination]
        self.alias = _parts(destination)["host"]
        self.options = resolved(*self._arguments)
        self.handshake = Handshake()  # of the latest login

    def __str__(self) -> str:
        return f"{self.options['user']}@{self.options['hostname']}, port {self.options['port']}"

    @property
    def proxy_command(self) -> str:
        """With the names filled in that only the administrator's own configuration knows."""
        names = {"%n": self.alias, "%k": self.options.get("hostkeyalias", self.alias)}
        return re.sub("%.", lambda token: names.get(token[0], token[0]), self.options.get("proxycommand", ""))

    def survey(self) -> HostSurvey:
        script = Path(__file__).with_name("survey.sh").read_bytes()
        printed = self._run(["sh", "-s", *CONFIGURATION_FOLDERS], script)
        said = _marked_lines(printed)
        if not said["home"]:
            raise SetupError(f"{self} gives no shell with a home folder. It printed: {printable(printed)}")
        return HostSurvey(
            home=said["home"][0],
            addresses=said["address"],
            folders=said["folder"],
            managers=said["manager"],
            pythons=said["python"],
            has_old_python=bool(said["old"]),
        )

    def install(self, python: str, tag: str, line: str, files: dict[str, bytes]) -> bool:
        """Runs installer.py there. Returns whether the tagged key was there before."""
        encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
        call = f"install({tag!r}, {line!r}, {encoded!r}, {self.handshake.keys_file!r})"
        source = Path(__file__).with_name("installer.py").read_bytes() + call.encode()
        return bool(_marked_lines(self._run([python, "-I", "-"], source))["had"])

    def _run(self, command: Sequence[str], script: bytes) -> str:
        with tempfile.NamedTemporaryFile() as file:
            done = run(["ssh", "-E", file.name, "-oLogLevel=DEBUG1", *self._arguments, shlex.join(command)], script)
            log = file.read()
        if done.returncode == 255:
            raise SetupError(f"ssh to {self} failed: {last_words(log + done.stderr)}")
        if done.returncode:
            raise SetupError(f"ssh got in to {self}, but {command[0]} failed there: {last_words(done.stderr)}")
        text = log.decode(errors="replace")
        self.handshake = Handshake(
            host_key_algorithm=_first(_HOST_KEY_ALGORITHM, text),
            fingerprint=_first(_HOST_KEY, text),
            own_key_type=_first(_OWN_KEY_TYPE, text),
            keys_file=_first(_KEYS_FILE, text),
        )
        return done.stdout.decode(errors="replace")


def route(destination: str, ssh_config: str) -> list[Login]:
    """The jump hosts in order, then the host itself."""
    common = ["-F", ssh_config] if ssh_config else []
    logins = [Login(common, destination)]
    while jump := _named_by_proxy_jump(logins[0], common) or _named_by_proxy_command(logins[0]):
        if len(logins) > MAX_JUMPS:
            raise SetupError(f"{destination} is behind more than {MAX_JUMPS} jump hosts, or they form a loop.")
        logins.insert(0, jump)
    return logins


def resolved(*arguments: str) -> dict[str, str]:
    """The options that ssh would use, by their names in lower case."""
    done = run(["ssh", "-G", *arguments])
    if done.returncode:
        raise SetupError(f"ssh refuses {arguments[-1]}: {last_words(done.stderr)}")
    return dict(re.findall(r"(?m)^(\w+) (.*)$", done.stdout.decode(errors="replace")))


def run(argv: Sequence[str | Path], typed: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(argv, input=typed, capture_output=True)
    except FileNotFoundError:
        raise SetupError(f"{argv[0]} is not installed. Install the OpenSSH client (openssh-client).") from None


def _named_by_proxy_jump(login: Login, common: list[str]) -> Login | None:
    if "proxyjump" not in login.options:
        return None
    earlier, _, last = login.options["proxyjump"].rpartition(",")
    jump = _parts(last)
    given = {"-J": earlier, "-l": jump["user"], "-p": jump["port"]}
    return Login([*common, *(name + value for name, value in given.items() if value)], jump["host"])


def _named_by_proxy_command(login: Login) -> Login | None:
    """`ssh -W %h:%p gate` names a jump host. The bot needs a key there, unless the command works with no agent."""
    try:
        program, *words = shlex.split(login.proxy_command.removeprefix("exec "))
        options, operands = getopt.gnu_getopt(words, "46AaCqTxF:i:J:l:o:p:W:")
    except (ValueError, getopt.GetoptError):
        return None
    if Path(program).name != "ssh" or len(operands) != 1 or dict(options).get("-W") not in ("%h:%p", "[%h]:%p"):
        return None
    others = [name + value for name, value in options if name not in ("-W", "-q")]
    if "%" in "".join([*others, *operands]):
        return None
    target = f"[{login.options['hostname']}]:{login.options['port']}"
    if _reaches_sshd([program, "-oBatchMode=yes", "-oControlPath=none", *others, "-W", target, "--", operands[0]]):
        return None
    return Login(others, operands[0])


def _reaches_sshd(proxy: list[str]) -> bool:
    try:
        done = subprocess.run(proxy, input=b"", capture_output=True, env=environment(), timeout=PROXY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"SSH-" in done.stdout


def _parts(destination: str) -> re.Match[str]:
    parts = _DESTINATION.fullmatch(destination)
    if not parts:
        raise SetupError(f"{destination!r} is no destination. Give an alias, user@host or ssh://user@host:port.")
    return parts


def _marked_lines(printed: str) -> dict[str, list[str]]:
    """What our scripts said, among whatever the account's start-up files print."""
    said = defaultdict(list)
    for kind, value in re.findall(r"(?m)^pocketops (\w+) (.+)$", printed):
        said[kind].append(printable(value))
    return said


def _first(pattern: re.Pattern[str], log: str) -> str:
    found = pattern.search(log)
    return found[1] if found else ""
