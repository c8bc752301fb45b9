"""Which files a request may read."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from bot.outpost import disk
from bot.outpost.disk import is_below
from bot.outpost.secret_files import is_secret
from bot.outpost.sources import STANDARD_INPUT, CheckedPath, Identity, Unreadable, inspect

_SQLITE_ENDINGS = ("", "-wal", "-shm", "-journal")
_GUARDED = re.compile(r"/proc/[^/]+/(task/[^/]+/)?(wchan|io)")  # the kernel shows them only to who may trace it
_NEVER_A_ROOT = re.compile(r"/(proc|inet[46]?)(/|$)")  # gawk takes /inet for the network


@dataclass
class Files:
    """The view of one request. It blocks on the disk, so it is used through `disk.in_thread`.

    Wherever a `folder` is asked for, "" means the working folder, which is looked at only if it is needed.
    """

    roots: Sequence[str]
    protected: Sequence[str]
    public: Sequence[str]
    uploads: str
    roots_setting: str = "COMMAND_ROOTS"
    notes: list[str] = field(default_factory=list)
    _verdicts: dict[str, bool] = field(default_factory=dict)

    @disk.Remembered
    def working_folder(self) -> str:
        for root in self.roots:
            disk.approach(root)
            if os.access(f"{root}/.", os.X_OK):
                return root
        return "/"

    def reach(self, name: str, folder: str) -> str:
        """The absolute path, once it is known not to lead into a hung mount."""
        path = name
        if not os.path.isabs(name):
            path = os.path.join(folder or self.working_folder, name)
        disk.approach(path)
        return path

    def locate(self, name: str, folder: str) -> str:
        """A bare name means the chat's upload, unless the line has moved to a folder that has such a file."""
        if not self.uploads or "/" in name:
            return name
        upload = self.reach(name, self.uploads)
        if not os.path.isfile(upload):
            return name
        if folder != self.uploads and os.path.lexists(self.reach(name, folder)):
            if folder:
                return name
            self.notes.append(f"{name} is the uploaded file; the server's own is ./{name}")
        return upload

    def check(self, name: str, folder: str, past: bool = False) -> CheckedPath:
        """Raises Unreadable. A name from the `past` may have been a file's, even if it is a folder's now."""
        if name == "-":
            return STANDARD_INPUT
        path = self.reach(name, folder)
        real = os.path.realpath(path)
        if (is_secret(name) or is_secret(real)) and (past or not os.path.isdir(real)):
            raise Unreadable(f"{name} may hold secrets, so it is never readable. Its name and size can be listed.")
        normal = os.path.normpath(path)
        public = ".." not in path and bool(_matching(tuple(self.public)).fullmatch(normal))
        if public and (real.startswith(("/proc/", "/sys/")) or real == os.devnull):
            return CheckedPath(name, normal, kernel=True, guarded=bool(_GUARDED.fullmatch(normal)))
        self.check_place(name, real, public)
        disk.approach(real)  # the roots were visited meanwhile
        try:
            return inspect(name, real, public)
        except OSError:  # the program will say why
            return CheckedPath(name, real, closed=True)

    def check_place(self, name: str, real: str, public: bool = False) -> None:
        if self.uploads and is_below(real, _resolved(self.uploads)):
            return
        if re.match(r"/proc/\d+/", real):
            raise Unreadable(
                f"{name} is not readable. Use ps, lsof -p PID, or /proc/PID/status, limits, cgroup, io or wchan."
            )
        if _NEVER_A_ROOT.match(real) or not (public or self._is_in_a_root(real)):
            raise Unreadable(
                f"{_with_its_target(name, real)} is outside the readable folders: {', '.join(self.roots)}. "
                "Elsewhere only names and sizes can be listed (ls, du, find, stat). "
                f"The owner sets {self.roots_setting}."
            )
        if self._is_barred(real):
            raise Unreadable(f"{name} is the bot's own data or a database, so it is never readable as a file.")

    def _is_in_a_root(self, real: str) -> bool:
        # The names are tried first, so that a hung root does not close the others.
        if any(is_below(real, root) for root in self.roots):
            return True
        return any(is_below(real, _resolved(root)) for root in self.roots)

    def _is_barred(self, real: str) -> bool:
        if real not in self._verdicts:
            barred = self._barred
            disk.approach(real)
            if real in barred or _identity(real) in barred:
                self._verdicts[real] = True
            else:
                self._verdicts[real] = real != "/" and self._is_barred(os.path.dirname(real))
        return self._verdicts[real]

    @disk.Remembered
    def _barred(self) -> set[str | Identity]:
        """By identity as well as by path, since a mount or another letter case gives a file a second name."""
        barred: set[str | Identity] = set()
        for protected in self.protected:
            real = _resolved(protected)
            for ending in _SQLITE_ENDINGS:
                barred.add(real + ending)
                if identity := _identity(real + ending):
                    barred.add(identity)
        return barred


@cache
def _matching(paths: tuple[str, ...]) -> re.Pattern[str]:
    """In the policy's paths, * stands for one name or a part of it, and **/ for any folders."""
    escaped = "|".join(map(re.escape, paths))
    return re.compile(escaped.replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*"))


def _resolved(path: str) -> str:
    disk.approach(os.path.abspath(path))
    return os.path.realpath(path)


def _with_its_target(name: str, real: str) -> str:
    if os.path.basename(name) in (os.path.basename(real), "", ".", ".."):
        return name
    return f"{name} (really {real})"


def _identity(path: str) -> Identity | None:
    try:
        return Identity.of(os.stat(path))
    except OSError:
        return None
