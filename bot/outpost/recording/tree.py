"""A bounded walk of one root, for its configuration files, links and logs. It reads no content."""

import itertools
import os
import re
import time
from collections import deque
from dataclasses import dataclass, field

from bot.outpost import disk
from bot.outpost.files import Files
from bot.outpost.sources import Unreadable

MAX_ENTRIES = 10_000  # for a root
MAX_IN_A_FOLDER = 1000
MAX_DEPTH = 6
MAX_FOUND = 400  # of each kind

RELEASE_LINK = re.compile(r"current|live|latest|active|release|previous", re.I)
_PASSED_OVER = re.compile(
    r"\..*|node_modules|__pycache__|site-packages|venv|vendor|cache|tmp|releases|journal|alternatives|certs|rc.\.d"
)
_CONFIGURATION = re.compile(
    r"(?i).*\.(conf|cfg|cnf|config|ini|toml|ya?ml|json|xml|properties|env|service|timer|cron|hcl|rules)"
    r"|\.env.*|.*file|(.*[._-])?(config|settings)\.\w{2,3}|crontab|revision|version"
)
_CONFIGURATION_FOLDER = re.compile(r"/(etc|conf|config|conf\.d|cron\.d|sites-available)/")
_NO_CONFIGURATION = re.compile(r"(?i).*(\.(log|gz|pid|lock|swp|cache|pem|crt|dpkg-\w+)|[-~]|-lock\.json|\.log\..*)")
_LOG = re.compile(r"(?i).*[._-](log|out|err|jsonl)|syslog|messages|secure")


@dataclass
class RootWalk:
    configuration: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)  # targets by path
    logs: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # folders in which something may have been missed


def walk(root: str, files: Files, seconds: float) -> RootWalk:
    """The shallowest come first. A release is entered through its link, so that a deploy shows as edits."""
    found = RootWalk()
    deadline = time.monotonic() + seconds
    pending = deque([(root, 0)])
    room = MAX_ENTRIES
    while pending:
        if room <= 0 or time.monotonic() > deadline or max(len(found.configuration), len(found.links)) >= MAX_FOUND:
            found.skipped = [root]
            break
        folder, depth = pending.popleft()
        entries = _entries(folder, files, found)
        room -= len(entries) + 1
        for entry in entries:
            if _note(entry, found) and depth < MAX_DEPTH:
                pending.append((entry.path, depth + 1))
    if len(found.configuration) > MAX_FOUND or len(found.links) > MAX_FOUND:
        found.skipped = [root]
    del found.configuration[MAX_FOUND:]
    found.links = dict(itertools.islice(found.links.items(), MAX_FOUND))
    return found


def _entries(folder: str, files: Files, found: RootWalk) -> "list[os.DirEntry[str]]":
    try:
        disk.approach(folder)
        files.check_place(folder, os.path.realpath(folder))
        with os.scandir(folder) as listing:
            entries = list(itertools.islice(listing, MAX_IN_A_FOLDER + 1))
    except (Unreadable, FileNotFoundError, NotADirectoryError):
        return []
    except (disk.Hung, OSError):
        found.skipped.append(folder)
        return []
    if len(entries) > MAX_IN_A_FOLDER:
        found.skipped.append(folder)
    return sorted(entries, key=lambda entry: entry.name)


def _note(entry: "os.DirEntry[str]", found: RootWalk) -> bool:
    """Returns whether to go into it."""
    name = entry.name
    try:
        if entry.is_symlink():
            found.links[entry.path] = os.readlink(entry.path)
            if RELEASE_LINK.fullmatch(name):
                return name.lower() != "previous"
        elif entry.is_dir():
            return not _PASSED_OVER.fullmatch(name)
    except OSError:  # it has just gone
        return False
    if _LOG.fullmatch(name):
        if len(found.logs) < MAX_FOUND:
            found.logs.append(entry.path)
    elif not _NO_CONFIGURATION.fullmatch(name) and _is_configuration(entry):
        found.configuration.append(entry.path)
    return False


def _is_configuration(entry: "os.DirEntry[str]") -> bool:
    if _CONFIGURATION.fullmatch(entry.name):
        return True
    return not entry.is_symlink() and bool(_CONFIGURATION_FOLDER.search(entry.path))
