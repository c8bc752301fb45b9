"""Which files a command may read, and what its wildcards and recursive searches come to."""

import contextlib
import fnmatch
import lzma
import os
import re
import stat
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bot.outpost.parser import Word
from bot.outpost.protocol import Refused
from bot.outpost.secret_files import holds_private_key, is_secret

MAX_FILES = 10_000  # that one wildcard or one recursive search may come to
MAX_VISITS = 300_000  # names looked at for one line
PACKERS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ": "xz", b"BZh9": "bzip2", b"(\xb5/\xfd": "zstd"}  # by how their files start


class Unreadable(Refused):
    pass


@dataclass(frozen=True)
class Source:
    """A path that passed the check."""

    name: str  # as the program will be given it
    real: str
    identity: tuple[int, int] | None = None  # device and inode, if it is a file that can be opened
    kernel: bool = False  # one of the policy's named files that the kernel makes up as it is read
    closed: bool = False  # missing, or closed to this user
    encoding: str = ""  # the likeliest, if it is text but not UTF-8
    packer: str = ""  # the program that compressed it
    coloured: bool = False
    unsure: bool = False  # the parts that were looked at do not show how it would write Chinese


@dataclass
class Files:
    """The view of one call. It blocks on the disk, so it is used in a thread."""

    roots: Sequence[str]
    protected: Sequence[str]
    public: Sequence[str]
    uploads: str
    notes: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  # of the files that passed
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
        uploaded = sorted(self._matches([""], first, self.uploads)) if self.uploads and not rest else []
        if not found:
            found = [f"{self.uploads}/{name}" for name in uploaded]
        elif uploaded and folder != self.uploads:
            self.notes.append(f"{word.text} means the server's files. To read an upload, name it: {uploaded[0]}")
        return [f"./{path}" if path.startswith("-") or path in uploaded else path for path in found] or [word.text]

    def locate(self, name: str, folder: str, moved: bool = False) -> str:
        """A bare name means the chat's upload, unless the line has `moved` to a folder that has such a file."""
        if not self.uploads or "/" in name or not os.path.isfile(upload := f"{self.uploads}/{name}"):
            return name
        if folder != self.uploads and os.path.lexists(os.path.join(folder, name)):
            if moved:
                return name
            self.notes.append(f"{name} is the uploaded file; the server's own is ./{name}")
        return upload

    def check(self, name: str, folder: str, past: bool = False) -> Source:
        """A name from the `past` may have been a file's, even if it is a folder's now."""
        path = os.path.join(folder, name)
        if name == "-":
            return Source(name, name)
        public = ".." not in path and bool(self._public.fullmatch(os.path.normpath(path)))
        real = os.path.realpath(path)
        if (is_secret(name) or is_secret(real)) and (past or not os.path.isdir(real)):
            raise Unreadable(f"{name} may hold secrets, so it is never readable. Its name and size can be listed.")
        if public and (real.startswith(("/proc/", "/sys/")) or real == os.devnull):
            return Source(name, os.path.normpath(path), kernel=True)
        self._check_place(name, real, public)
        self.names.add(name)
        try:
            return _inspect(name, real, public)
        except OSError:  # the program will say why
            return Source(name, real, closed=True)

    def walk(
        self, top: Source, folder: str, include: list[str], skip: list[str], follow: bool
    ) -> Iterator[Source | None]:
        """The files below a folder, with None for each thing that may not be read."""
        pending, entered = [top.name], {top.real}
        while pending:
            parent = pending.pop()
            try:
                entries = sorted(self._entries(os.path.join(folder, parent)), key=lambda entry: entry.name)
            except OSError:
                yield Source(parent or ".", os.path.realpath(os.path.join(folder, parent)), closed=True)
                continue
            for entry in entries:
                name, is_folder = os.path.join(parent, entry.name), os.path.isdir(entry.path)
                if _any_match(entry.name, skip) if is_folder else not _any_match(entry.name, include or ["*"]):
                    continue
                try:
                    if entry.is_symlink() and not follow:
                        self.notes.append("grep -r left out symbolic links; grep -R follows them.")
                    elif not is_folder:
                        yield self.check(f"./{name}" if name == "-" else name, folder)
                    elif (real := os.path.realpath(entry.path)) not in entered:
                        self._check_place(name, real)
                        entered.add(real)
                        pending.append(name)
                except Unreadable:
                    yield None

    def _check_place(self, name: str, real: str, public: bool = False) -> None:
        if self.uploads and f"{real}/".startswith(_as_prefix(self.uploads)):
            return
        system = re.match(r"/(proc|inet[46]?)(/|$)", real)  # gawk takes /inet for the network
        if system and re.match(r"/proc/\d+/", real):
            raise Unreadable(f"{name} is not readable. Use ps, or /proc/PID/status, limits, cgroup or oom_score.")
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


def _inspect(name: str, real: str, public: bool) -> Source:
    found = os.lstat(real)
    if stat.S_ISDIR(found.st_mode):
        return Source(name, real)
    if not stat.S_ISREG(found.st_mode):
        raise Unreadable(f"{name} is not a regular file. Devices, pipes and sockets cannot be read.")
    if found.st_nlink > 1 and not public:
        raise Unreadable(f"{name} is a hard link, whose other name could be a secret's, so it is not readable.")
    with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        start = file.read(32_768) or b""
        end = os.pread(file.fileno(), 8192, max(len(start), found.st_size - 8192))
    packer = next((program for mark, program in PACKERS.items() if start.startswith(mark)), "")
    for packed in (zlib.decompressobj(wbits=31), lzma.LZMADecompressor()):  # zcat and xzcat would unpack it
        with contextlib.suppress(zlib.error, lzma.LZMAError):
            start, end = packed.decompress(start, 32_768), b""
    if holds_private_key(start):
        raise Unreadable(f"{name} holds a private key, so it is never readable.")
    sample = start + end
    all_ascii = sample.isascii() and len(sample) >= found.st_size and not packer
    unsure = not (all_ascii or re.search(rb"[\xe3-\xe9][\x80-\xbf]{2}", sample))
    source = Source(name, real, (found.st_dev, found.st_ino), packer=packer)
    return replace(source, encoding=_other_encoding(sample), coloured=b"\x1b[" in sample, unsure=unsure)


def _other_encoding(sample: bytes) -> str:
    """Only for a warning; nothing is decoded here. A few stray bytes, or a binary file, are no other encoding."""
    if sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "UTF-16"
    text = sample.decode(errors="replace")
    broken, wide = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
    return "GB18030" if broken > max(3, wide / 3) and b"\0" not in sample.strip(b"\0") else ""


def _identity(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _any_match(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
