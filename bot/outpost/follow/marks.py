"""A place in one file, which is known again after the file is renamed, copied or packed."""

import os
import zlib
from dataclasses import dataclass, replace

from bot.outpost import disk
from bot.outpost.sources import DAMAGED, CheckedPath, open_checked, unpacking

SAMPLE_BYTES = 256
LAST_LINE_BYTES = 1 << 16  # how far back the end of the last whole line is looked for
REWRITTEN_BYTES = 1 << 16  # a file up to this size that changes but does not grow was written afresh
UNPACKERS = {"bzip2": ["bzip2", "-dc"], "zstd": ["zstd", "-dc"], "lz4": ["lz4", "-dc"]}


@dataclass(frozen=True)
class FileMark:
    name: str  # that the command knows it by
    path: str
    inode: int  # without the device, whose number can change at a reboot
    size: int
    modified: int  # nanoseconds
    live: bool  # it is the log itself, and no rotated copy
    offset: int = 0  # how much of its text has been read
    head: int = 0  # checksum of the first bytes that were read
    tail: int = 0  # checksum of the last
    finished: bool = False  # nothing came after the offset

    def began_with(self, first_bytes: bytes) -> bool:
        return zlib.crc32(first_bytes[: self.offset]) == self.head

    def after(self, offset: int, first: bytes, last: bytes) -> "FileMark":
        return replace(self, offset=offset, head=zlib.crc32(first), tail=zlib.crc32(last))


@dataclass(eq=False)
class LogFile:
    """A file as this run found it."""

    name: str
    source: CheckedPath
    status: os.stat_result
    live: bool

    @property
    def sealed(self) -> bool:
        """Only a program can unpack it, so which log it holds is not known until it is read."""
        return self.source.form in UNPACKERS

    def start(self) -> FileMark:
        status = self.status
        return FileMark(self.name, self.source.real, status.st_ino, status.st_size, status.st_mtime_ns, self.live)

    def resume(self, mark: FileMark) -> FileMark:
        """The same place, now in this file."""
        finished = mark.finished and self.is_unchanged(mark)
        return replace(self.start(), offset=mark.offset, head=mark.head, tail=mark.tail, finished=finished)

    def end(self) -> FileMark:
        """For a file whose lines are all old. A line that is still being written is not."""
        if self.source.packed:
            return replace(self.start(), finished=True)
        offset = self.status.st_size
        if self.live:
            last = self._bytes_before(offset, LAST_LINE_BYTES)
            if b"\n" in last or len(last) == offset:
                offset -= len(last.rpartition(b"\n")[2])
        mark = self.start().after(offset, self.first_bytes[:offset], self._bytes_before(offset, SAMPLE_BYTES))
        return replace(mark, finished=offset == self.status.st_size)

    def is_unchanged(self, mark: FileMark) -> bool:
        status = self.status
        return (status.st_ino, status.st_size, status.st_mtime_ns) == (mark.inode, mark.size, mark.modified)

    def continues(self, mark: FileMark) -> bool:
        """Whether it is the marked file itself, with at most more lines after the mark."""
        if self.status.st_ino != mark.inode:
            return False
        if self.is_unchanged(mark):
            return True
        if self.source.packed or (mark.offset == 0 and mark.finished):  # inodes are reused, and nothing else tells
            return False
        if mark.live and self.live and mark.finished and self.status.st_size == mark.size <= REWRITTEN_BYTES:
            return False
        return mark.began_with(self.first_bytes) and self._ends_as(mark)

    def is_copy_of(self, mark: FileMark) -> bool:
        if mark.offset == 0 or (self.live and self.source.real == mark.path) or not mark.began_with(self.first_bytes):
            return False
        # A copy can be shorter, if the log was read again before it was truncated.
        return self.source.packed or self.status.st_size < mark.offset or self._ends_as(mark)

    @disk.Remembered
    def first_bytes(self) -> bytes:
        if self.sealed:
            return b""
        try:
            with open_checked(self.source) as file:
                return unpacking(file, self.source.form).read(SAMPLE_BYTES)
        except DAMAGED:
            return b""

    def _ends_as(self, mark: FileMark) -> bool:
        return zlib.crc32(self._bytes_before(mark.offset, SAMPLE_BYTES)) == mark.tail

    def _bytes_before(self, offset: int, count: int) -> bytes:
        start = max(0, offset - count)
        with open_checked(self.source) as file:
            return os.pread(file.fileno(), offset - start, start)
