"""Finds what this account will be denied later: the journal, and actions through sudo. It runs no action."""

import fnmatch
import getopt
import glob
import itertools
import os
import pwd
import re
import shlex
import subprocess
from dataclasses import dataclass, field

from bot.outpost import installed
from bot.outpost.actions import KINDS, Argv, read_action, spell
from bot.outpost.programs import journal

MAX_CHOICES = 20  # of one action's, that are tried
SUDO_SECONDS = 5
_SAMPLES = {"{int}": "1", "{name}": "name"}
_CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")


@dataclass(frozen=True)
class Readiness:
    """Each item says what is wrong, and gives the line that mends it."""

    journal: str = ""
    failures: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # the owner may have meant it so


@dataclass(frozen=True)
class _SudoCall:
    run_as: str
    program: str  # its absolute path
    arguments: Argv  # with {int} and {name} still in them

    @property
    def is_exact(self) -> bool:
        return not any(kind in word for kind in KINDS for word in self.arguments)

    @property
    def sample(self) -> list[str]:
        words = list(self.arguments)
        for kind, value in _SAMPLES.items():
            words = [word.replace(kind, value) for word in words]
        return words


def check_account(actions: list[str]) -> Readiness:
    if os.geteuid() == 0:
        return Readiness()
    account = _account()
    readiness = Readiness(journal=_journal_fault(account))
    for action in actions:
        template = read_action(action).template
        program = os.path.basename(template[0])
        if program == "sudo" and installed.path_of(template[0]):
            _check_sudo(template, account, readiness)
        elif program == "systemctl" and "--user" not in template:
            readiness.doubts.append(f"`{spell(template)}` will run as {account}. If it needs root, put sudo before it.")
    return readiness


def _account() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # as in a container
        return f"#{os.geteuid()}"


def _journal_fault(account: str) -> str:
    folders = [folder for place in journal.FOLDERS for folder in glob.glob(f"{place}/*/")]
    if not folders or any(os.access(f"{folder}system.journal", os.R_OK) for folder in folders):
        return ""
    mend = f"sudo usermod -aG systemd-journal {shlex.quote(account)}"
    return f"{account} may not read the system's journal. This line allows it, from its next login:\n{mend}"


def _check_sudo(template: Argv, account: str, readiness: Readiness) -> None:
    try:
        options, words = getopt.getopt(list(template[1:]), "nHu:", ["non-interactive", "set-home", "user="])
    except getopt.GetoptError:
        words = []
    if not words or "=" in words[0]:
        readiness.doubts.append(f"`{spell(template)}` was not checked: only sudo's options -n, -H and -u are known.")
        return
    run_as = next((value for name, value in options if name in ("-u", "--user")), "root")
    listing = _sudo("-ll")
    for user, name, *arguments in itertools.islice(itertools.product(*map(_choices, [run_as, *words])), MAX_CHOICES):
        program = installed.path_of(name)
        if not program:
            readiness.failures.append(f"`{spell(template)}` cannot run: {name} is not in a system folder.")
            return
        call = _SudoCall(user, program, tuple(arguments))
        if _sudo("-l", "-u", user, "--", program, *call.sample) and needs_no_password(listing, program, call.sample):
            continue
        rule = shlex.quote(f"{account} ALL=({user}) NOPASSWD: {_as_in_sudoers(call)}")
        mend = f"printf '%s\\n' {rule} | sudo EDITOR='tee -a' visudo -f /etc/sudoers.d/pocketops"
        command = spell((name, *arguments))
        if call.is_exact:
            readiness.failures.append(f"sudo will not run `{command}` for {account}. This line allows it:\n{mend}")
        else:
            fault = f"sudo will not run `{command}` for {account} with every value"
            readiness.doubts.append(f"{fault}. With sudo 1.9.10 or later, this allows them all:\n{mend}")


def _choices(word: str) -> list[str]:
    """app-{a,b} stands for app-a and app-b."""
    parts = _CHOICES.split(word)
    alternatives = [part.split(",") if place % 2 else [part] for place, part in enumerate(parts)]
    return ["".join(each) for each in itertools.islice(itertools.product(*alternatives), MAX_CHOICES)]


def _sudo(*arguments: str) -> str:
    """What it lists, or nothing if it refuses. -k keeps a password that was typed a minute ago from counting."""
    try:
        done = subprocess.run(
            ["sudo", "-k", "-n", *arguments],
            env={"PATH": installed.search_path(), "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=SUDO_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""


def needs_no_password(listing: str, program: str, arguments: list[str]) -> bool:
    """`sudo -l COMMAND` also passes a command that needs one. In the listing of `sudo -ll`, the last match decides."""
    defaults, *rules = re.split(r"(?m)^(?:Sudoers entry|LDAP Role|SSSD Role).*$", listing)
    for rule in reversed(rules):
        options, _, commands = rule.partition("Commands:")
        if any(_covers(line.strip(), program, " ".join(arguments)) for line in commands.splitlines()):
            if "authenticate" in options:
                return "!authenticate" in options
            return "!authenticate" in defaults
    return False


def _covers(command: str, program: str, arguments: str) -> bool:
    if command == "ALL":
        return True
    path, _, allowed = command.partition(" ")
    if path.endswith("/"):
        path += "*"
    if not _matches(path, program) and os.path.realpath(path) != os.path.realpath(program):
        return False
    if allowed == '""':
        return not arguments
    return not allowed or _matches(allowed, arguments)


def _matches(pattern: str, text: str) -> bool:
    if not (pattern.startswith("^") and pattern.endswith("$")):
        return fnmatch.fnmatchcase(text, re.sub(r"\\(.)", _literally, pattern))
    try:
        return bool(re.search(pattern, text))
    except re.error:
        return False


def _literally(escaped: "re.Match[str]") -> str:
    return glob.escape(escaped[1])


def _as_in_sudoers(call: _SudoCall) -> str:
    """Never with a wildcard, which would also match further arguments."""
    program = _escaped(call.program)
    if not call.arguments:
        return f'{program} ""'
    if call.is_exact:
        return " ".join([program, *map(_escaped, call.arguments)])
    pattern = ""
    for part in re.split(r"(\{int\}|\{name\})", " ".join(call.arguments)):
        pattern += KINDS.get(part) or re.sub(r"([][\\.^$*+?(){}|#])", r"\\\1", part)
    return f"{program} ^{pattern}$"


def _escaped(word: str) -> str:
    return re.sub(r"([][\\,:= #*?!])", r"\\\1", word)
