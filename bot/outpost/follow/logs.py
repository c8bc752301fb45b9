"""Follows files: feeds a command the whole lines that were written since the last run, wherever they now are."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO

from bot.outpost import disk
from bot.outpost.follow import rotation
from bot.outpost.follow.marks import SAMPLE_BYTES, FileMark, LogFile
from bot.outpost.follow.matching import Matching
from bot.outpost.invocation import HostView
from bot.outpost.output import CommandOutput
from bot.outpost.protocol import Unfollowable, read
from bot.outpost.sources import DAMAGED, CheckedPath, open_checked, unpacking
from bot.outpost.steps import Chain, RunFilter, printing

MAX_FOLLOWED = 500  # files, so that the cursor fits in a request
BLOCK_BYTES = 1 << 18
MAX_SKIPPED_BYTES = 1 << 30  # that are unpacked only to reach a mark
BACKLOG = "There was more than one run can read. The rest comes with the next."


@dataclass(frozen=True)
class FilesPlace:
    looked_at: int  # nanoseconds
    marks: list[dict[str, Any]] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # files that were there, but have never been open to this user


class LogFollower:
    def __init__(self, named: list[CheckedPath], place: FilesPlace | None, around: HostView, seconds: float) -> None:
        """With no `place`, it only finds the ends of the files. It stops feeding after `seconds`."""
        self._looked_at = time.time_ns()
        self._until = time.monotonic() + seconds
        self._is_first = place is None
        _require_logs(named)
        files = rotation.family(named, around)
        if len(files) > MAX_FOLLOWED:
            raise Unfollowable(f"that is {len(files)} files, and {MAX_FOLLOWED} can be followed. Name fewer.")
        closed = {source.real for source in named if source.closed}
        if place is None:
            self._marks = {file: file.end() for file in files}
            self._settled: set[LogFile] = set()
            self._waiting: list[FileMark] = []
            self._unseen = sorted(filter(os.path.exists, closed))
            return

        matching = Matching(place.looked_at, around)
        matching.starts = {file: file.end() for file in files if file.source.real in place.unseen}
        matching.match(files, [read(FileMark, mark) for mark in place.marks])
        self._marks = matching.starts
        self._settled = matching.settled
        self._waiting = [mark for mark in matching.lost if mark.path in closed]  # kept for when the file is back
        self._unseen = [path for path in place.unseen if path in closed]
        for mark in matching.lost:
            if mark.live and mark.offset and mark.path not in closed:
                around.files.notes.append(f"{mark.name} began afresh. No copy of it was found to read to its end.")

    def chains(self, reader: Callable[[LogFile | None], Chain]) -> list[Chain]:
        """`reader` gives the steps that a file's new lines go through."""
        if self._is_first:
            return [[printing([]), *reader(None)]]  # so that a bad pattern shows at once
        unread = [file for file, mark in self._marks.items() if not mark.finished]
        unread.sort(key=lambda file: (file.live, file.status.st_mtime_ns))
        return [[RunFilter(partial(self._feed, file)), *reader(file)] for file in unread]

    def place(self) -> FilesPlace:
        marks = [*self._marks.values(), *self._waiting]
        return FilesPlace(self._looked_at, [asdict(mark) for mark in marks], self._unseen)

    def _feed(self, file: LogFile, _: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        try:
            with open_checked(file.source) as raw:
                if file.source.packed and self._nothing_to_unpack(file, raw, output):
                    self._marks[file] = replace(self._marks[file], finished=True)
                    return
                yield from self._lines(file, unpacking(raw, file.source.form), output)
        except DAMAGED as error:  # as when it is rotated just now. The next run starts from its mark
            output.notes.append(f"{file.source.name} could not be read to its end: {error}")

    def _nothing_to_unpack(self, file: LogFile, raw: BinaryIO, output: CommandOutput) -> bool:
        offset = self._marks[file].offset
        if file.source.form == "gzip":
            size_of_text = os.pread(raw.fileno(), 4, max(0, file.status.st_size - 4))  # gzip ends with it
            if int.from_bytes(size_of_text, "little") == offset % (1 << 32):
                return True
        if offset > MAX_SKIPPED_BYTES:
            output.cannot_see(f"the last lines of {file.source.name} were packed before they were read")
            return True
        return False

    def _lines(self, file: LogFile, text: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        """Moves the file's mark past each block that it has passed on."""
        offset = self._marks[file].offset
        first = text.read(min(offset, SAMPLE_BYTES))
        text.seek(max(0, offset - SAMPLE_BYTES))
        last = text.read(min(offset, SAMPLE_BYTES))
        is_complete = file.source.packed or file in self._settled
        for block in _whole_lines(text, is_complete):
            disk.stop_if_abandoned()
            if time.monotonic() > self._until:
                output.notes.append(BACKLOG)
                return
            yield block.lstrip(b"\0")  # a log that was truncated in use starts with NULs
            offset += len(block)
            first = (first + block[:SAMPLE_BYTES])[:SAMPLE_BYTES]
            last = (last + block[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
            self._marks[file] = self._marks[file].after(offset, first, last)
        if is_complete and last and not last.endswith(b"\n"):
            yield b"\n"
        self._marks[file] = replace(self._marks[file], finished=is_complete or offset >= file.status.st_size)


def _whole_lines(text: BinaryIO, is_complete: bool) -> Iterator[bytes]:
    """A last line with no end is held back, unless no more can come. One longer than a block comes in parts."""
    unfinished = b""
    while block := text.read(BLOCK_BYTES):
        ended, newline, unfinished = (unfinished + block).rpartition(b"\n")
        if newline:
            yield ended + newline
        if len(unfinished) > BLOCK_BYTES:
            yield unfinished
            unfinished = b""
    if unfinished and is_complete:
        yield unfinished


def _require_logs(named: list[CheckedPath]) -> None:
    for source in named:
        if source.is_folder:
            raise Unfollowable(f"{source.name} is a folder. Name its logs, as in {source.name.rstrip('/')}/*.log")
        if source.form == "utf16":
            raise Unfollowable(f"{source.name} is in UTF-16, whose lines cannot be followed. Use when: changed.")
