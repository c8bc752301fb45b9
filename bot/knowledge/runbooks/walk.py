"""One pass over KNOWLEDGE_DIR. Any call on a dead mount may block for ever, so each says first where it is."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bot.knowledge.runbooks.passages import Passage

MAX_FILES = 2000
MAX_BYTES = 5_000_000
_MARKDOWN = re.compile(r"\.(md|markdown)\Z", re.IGNORECASE)

Cutter = Callable[[Path, bytes], list[Passage]]


@dataclass(frozen=True)
class Runbook:
    changed: int
    size: int
    passages: list[Passage]


@dataclass(frozen=True)
class Touch:
    """A call to the file system that has not returned yet."""

    name: Path
    since: float


class FolderWalk:
    """Names are paths inside the folder, and `Path()` is the folder itself."""

    def __init__(self, root: Path, earlier: Mapping[Path, Runbook], hung: Collection[Path], cut: Cutter) -> None:
        self._root = root
        self._earlier = earlier
        self._hung = hung
        self._cut = cut
        self._bytes = 0
        self.abandoned = False
        self.touching: Touch | None = None
        self.runbooks: dict[Path, Runbook] = {}
        self.left_out: dict[Path, str] = {}  # with the cause

    def run(self) -> None:
        waiting = [Path()]
        while waiting and not self.abandoned:
            waiting += reversed(self._read_folder(waiting.pop()))

    def _read_folder(self, folder: Path) -> list[Path]:
        """Returns the folders inside it."""
        if folder in self._hung:
            self._keep_earlier(folder)
            return []
        try:
            with self._at(folder), os.scandir(self._root / folder) as found:
                visible = [each for each in found if not each.name.startswith(".")]
                is_folder = {folder / each.name: each.is_dir(follow_symlinks=False) for each in visible}
        except OSError as error:
            self.left_out[folder] = str(error.strerror)
            return []
        for name in sorted(is_folder):
            if not is_folder[name] and _MARKDOWN.search(name.name):
                self._take(name)
        return [name for name in sorted(is_folder) if is_folder[name]]

    def _take(self, name: Path) -> None:
        if name in self._hung:
            self._keep_earlier(name)
            return
        try:
            self._add(name, self._read_file(name))
        except OSError as error:
            self.left_out[name] = str(error.strerror)

    def _read_file(self, name: Path) -> Runbook:
        file = self._root / name
        with self._at(name):
            about = file.stat()
            # A commit could aim a link anywhere.
            leads_out = file.is_symlink() and not file.resolve().is_relative_to(self._root.resolve())
        if leads_out or not stat.S_ISREG(about.st_mode):
            raise OSError(0, "it leads to no file inside the folder")
        if len(self.runbooks) >= MAX_FILES or self._bytes + about.st_size > MAX_BYTES:
            raise OSError(0, f"the limit is {MAX_FILES:,} files and {MAX_BYTES / 1e6:g} MB in all")
        earlier = self._earlier.get(name)
        if earlier and (earlier.changed, earlier.size) == (about.st_ctime_ns, about.st_size):
            return earlier
        with self._at(name):
            data = file.read_bytes()
        return Runbook(about.st_ctime_ns, about.st_size, self._cut(name, data))

    def _keep_earlier(self, hung: Path) -> None:
        """A runbook that may be out of date is better than none, most of all while storage is down."""
        for name, runbook in self._earlier.items():
            if name.is_relative_to(hung):
                self._add(name, runbook)

    def _add(self, name: Path, runbook: Runbook) -> None:
        self.runbooks[name] = runbook
        self._bytes += runbook.size

    @contextlib.contextmanager
    def _at(self, name: Path) -> Iterator[None]:
        self.touching = Touch(name, time.monotonic())
        try:
            yield
        finally:
            self.touching = None
