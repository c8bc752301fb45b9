"""Which files a source stands for. Each passes the same check as a file that a command names."""

import os
import re
import stat
from collections import defaultdict, deque
from dataclasses import dataclass, field

from bot.outpost.follow.rotation import before_rotation
from bot.outpost.invocation import HostView
from bot.outpost.parser import Word
from bot.outpost.sources import UNPACKED, CheckedPath, Unreadable

MAX_LOGS = 60  # the last written are read
MAX_PARTS = 100  # files of one log
MAX_DEPTH = 6
MAX_NAMES = 20_000  # that are looked at to find the logs below folders

_PACKED = re.compile(r"\.(bz2|zst|zip)$")
_LOG_NAME = re.compile(r"(?i)[._-](log|out|err|jsonl|ndjson)$|^(syslog|messages|secure)$|\.log[._-]")
_IN_A_LOG_FOLDER = re.compile(r"/logs?/(.*/)?[^./]+(\.(txt|json))?$")
# Read only by name: those that are not text, and the package manager's, of which a host's history tells.
_PASSED_OVER = re.compile(
    r"/([bw]tmp|lastlog|faillog|tallylog|sar?\d+|atop_\d+)$"
    r"|^/var/log/((alternatives|bootstrap|dpkg|dnf.*|hawkey|fontconfig)\.log$|apt/|private$|README$)"
)
_NO_LOGS_BELOW = ("node_modules", "site-packages", "vendor", "journal", "__pycache__")


@dataclass(frozen=True)
class ChosenFile:
    source: CheckedPath
    written: float


@dataclass
class LogChooser:
    around: HostView
    horizon: float  # a file that was last written before it holds nothing of use
    skipped: list[str] = field(default_factory=list)  # why, for each file that is not read
    _logs: dict[str, dict[str, ChosenFile]] = field(default_factory=lambda: defaultdict(dict))  # by their real paths
    _names: dict[str, list[str]] = field(default_factory=dict)  # by folder

    def add(self, text: str) -> None:
        """A file, a folder or a pattern."""
        is_pattern = bool(re.search(r"[*?\[]", text)) and not os.path.lexists(self.around.files.reach(text, ""))
        names = self.around.listing.expand(Word(text, text if is_pattern else None), "")
        for name in names:
            source = self._checked(self.around.files.locate("./-" if name == "-" else name, ""))
            if source and source.is_folder:
                self._add_folder(source.real)
            elif source:
                self._take(source, if_recent=is_pattern and len(names) > MAX_LOGS)

    def logs(self) -> dict[str, list[ChosenFile]]:
        """Each with its rotated files, the newest first. That one names it, since a dated log has no other name."""
        latest = sorted(self._logs, key=lambda name: -max(file.written for file in self._logs[name].values()))
        if len(latest) > MAX_LOGS:
            self.skipped.append(f"{len(latest) - MAX_LOGS} more logs, written less recently. Name them")
        families = [self._family(name) for name in latest[:MAX_LOGS]]
        return {files[0].source.real: files for files in families}

    def _family(self, original: str) -> list[ChosenFile]:
        files = self._logs[original]
        folder = os.path.dirname(original)
        for name in self._names_in(folder):
            path = os.path.join(folder, name)
            if path not in files and _log_of(path) == original and self._is_recent_file(path):
                self._add_found(path)
        newest, *older = sorted(files.values(), key=lambda file: (file.source.real != original, -file.written))
        older = [file for file in older if file.written >= self.horizon]
        if len(older) >= MAX_PARTS:
            self.skipped.append(f"the {len(older) - MAX_PARTS + 1} oldest files of {original}")
        return [newest, *older][:MAX_PARTS]

    def _add_folder(self, top: str) -> None:
        pending = deque([top])
        looked_at = 0
        while pending and looked_at < MAX_NAMES:
            folder = pending.popleft()
            names = [name for name in self._names_in(folder) if not name.startswith(".")]
            looked_at += len(names)
            for name in names:
                path = self.around.files.reach(name, folder)
                if _is_named_like_a_log(path) and self._is_recent_file(path):
                    self._add_found(path)
                elif path[len(top) :].count("/") <= MAX_DEPTH and _may_hold_logs(path):
                    pending.append(path)
        if pending:
            self.skipped.append(f"some folders below {top}, which holds too many names. Name a smaller one")

    def _add_found(self, path: str) -> None:
        if source := self._checked(path):
            self._take(source, if_recent=True)

    def _names_in(self, folder: str) -> list[str]:
        if folder not in self._names:
            try:
                self._names[folder] = self.around.listing.names_in(folder, "/")
            except OSError as error:
                self._names[folder] = []
                self.skipped.append(f"{folder}/ cannot be listed: {error.strerror}")
        return self._names[folder]

    def _is_recent_file(self, path: str) -> bool:
        """A link is not followed: it is another name for some other log."""
        try:
            found = os.lstat(path)
        except OSError:
            return False
        return stat.S_ISREG(found.st_mode) and found.st_size > 0 and found.st_mtime >= self.horizon

    def _checked(self, name: str) -> CheckedPath | None:
        try:
            return self.around.files.check(name, "")
        except Unreadable as error:
            self.skipped.append(str(error).rstrip("."))
            return None

    def _take(self, source: CheckedPath, if_recent: bool) -> None:
        if source.kernel:
            self.skipped.append(f"{source.name} is no log. Use run_command")
        elif source.closed and os.path.lexists(source.real):
            self.skipped.append(f"{source.name} is closed to this account")
        elif source.closed:
            self.skipped.append(f"{source.name} does not exist, or its folder is closed to this account")
        elif source.form not in ("", "utf16", *UNPACKED):
            self.skipped.append(f"{source.name} is packed with {source.form}, and only gzip and xz are read")
        elif not if_recent or self._is_recent_file(source.real):
            self._logs[_log_of(source.real)][source.real] = ChosenFile(source, os.stat(source.real).st_mtime)


def _log_of(path: str) -> str:
    return before_rotation(_PACKED.sub("", path))


def _is_named_like_a_log(path: str) -> bool:
    original = _log_of(path)
    if _PASSED_OVER.search(original):
        return False
    return bool(_LOG_NAME.search(os.path.basename(original)) or _IN_A_LOG_FOLDER.search(original))


def _may_hold_logs(path: str) -> bool:
    if os.path.basename(path) in _NO_LOGS_BELOW or _PASSED_OVER.search(path):
        return False
    return not os.path.islink(path) and os.path.isdir(path)
