"""Asking systemd about the service, and running the steps that need root."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.cli.service.unit import NAME
from bot.settings import SetupError


@dataclass(frozen=True)
class ServiceState:
    is_installed: bool
    account: str
    folder: str
    pid: int  # 0 while it is not running
    status: str  # the bot's own line, once it is up
    invocation: str  # names one run in the journal


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir() and bool(shutil.which("systemctl"))


def service_state() -> ServiceState:
    properties = "--property=LoadState,User,WorkingDirectory,MainPID,StatusText,InvocationID"
    shown = subprocess.run(["systemctl", "show", NAME, properties], capture_output=True, text=True)
    if shown.returncode:
        raise SetupError(f"systemctl does not answer: {shown.stderr.strip()}")
    values = dict(line.partition("=")[::2] for line in shown.stdout.splitlines())
    return ServiceState(
        is_installed=values["LoadState"] == "loaded",
        account=values.get("User") or "root",
        folder=values.get("WorkingDirectory", ""),
        pid=int(values.get("MainPID", 0)),
        status=values.get("StatusText", ""),
        invocation=values.get("InvocationID", ""),
    )


def can_be_root() -> bool:
    """sudo may ask for a password."""
    if os.geteuid() == 0:
        return True
    return bool(shutil.which("sudo")) and subprocess.run(["sudo", "true"]).returncode == 0


def as_root(command: Sequence[str]) -> None:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if subprocess.run([*sudo, *command]).returncode:
        raise SetupError(f"This step failed: {shlex.join([*sudo, *command])}")
