"""The service is the bot as it runs in this terminal: the same account, folder, program and data. Nothing is moved."""

import contextlib
import grp
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot import settings as configuration
from bot.cli.ignored import is_setting
from bot.settings import Settings, SetupError

NAME = "pocketops"
UNIT_FILE = Path(f"/etc/systemd/system/{NAME}.service")
ENVIRONMENT_FILE = Path(f"/etc/{NAME}/service.env")
LOG_GROUPS = ("adm", "systemd-journal")
# What the bot reads from its environment, and never from .env.
_FROM_THE_SHELL = re.compile(r"PATH|HOME|LANG|TZ|PYTHONPATH|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)")
_MCP_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)", re.ASCII)

_UNIT = """# `pocketops service install` overwrites this file. Make changes with `systemctl edit pocketops`.
[Unit]
Description=Pocketops Telegram bot
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
User={account}
SupplementaryGroups={groups}
WorkingDirectory={folder}
EnvironmentFile={environment_file}
# Through env, since SELinux does not let systemd itself start a program from a home folder.
ExecStart=/usr/bin/env {command}
SyslogIdentifier=pocketops
NotifyAccess=main
Restart=always
RestartSec=10
# Only the bot gets SIGTERM, so that its private Redis is still there for the last writes.
KillMode=mixed
TimeoutStopSec=15
# A query that runs out of memory must not take the bot with it.
OOMPolicy=continue
# No sandbox options, on purpose: NoNewPrivileges and all that imply it break sudo for actions, and ProtectProc,
# ProtectSystem, ProtectHome and PrivateTmp change what ps, df and du see. The bot confines each command itself.

[Install]
WantedBy=multi-user.target
"""


def unit_text(account: str, folder: Path, command: Sequence[str]) -> str:
    for text in (str(folder), *command):
        if not text.isprintable() or text != text.strip() or text.endswith("\\"):
            raise SetupError(f"systemd cannot be given the path {text!r}. Rename it.")
    return _UNIT.format(
        account=account,
        groups=" ".join(log_groups()),
        folder=str(folder).replace("%", "%%"),
        environment_file=ENVIRONMENT_FILE,
        command=" ".join(map(_quoted, command)),
    )


def log_groups() -> list[str]:
    """A group that does not exist would keep the service from starting."""
    found = []
    for name in LOG_GROUPS:
        with contextlib.suppress(KeyError):
            found.append(grp.getgrnam(name).gr_name)
    return found


def this_program() -> list[str]:
    """As it was started, without its arguments: the `pocketops` script, `-m bot`, or a program with added tools."""
    if "archive-v0" in Path(sys.prefix).parts:
        raise SetupError("This copy is in uv's cache, which is emptied at times. Install it: uv tool install …")
    end = len(sys.orig_argv) - len(sys.argv[1:])
    return [sys.executable, *sys.orig_argv[1:end]]


def settings_only_in_the_shell(environment: Mapping[str, str], file: Path) -> dict[str, str]:
    """Those that .env must gain for the bot to be the same without this shell."""

    def outcome(exported: Mapping[str, str]) -> Settings | None:
        try:
            return configuration.load(exported, file).model_copy(update={"unused_keys": ()})
        except SetupError:
            return None

    needed = {name: value.strip() for name, value in environment.items() if is_setting(name)}
    wanted = outcome(needed)
    for name in sorted(needed):
        others = {other: value for other, value in needed.items() if other != name}
        if outcome(others) == wanted:
            needed = others
    return needed


def service_environment(environment: Mapping[str, str], earlier: Path, mcp_config: Path | None) -> dict[str, str]:
    """What an earlier install carried stays, since the shell of an upgrade may lack the proxy of the first one."""
    carried: dict[str, str] = {}
    if earlier.exists():
        for assignment in shlex.split(earlier.read_text("utf-8")):
            name, _, value = assignment.partition("=")
            carried[name] = value
    named = []
    if mcp_config and mcp_config.is_file():
        named = _MCP_VARIABLE.findall(mcp_config.read_text("utf-8", "replace"))
    for name, value in environment.items():
        if _FROM_THE_SHELL.fullmatch(name) or name in named:
            carried[name] = value
    return carried


def environment_text(variables: Mapping[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in sorted(variables.items()))


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("$", "$$")
    return f'"{escaped}"'
