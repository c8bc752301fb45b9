"""The bot's own ssh configuration for a host, and the first connection with it, which pins the host keys."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bot.hosts.login import Login, resolved, run
from bot.hosts.ssh_session import COMMAND, OPEN_SECONDS
from bot.hosts.ssh_words import environment, last_words, refuses_key
from bot.settings import SetupError

# What the administrator may need just to connect. Nothing that says who logs in, or whom to trust.
_CARRIED = (
    "AddressFamily",
    "BindAddress",
    "BindInterface",
    "Ciphers",
    "Compression",
    "ConnectionAttempts",
    "IPQoS",
    "KexAlgorithms",
    "MACs",
    "ProxyUseFdpass",
    "RekeyLimit",
)
_FOR_EVERY_HOP = """Host *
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


class KeyNotTaken(SetupError):
    """sshd was reached, and did not take the bot's key."""


def pin(folder: Path, route: Sequence[Login]) -> None:
    """Learns each host key by connecting, and keeps them if they are the ones the administrator's ssh accepted."""
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        shutil.copy(folder / "key", trial)
        Path(trial, "config").write_text(_configuration(route, "accept-new"))
        _connect(trial, route)
        learnt = run(["ssh-keygen", "-l", "-E", "sha256", "-f", Path(trial, "known_hosts")]).stdout.decode()
        if [line.split()[1] for line in learnt.splitlines()] != [login.handshake.fingerprint for login in route]:
            raise SetupError("The bot was shown another host key than your ssh was, so it was not trusted.")
        Path(trial, "known_hosts").replace(folder / "known_hosts")
    (folder / "config").write_text(_configuration(route, "yes"))


def _connect(trial: str, route: Sequence[Login]) -> None:
    command = [COMMAND[0], "-oLogLevel=VERBOSE", *COMMAND[1:]]  # which tells of a key that is only half enough
    try:
        tried = subprocess.run(
            command, cwd=trial, env=environment(), input=b"", capture_output=True, timeout=3 * OPEN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"{route[-1]} does not answer the bot's own ssh.") from None
    if tried.returncode != 255:
        return
    said = last_words(tried.stderr)
    known_hosts = Path(trial, "known_hosts")
    hops_reached = len(known_hosts.read_text().splitlines()) if known_hosts.exists() else 0
    if b"partial success" in tried.stderr:
        raise SetupError(
            "sshd takes the bot's key, but then wants a second factor, which a bot cannot give. "
            f"Use an account whose AuthenticationMethods allow a key alone. ssh said: {said}"
        )
    if hops_reached and refuses_key(tried.stderr):
        login = route[hops_reached - 1]
        raise KeyNotTaken(f"{login} refuses the bot's key. {_why_not_taken(login, tried.stderr)} ssh said: {said}")
    if not hops_reached and route[0].proxy_command:
        raise SetupError(f"Your ProxyCommand fails when the bot runs it, with no agent and only PATH and HOME: {said}")
    raise SetupError(f"The bot's own ssh cannot connect: {said}")


def _why_not_taken(login: Login, complaints: bytes) -> str:
    if not re.search(rb"Permission denied \([^)]*publickey", complaints):
        return "Its sshd takes no keys at all: set `PubkeyAuthentication yes` there."
    if keys_file := login.handshake.keys_file:
        return (
            f"Its sshd found your own key through {keys_file}, and the bot's is put only in the account's home. "
            "See AuthorizedKeysFile and PubkeyAcceptedAlgorithms there; sshd's log names the cause."
        )
    return (
        "Its sshd must read ~/.ssh/authorized_keys, and ignores it if others may write to it or to the home folder; "
        "sshd's log names the cause."
    )


def _configuration(route: Sequence[Login], checking: str) -> str:
    defaults = resolved("-F", "/dev/null", "nowhere")
    lines = []
    previous = ""
    for number, login in enumerate(route, 1):
        alias = COMMAND[-1] if number == len(route) else f"jump{number}"
        options = {
            "HostName": login.options["hostname"].replace("%", "%%"),
            "Port": login.options["port"],
            "User": f'"{login.options["user"]}"',
            "HostKeyAlias": alias,
            "HostKeyAlgorithms": login.handshake.host_key_algorithm,
            "StrictHostKeyChecking": checking,
        }
        for name in _CARRIED:  # a default is left to ssh, so that it moves on with each new release
            value = login.options.get(name.lower())
            if value and value != defaults.get(name.lower()):
                options[name] = value
        if "ssh-rsa" in login.options.get("pubkeyacceptedalgorithms", "").split(","):  # an sshd before 7.2
            options["PubkeyAcceptedKeyTypes"] = "+ssh-rsa"
        if previous:
            options["ProxyJump"] = previous
        else:
            options["ProxyCommand"] = login.proxy_command or "none"
        lines += [f"Host {alias}", *(f" {name} {value}" for name, value in options.items())]
        previous = alias
    return "\n".join([*lines, _FOR_EVERY_HOP])
