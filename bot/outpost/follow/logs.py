"""Follows files: feeds a command the whole lines that were written since the last run, wherever they now are."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO

from bot.outpost import disk, installed
from bot.outpost.follow import rotation
from bot.outpost.follow.marks import SAMPLE_BYTES, UNPACKERS, FileMark, LogFile
from bot.outpost.follow.matching import Matching
from bot.outpost.invocation import Invocation
from bot.outpost.output import CommandOutput
from bot.outpost.protocol import Unfollowable, read
from bot.outpost.secret_files import holds_private_key
from bot.outpost.sources import BLOCK_BYTES, DAMAGED, START_BYTES, CheckedPath, open_checked, unpacking
from bot.outpost.steps import Chain, RunFilter, printing

MAX_FOLLOWED = 500  # files, so that the cursor fits in a request
BACKLOG = "There was more than one run can read. The rest comes with the next."
_EMPTIED = "was emptied or replaced, and no copy of it was found."


@dataclass(frozen=True)
class FilesPlace:
    looked_at: int  # nanoseconds
    marks: list[dict[str, Any]] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # files that were there, but have never been open to this user
    emptied: list[str] = field(default_factory=list)  # logs that began afresh with no copy, of which nobody has heard


class LogFollower:
    def __init__(self, call: Invocation, place: FilesPlace | None, seconds: float) -> None:
        """With no `place`, it only finds the ends of the files. It stops feeding after `seconds`."""
        self._call = call
        self._looked_at = time.time_ns()
        self._until = time.monotonic() + seconds
        self._is_first = place is None
        self._closed = {source.real for source in call.sources if source.closed}
        _require_logs(call.sources)
        files = rotation.family(call.sources, call.around)
        if len(files) > MAX_FOLLOWED:
            raise Unfollowable(f"that is {len(files)} files, and {MAX_FOLLOWED} can be followed. Name fewer.")

        place = place or FilesPlace(self._looked_at, unseen=sorted(filter(os.path.exists, self._closed)))
        self._matching = Matching(place.looked_at, call.around)
        self._marks = self._matching.starts
        for file in files:
            if self._is_first or file.source.real in place.unseen:
                self._marks[file] = file.end()
        self._matching.match(files, [read(FileMark, mark) for mark in place.marks])
        self._unseen = [path for path in place.unseen if path in self._closed]
        self._emptied = set(place.emptied[:MAX_FOLLOWED])

    def chains(self, reader: Callable[[LogFile | None], Chain]) -> list[Chain]:
        """`reader` gives the steps that a file's new lines go through."""
        if self._is_first:
            return [[printing([]), *reader(None)]]  # so that a bad pattern shows at once
        unread = [file for file, mark in self._marks.items() if not mark.finished]
        unread.sort(key=lambda file: (file.live, file.status.st_mtime_ns))
        chains = [[*self._feeding(file), *reader(file)] for file in unread]
        if self._matching.lost:  # last, since a sealed file may yet turn out to hold one
            chains.append([RunFilter(self._tell_of_losses)])
        return chains

    def place(self) -> FilesPlace:
        waiting = [mark for mark in self._matching.lost if mark.path in self._closed]  # for when the file is back
        marks = [asdict(mark) for mark in (*self._marks.values(), *waiting)]
        return FilesPlace(self._looked_at, marks, self._unseen, sorted(self._emptied))

    def take_doubts(self) -> list[str]:
        """Notes to go with the next new lines. No line is known to be lost, so they need no message of their own."""
        names = sorted(self._emptied)
        self._emptied.clear()
        return [f"{name} {_EMPTIED} Any line written in the moments before that was missed." for name in names]

    def _tell_of_losses(self, _: BinaryIO, output: CommandOutput) -> list[bytes]:
        """An old log that was read and removed is no loss."""
        replaced = {file.source.real for file in self._marks}
        for mark in self._matching.lost:
            if not mark.live or mark.path in self._closed:
                continue
            if not mark.finished:
                output.cannot_see(f"{mark.name} {_EMPTIED} It had not been read to its end")
            elif mark.offset and mark.path in replaced:
                self._emptied.add(mark.name)
        return []

    def _feeding(self, file: LogFile) -> Chain:
        if not file.sealed:
            return [RunFilter(partial(self._feed, file))]
        unpacker = UNPACKERS[file.source.form]
        if not installed.path_of(unpacker[0]):
            return [RunFilter(partial(self._give_up, file, f"{unpacker[0]} is not installed"))]
        # A damaged file is complained of, but must not hold back the other files' lines for ever.
        step = replace(self._call.helper(unpacker, [file.source]), verdicts=range(1, 128))
        return [step, RunFilter(partial(self._feed_sealed, file))]

    def _give_up(self, file: LogFile, why: str, _: BinaryIO, output: CommandOutput) -> list[bytes]:
        output.cannot_see(f"the last lines of {file.source.name} were packed before they were read, and {why}")
        self._finish(file)
        return []

    def _finish(self, file: LogFile) -> None:
        self._marks[file] = replace(self._marks[file], finished=True)

    def _feed(self, file: LogFile, _: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        offset = self._marks[file].offset
        try:
            with open_checked(file.source) as raw:
                if file.source.form == "gzip" and _size_of_gzip_text(raw) == offset % (1 << 32):
                    self._finish(file)
                elif file.source.packed:
                    text = unpacking(raw, file.source.form)
                    yield from self._from_the_start(file, text.read(START_BYTES), text, output)
                else:
                    first = raw.read(min(offset, SAMPLE_BYTES))
                    raw.seek(max(0, offset - SAMPLE_BYTES))
                    last = raw.read(min(offset, SAMPLE_BYTES))
                    yield from self._lines(file, first, last, _blocks(raw), output)
        except DAMAGED as error:  # as when it is rotated just now. The next run starts from its mark
            output.notes.append(f"{file.source.name} could not be read to its end: {error}")

    def _feed_sealed(self, file: LogFile, text: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        start = text.read(START_BYTES)
        if holds_private_key(start):  # which the check of its path could not see
            self._finish(file)
            return
        if not self._marks[file].offset:
            mark = self._matching.claim(start[:SAMPLE_BYTES])
            if mark:
                self._marks[file] = file.resume(mark)
            elif not self._matching.changed_since_last_run(file):
                self._finish(file)
                return
        yield from self._from_the_start(file, start, text, output)

    def _from_the_start(self, file: LogFile, start: bytes, text: BinaryIO, output: CommandOutput) -> Iterator[bytes]:
        """A packed file must be unpacked up to its mark. `start` is what has been read of `text` already."""
        if time.monotonic() > self._until:
            output.notes.append(BACKLOG)
            return
        offset = self._marks[file].offset
        to_skip = offset
        block = start
        while block and len(block) <= to_skip:
            if time.monotonic() > self._until:
                self._give_up(file, "unpacking it takes too long", text, output)
                return
            to_skip -= len(block)
            block = text.read(BLOCK_BYTES)
        blocks = itertools.chain([block[to_skip:]], _blocks(text))
        yield from self._lines(file, start[:offset], b"", blocks, output)

    def _lines(
        self, file: LogFile, first: bytes, last: bytes, blocks: Iterable[bytes], output: CommandOutput
    ) -> Iterator[bytes]:
        """Moves the file's mark past each block that it has passed on. `first` and `last` are of what came before."""
        offset = self._marks[file].offset
        is_complete = file.source.packed or file in self._matching.settled
        for block in _whole_lines(blocks, is_complete):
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
        if is_complete or offset >= file.status.st_size:
            self._finish(file)


def _size_of_gzip_text(file: BinaryIO) -> int:
    """gzip ends with its last 32 bits."""
    size = os.fstat(file.fileno()).st_size
    return int.from_bytes(os.pread(file.fileno(), 4, max(0, size - 4)), "little")


def _blocks(text: BinaryIO) -> Iterator[bytes]:
    return iter(partial(text.read, BLOCK_BYTES), b"")


def _whole_lines(blocks: Iterable[bytes], is_complete: bool) -> Iterator[bytes]:
    """A last line with no end is held back, unless no more can come. One longer than a block comes in parts."""
    unfinished = b""
    for block in blocks:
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
