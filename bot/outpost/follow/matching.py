"""Decides where reading starts in each file, by matching the files of this run with the marks of the last."""

import os
from dataclasses import dataclass, field

from bot.outpost.follow import rotation
from bot.outpost.follow.marks import FileMark, LogFile
from bot.outpost.invocation import HostView

RECENT_NANOSECONDS = 3600 * 10**9  # a rotated file that changed this lately may still be written to


@dataclass
class Matching:
    looked_at: int  # when the last run was, in nanoseconds
    around: HostView
    starts: dict[LogFile, FileMark] = field(default_factory=dict)
    settled: set[LogFile] = field(default_factory=set)  # rotated files that no longer change
    lost: list[FileMark] = field(default_factory=list)

    def match(self, files: list[LogFile], marks: list[FileMark]) -> None:
        marks = sorted(marks, key=lambda mark: mark.offset, reverse=True)  # the more was read, the surer a match
        moved = [mark for mark in marks if not self._find_itself(mark, files)]
        for mark in moved:
            if not self._find_copy(mark, files) and not self._find_stray(mark, files):
                self.lost.append(mark)
        continued = [file for file, start in self.starts.items() if start.offset]
        for file in files:
            if file not in self.starts:
                self._begin(file, continued)

    def changed_since_last_run(self, file: LogFile) -> bool:
        return file.status.st_mtime_ns >= self.looked_at - rotation.CLOCK_NANOSECONDS

    def claim(self, first_bytes: bytes) -> FileMark | None:
        """The lost mark that belongs in a file that begins so."""
        for mark in self.lost:
            if mark.offset and mark.began_with(first_bytes):
                self.lost.remove(mark)
                return mark
        return None

    def _find_itself(self, mark: FileMark, files: list[LogFile]) -> bool:
        for file in files:
            if file not in self.starts and file.continues(mark):
                self.starts[file] = file.resume(mark)
                if not file.live and file.is_unchanged(mark):
                    self.settled.add(file)
                return True
        return False

    def _find_copy(self, mark: FileMark, files: list[LogFile]) -> bool:
        for file in files:
            # Of two files that both are logs in their own right, one may well begin as the other did.
            may_be_copy = not file.live or file.source.real.startswith(mark.path)
            if file in self.starts or not may_be_copy or not file.is_copy_of(mark):
                continue
            if not file.source.packed and file.status.st_size < mark.offset:
                self.starts[file] = file.end()
            else:
                self.starts[file] = file.resume(mark)
            return True
        return False

    def _find_stray(self, mark: FileMark, files: list[LogFile]) -> bool:
        if not mark.live and mark.modified < self.looked_at - RECENT_NANOSECONDS:
            return False
        known = {file.source.real for file in (*files, *self.starts)}
        for stray in rotation.strays(mark, self.around):
            if stray.source.real in known:
                continue
            if self._find_itself(mark, [stray]) or self._find_copy(mark, [stray]):
                return True
            was_empty = mark.live and mark.offset == 0
            if (
                was_empty
                and stray.status.st_ino == mark.inode
                and rotation.is_named_after(stray.source.real, mark.path)
            ):
                self.starts[stray] = stray.start()
                return True
        return False

    def _begin(self, file: LogFile, continued: list[LogFile]) -> None:
        """A file that no mark led to."""
        if any(_is_being_made_from(file, original) for original in continued):
            return  # it is matched once the original has been truncated or removed
        if file.live or self.changed_since_last_run(file) or (file.sealed and self.lost):
            self.starts[file] = file.start()
        else:
            self.starts[file] = file.end()


def _is_being_made_from(file: LogFile, original: LogFile) -> bool:
    path = file.source.real
    if file.source.packed and os.path.splitext(path)[0] == original.source.real:
        return True
    is_named_so = (
        file.name == original.name  # a rotated file that no wildcard met goes by its log's name
        or path.startswith(original.source.real)
        or rotation.before_rotation(path) == original.source.real
    )
    if not original.live or not is_named_so or not file.first_bytes:
        return False
    return original.first_bytes.startswith(file.first_bytes)
