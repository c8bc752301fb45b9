"""A file that may be read, and what its first bytes say of it."""

import codecs
import contextlib
import gzip
import io
import lzma
import os
import stat
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, NamedTuple, cast

from bot.outpost import disk
from bot.outpost.protocol import Refused
from bot.outpost.secret_files import holds_private_key

START_BYTES = 32_768
BLOCK_BYTES = 1 << 18
DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError)  # what reading a packed file can raise

# A file's form says why its bytes are not yet lines of text. Each is known by the mark that such a file starts with.
_MARKS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "xz",
    **{b"BZh%d1AY" % level: "bzip2" for level in range(1, 10)},
    b"\x04\x22M\x18": "lz4",
    b"(\xb5/\xfd": "zstd",
    b"PK\x03\x04": "zip",
    codecs.BOM_UTF16_LE: "utf16",
    codecs.BOM_UTF16_BE: "utf16",
}
UNPACKED = ("gzip", "xz")  # the others are not, since a private key inside them could not be recognised


class Unreadable(Refused):
    pass


class Identity(NamedTuple):
    device: int
    inode: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Identity":
        return cls(found.st_dev, found.st_ino)


@dataclass(frozen=True)
class CheckedPath:
    """A path that passed the check."""

    name: str  # as the program will be given it
    real: str
    identity: Identity | None = None  # if it is a file that can be opened
    is_folder: bool = False
    kernel: bool = False  # one of the policy's named files that the kernel makes up as it is read
    guarded: bool = False  # a kernel file that a confined program may not read, such as /proc/PID/wchan
    closed: bool = False  # missing, or closed to this user
    form: str = ""

    @property
    def packed(self) -> bool:
        return self.form not in ("", "utf16")


STANDARD_INPUT = CheckedPath("-", "-")


def inspect(name: str, real: str, public: bool) -> CheckedPath:
    """Raises Unreadable for what may never be read, and OSError for what cannot be."""
    found = os.lstat(real)
    if stat.S_ISDIR(found.st_mode):
        return CheckedPath(name, real, is_folder=True)
    if not stat.S_ISREG(found.st_mode):
        raise Unreadable(f"{name} is not a regular file. Devices, pipes and sockets cannot be read.")
    if found.st_nlink > 1 and not public:
        raise Unreadable(f"{name} is a hard link, whose other name could be a secret's, so it is not readable.")
    with open(os.open(real, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        start = file.read(START_BYTES) or b""
    form = next((form for mark, form in _MARKS.items() if start.startswith(mark)), "")
    if form:
        start = _as_text(start, form)
    if holds_private_key(start):
        raise Unreadable(f"{name} holds a private key, so it is never readable.")
    return CheckedPath(name, real, Identity.of(found), form=form)


def _as_text(start: bytes, form: str) -> bytes:
    if form == "utf16":
        return start.replace(b"\0", b"")
    text = b""
    if form in UNPACKED:
        with contextlib.suppress(*DAMAGED):  # it is only the file's start
            for block in _blocks(unpacking(io.BytesIO(start), form), START_BYTES):
                text += block
                if len(text) >= START_BYTES:
                    break
    return text


def _blocks(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Each as soon as it is there."""
    return iter(partial(cast(io.BufferedIOBase, stream).read1, size), b"")


def open_checked(source: CheckedPath) -> BinaryIO:
    """Raises OSError unless it is still the file that was checked."""
    disk.approach(source.real)
    file = open(os.open(source.real, os.O_RDONLY | os.O_NONBLOCK), "rb")  # noqa: SIM115
    if source.kernel or Identity.of(os.fstat(file.fileno())) == source.identity:
        return file
    file.close()
    raise OSError(0, "not the regular file that was checked")


def unpacking(file: BinaryIO, form: str) -> BinaryIO:
    """Reads a gzip or xz file as its content, and any other as it is. The caller still closes `file`."""
    if form == "gzip":
        return cast(BinaryIO, gzip.GzipFile(fileobj=file, mode="rb"))
    if form == "xz":
        return cast(BinaryIO, lzma.LZMAFile(file))
    return file


def line_blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Each ends with a line's end, unless the line is very long."""
    for block in _blocks(stream, BLOCK_BYTES):
        disk.stop_if_abandoned()
        if not block.endswith(b"\n"):
            block += stream.readline(BLOCK_BYTES)
        yield block


def unopened(sources: list[CheckedPath]) -> str:
    """Says which are missing or closed, since an empty answer would then mean nothing."""
    names = [source.name for source in sources if source.closed]
    if not names:
        return ""
    if len(names) == 1:
        return f"{names[0]} is missing or cannot be opened"
    return f"{names[0]} is missing or cannot be opened, like {len(names) - 1} more"
