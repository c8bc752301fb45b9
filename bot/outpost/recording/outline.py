"""What the host runs, for the map in the prompt. Whatever comes with every Linux, or changes by itself, is left out."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence

from bot.outpost import installed
from bot.outpost.recording.access import Json
from bot.outpost.recording.services import Service
from bot.outpost.recording.tree import RELEASE_LINK, RootWalk

MAX_ITEMS = 40
MAX_NAMED_IN_A_FOLDER = 4
CRON_FOLDERS = ("/etc/cron.d", "/etc/cron.hourly", "/etc/cron.daily", "/etc/cron.weekly", "/var/spool/cron/crontabs")
_STOCK = re.compile(
    r"(systemd-.*|dbus.*|.*getty.*|user[-@].*|sshd?(@.*)?|crond?|atd|anacron|0anacron|0hourly|rsyslog|polkit|auditd"
    r"|acpid|irqbalance|multipathd|udisks2|ModemManager|NetworkManager|networkd-dispatcher|packagekit|tuned|snapd.*"
    r"|unattended-upgrades|qemu-guest-agent|apt-.*|apport.*|dpkg.*|dnf-makecache|e2scrub.*|fstrim|fwupd.*|man-db"
    r"|motd-news|update-notifier.*|ua-timer|run-.*)(\.service|\.timer)?"
)
_STOCK_LOG = re.compile(r"/var/log/((alternatives|bootstrap|dpkg|fontconfig|cloud-init.*)\.log|(apt|unattended.*)/.*)")


def cron_jobs() -> list[str]:
    """Only their names, since the files may be outside the roots."""
    jobs = []
    for folder in CRON_FOLDERS:
        with contextlib.suppress(OSError):
            names = sorted(os.listdir(folder))[:MAX_ITEMS]
            jobs += [f"{folder}/{name}" for name in names if not name.startswith(".") and not _STOCK.fullmatch(name)]
    return jobs


def outline(services: Sequence[Service], ports: Mapping[int, str], walks: Sequence[RootWalk], cron: list[str]) -> Json:
    names = []
    timers = []
    for service in services:
        if service.state == "idle" or (service.kind == "unit" and _STOCK.fullmatch(service.name)):
            continue
        if service.kind == "container":
            names.append(f"container {service.name}")
        elif service.name.endswith(".timer"):
            timers.append(service.name)
        elif service.name.endswith(".service"):
            names.append(service.name.removesuffix(".service"))
    links = {path: target for walk in walks for path, target in walk.links.items()}
    releases = [f"{path} -> {links[path]}" for path in sorted(links) if RELEASE_LINK.fullmatch(os.path.basename(path))]
    listeners = [str(port) if user == "root" else f"{port} ({user})" for port, user in ports.items()]
    lists = {
        "services": sorted(names),
        "ports": listeners,
        "logs": by_folder(path for walk in walks for path in walk.logs if not _STOCK_LOG.fullmatch(path)),
        "configuration": by_folder(path for walk in walks for path in walk.configuration),
        "jobs": sorted(timers) + cron,
        "releases": releases,
    }
    return {"container": installed.in_container()} | {name: items[:MAX_ITEMS] for name, items in lists.items()}


def by_folder(paths: Iterable[str]) -> list[str]:
    """Many files in one folder become a pattern. So does a date in a name, so that tomorrow's is the same."""
    folders: dict[str, set[str]] = {}
    for path in paths:
        folder, name = os.path.split(re.sub(r"\d[\d_.-]{3,}\d", "*", path))
        folders.setdefault(folder, set()).add(name)
    shown = []
    for folder in sorted(folders, key=lambda folder: (folder.count("/"), folder)):
        names = folders[folder]
        if len(names) > MAX_NAMED_IN_A_FOLDER:
            names = {f"*{os.path.splitext(name)[1]}" if "." in name else name for name in names}
        if len(names) > MAX_NAMED_IN_A_FOLDER:
            names = {"*"}
        shown += [os.path.join(folder, name) for name in sorted(names)]
    return shown
