"""What a wildcard or a recursive search comes to. The outpost lists folders itself, so that it can check each file."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.outpost.files import Files
from bot.outpost.parser import Word
from bot.outpost.protocol import Refused
from bot.outpost.sources import CheckedPath, Unreadable

MAX_FILES = 10_000  # that one wildcard or one recursive search may come to
MAX_VISITS = 300_000  # names looked at for one request


@dataclass(frozen=True)
class WalkRules:
    follow_links: bool
    include: Sequence[str] = ()  # patterns for the names of files; with none, all are taken
    exclude: Sequence[str] = ()
    exclude_folders: Sequence[str] = ()

    def takes_folder(self, name: str) -> bool:
        return not _any_match(name, self.exclude_folders)

    def takes_file(self, name: str) -> bool:
        if self.include and not _any_match(name, self.include):
            return False
        return not _any_match(name, self.exclude)


@dataclass
class Walked:
    sources: list[CheckedPath] = field(default_factory=list)  # the files, and the folders that could not be listed
    unreadable: list[str] = field(default_factory=list)  # the names of what may not be read
    links: list[str] = field(default_factory=list)  # those that were not followed


class Lister:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._visits = 0

    def names_in(self, name: str, folder: str) -> list[str]:
        """Sorted. Raises OSError."""
        names = []
        with os.scandir(self._files.reach(name, folder)) as entries:
            for entry in entries:
                self._visits += 1
                if self._visits > MAX_VISITS:
                    raise Refused(f"that means looking through more than {MAX_VISITS} names. Name a smaller folder.")
                names.append(entry.name)
        return sorted(names)

    def expand(self, word: Word, folder: str) -> list[str]:
        """As a shell does: a wildcard that matches nothing stays as it is."""
        if word.pattern is None:
            return [word.text]
        paths = self._glob(word.pattern, folder)
        if len(paths) > MAX_FILES:
            raise Refused(f"{word.text} matches more than {MAX_FILES} names. Narrow it, or use find or du.")
        uploads = self._files.uploads
        uploaded = []
        if uploads and "/" not in word.pattern:
            uploaded = self._glob(word.pattern, uploads)
        if not paths:
            return [f"{uploads}/{name}" for name in uploaded] or [word.text]
        if uploaded and folder != uploads:
            self._files.notes.append(f"{word.text} means the server's files. To read an upload, name it: {uploaded[0]}")
        # With ./ in front, a name cannot be taken for an option or for an upload.
        return [f"./{path}" if path.startswith("-") or path in uploaded else path for path in paths]

    def _glob(self, pattern: str, folder: str) -> list[str]:
        first, *rest = pattern.split("/")
        paths = self._matches("", first, folder)
        for part in rest:
            paths = [match for path in paths for match in self._matches(f"{path}/", part, folder)]
        return sorted(path for path in paths if os.path.lexists(self._files.reach(path, folder)))

    def _matches(self, parent: str, part: str, folder: str) -> list[str]:
        if not re.search(r"[*?\[]", part):
            return [parent + part]
        names: list[str] = []
        with contextlib.suppress(OSError):
            names = fnmatch.filter(self.names_in(parent, folder), part)
        return [parent + name for name in names if part.startswith(".") or not name.startswith(".")]

    def walk(self, top: CheckedPath, folder: str, rules: WalkRules, walked: Walked) -> None:
        """Adds what is below a folder to `walked`."""
        pending = [top]
        entered = {top.real}
        while pending:
            parent = pending.pop()
            try:
                names = self.names_in(parent.name, folder)
            except OSError:
                walked.sources.append(CheckedPath(parent.name or ".", parent.real, closed=True))
                continue
            for name in names:
                source = self._visit(os.path.join(parent.name, name), folder, rules, walked)
                if source and not source.is_folder:
                    walked.sources.append(source)
                elif source and source.real not in entered:
                    entered.add(source.real)
                    pending.append(source)
                if len(walked.sources) > MAX_FILES:
                    raise Refused(
                        f"that would read more than {MAX_FILES} files. Name a smaller folder, or exclude more."
                    )

    def _visit(self, name: str, folder: str, rules: WalkRules, walked: Walked) -> CheckedPath | None:
        path = self._files.reach(name, folder)
        takes = rules.takes_folder if os.path.isdir(path) else rules.takes_file
        if not takes(os.path.basename(name)):
            return None
        if os.path.islink(path) and not rules.follow_links:
            walked.links.append(name)
            return None
        try:
            return self._files.check("./-" if name == "-" else name, folder)
        except Unreadable:
            walked.unreadable.append(name)
            return None


def _any_match(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
