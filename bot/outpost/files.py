"""Which files a command may read, and what its wildcards and recursive searches come to."""

import contextlib
import fnmatch
import lzma
import os
import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bot.outpost.parser import Word
from bot.outpost.protocol import Refused
from bot.outpost.secret_files import holds_private_key, is_secret

MAX_FILES = 10_000  # that one wildcard or one recursive search may come to
MAX_VISITS = 300_000  # names looked at for one line


class Unreadable(Refused):
    pass


@dataclass(frozen=True)
class Source:
    """A path that passed the check."""

    name: str  # as the program will be given it
    real: str
    identity: tuple[int, int] | None = None  # device and inode, if it is a file that can be opened
    kernel: bool = False  # one of the policy's named files that the kernel makes up as it is read


@dataclass
class Files:
    """The view of one call. It blocks on the disk, so it is used in a thread."""

    roots: Sequence[str]
    protected: Sequence[str]
    public: Sequence[str]
    uploads: str
    _visits: int = 0
    _verdicts: dict[str, bool] = field(default_factory=dict)

    def expand(self, word: Word, folder: str) -> list[str]:
        if word.pattern is None:
            return [word.text]
        first, *rest = word.pattern.split("/")
        found = self._matches([""], first, folder)
        for part in rest:
            found = self._matches([f"{path}/" for path in found], part, folder)
        found = sorted(path for path in found if os.path.lexists(os.path.join(folder, path)))
        if len(found) > MAX_FILES:
            raise Refused(f"{word.text} matches more than {MAX_FILES} names. Narrow it, or use find or du.")
        if not found and self.uploads and not rest and folder != self.uploads:
            found = [f"{self.uploads}/{name}" for name in sorted(self._matches([""], first, self.uploads))]
        return [f"./{path}" if path.startswith("-") else path for path in found] or [word.text]

    def locate(self, name: str, folder: str) -> str:
        """A bare name that is not in the working folder may be one of the chat's uploads."""
        elsewhere = self.uploads and "/" not in name and not os.path.lexists(os.path.join(folder, name))
        return upload if elsewhere and os.path.isfile(upload := f"{self.uploads}/{name}") else name

    def check(self, name: str, folder: str) -> Source:
        name = self.locate(name, folder)
        path = os.path.join(folder, name)
        if name == "-":
            return Source(name, name)
        public = ".." not in path and bool(self._public.fullmatch(os.path.normpath(path)))
        real = os.path.realpath(path)
        if (is_secret(name) or is_secret(real)) and not os.path.isdir(real):
            raise Unreadable(f"{name} may hold secrets, so it is never readable. Its name and size can be listed.")
        if public and (real.startswith(("/proc/", "/sys/")) or real == os.devnull):
            return Source(name, os.path.normpath(path), kernel=True)
        self._check_place(name, real, public)
        try:
            return Source(name, real, _inspect(name, real, public))
        except OSError:  # missing, or closed to this user: the program will say which
            return Source(name, real)

    def walk(self, top: Source, folder: str, include: list[str], skip: list[str]) -> Iterator[Source | None]:
        """The files below a folder, with None for each thing left out. Like grep -r, it follows no links."""
        pending = [top.name]
        while pending:
            parent = pending.pop()
            try:
                entries = sorted(self._entries(os.path.join(folder, parent)), key=lambda entry: entry.name)
            except OSError:
                yield None
                continue
            for entry in entries:
                name = os.path.join(parent, entry.name)
                try:
                    if entry.is_dir(follow_symlinks=False) and not _any_match(entry.name, skip):
                        self._check_place(name, os.path.realpath(entry.path))
                        pending.append(name)
                    elif entry.is_file(follow_symlinks=False) and _any_match(entry.name, include or ["*"]):
                        yield self.check(f"./{name}" if name == "-" else name, folder)
                except Unreadable:
                    yield None

    def _check_place(self, name: str, real: str, public: bool = False) -> None:
        if self.uploads and f"{real}/".startswith(_as_prefix(self.uploads)):
            return
        system = re.match(r"/(proc|inet[46]?)(/|$)", real)  # gawk takes /inet for the network
        if system or not (public or f"{real}/".startswith(self._real_roots)):
            link = "" if os.path.basename(name) in (os.path.basename(real), "", ".", "..") else f" (really {real})"
            raise Unreadable(
                f"{name}{link} is outside the readable folders: {', '.join(self.roots)}. "
                "Elsewhere only names and sizes can be listed (ls, du, find, stat). The owner sets COMMAND_ROOTS."
            )
        if self._is_barred(real):
            raise Unreadable(f"{name} is the bot's own data or a database, so it is never readable as a file.")

    def _is_barred(self, real: str) -> bool:
        if real not in self._verdicts:
            own = real in self._barred or _identity(real) in self._barred
            self._verdicts[real] = own or (real != "/" and self._is_barred(os.path.dirname(real)))
        return self._verdicts[real]

    @cached_property
    def _public(self) -> re.Pattern[str]:
        return re.compile("|".join(re.escape(path).replace(r"\*", "[^/]*") for path in self.public))

    @cached_property
    def _real_roots(self) -> tuple[str, ...]:
        return tuple(map(_as_prefix, self.roots))

    @cached_property
    def _barred(self) -> set[str | tuple[int, int] | None]:
        """By identity as well as by path, since a mount or another letter case gives a file a second name."""
        paths = [os.path.realpath(path) + end for path in self.protected for end in ("", "-wal", "-shm", "-journal")]
        return {*paths, *map(_identity, paths)} - {None}

    def _matches(self, parents: list[str], part: str, folder: str) -> list[str]:
        if not re.search(r"[*?\[]", part):
            return [parent + part for parent in parents]
        found = []
        for parent in parents:
            with contextlib.suppress(OSError):
                names = fnmatch.filter([entry.name for entry in self._entries(os.path.join(folder, parent))], part)
                found += [parent + name for name in names if part.startswith(".") or not name.startswith(".")]
        return found

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with os.scandir(folder) as entries:
            for entry in entries:
                self._visits += 1
                if self._visits > MAX_VISITS:
                    raise Refused(f"that means looking through more than {MAX_VISITS} names. Name a smaller folder.")
                yield entry


def _as_prefix(folder: str) -> str:
    return os.path.join(os.path.realpath(folder), "")


def _inspect(name: str, real: str, public: bool) -> tuple[int, int] | None:
    found = os.lstat(real)
    if stat.S_ISDIR(found.st_mode):
        return None
    if not stat.S_ISREG(found.st_mode):
        raise Unreadable(f"{name} is not a regular file. Devices, pipes and sockets cannot be read.")
    if found.st_nlink > 1 and not public:
        raise Unreadable(f"{name} is a hard link, whose other name could be a secret's, so it is not readable.")
    with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        start = file.read(32_768) or b""
    for packed in (zlib.decompressobj(wbits=31), lzma.LZMADecompressor()):  # zcat and xzcat would unpack it
        with contextlib.suppress(zlib.error, lzma.LZMAError):
            start = packed.decompress(start, 32_768)
    if holds_private_key(start):
        raise Unreadable(f"{name} holds a private key, so it is never readable.")
    return found.st_dev, found.st_ino


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _any_match(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
