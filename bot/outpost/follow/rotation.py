"""Finds the files that a log has been rotated into. Each passes the same check as a file that a command names."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator

from bot.outpost import disk
from bot.outpost.follow.marks import UNPACKERS, FileMark, LogFile
from bot.outpost.invocation import HostView
from bot.outpost.sources import UNPACKED, CheckedPath, Unreadable

MAX_ROTATED = 10  # the newest of each log's rotated files are followed too
CLOCK_NANOSECONDS = 10**9  # file systems round the time of a change

_DATE = r"\d{4}-?\d\d-?\d\d[\d_.T-]*"
_ARCHIVE = re.compile(r"(?i)(old|archived?|rotated?|backup|bak|history)[_-]?(logs?|dir|s)?")
_SUFFIX = re.compile(rf"(\.\d{{1,3}}|\.old|[._-]{_DATE})$|[._-]{_DATE}(?=\.[a-z]+$)")


def before_rotation(path: str) -> str:
    """app.log, for app.log.1, app.log-20260301.gz or app-2026-03-01.log."""
    return _SUFFIX.sub("", re.sub(r"\.(gz|xz|bz2|zst|lz4)$", "", path), count=1)


def family(named: list[CheckedPath], around: HostView) -> list[LogFile]:
    """The files that a command names, and their rotated ones."""
    names = {source.real: source.name for source in named}
    files = []
    for source in {source.real: source for source in named}.values():
        original = before_rotation(source.real)
        is_rotated = source.packed or (original != source.real and original in names)
        if file := _opened(source.name, source, live=not is_rotated):
            files.append(file)

    rotated = defaultdict(list)
    for folder in sorted({os.path.dirname(path) for path in names}):
        for path in _with_its_archives(folder, around):
            original = os.path.join(folder, os.path.basename(before_rotation(path)))
            if path not in names and original in names and before_rotation(path) != path:
                rotated[original].append(path)
    for original, paths in rotated.items():
        for path in sorted(paths, key=_modified, reverse=True)[:MAX_ROTATED]:
            if file := _checked(names[original], path, around):
                files.append(file)
    return files


def _with_its_archives(folder: str, around: HostView) -> Iterator[str]:
    """The paths in a folder, and in those of its folders that are named as logrotate's olddir tends to be."""
    for path in _paths_in(folder, around):
        yield path
        if _ARCHIVE.fullmatch(os.path.basename(path)) and _is_plain_folder(path):
            yield from _paths_in(path, around)


def strays(mark: FileMark, around: HostView) -> Iterator[LogFile]:
    """Files that the marked one may have become under an unusual name, in its folder or in one below."""
    beside = _paths_in(os.path.dirname(mark.path), around)
    below = (path for folder in beside if _is_plain_folder(folder) for path in _paths_in(folder, around))
    for paths in (beside, below):
        for path in paths:
            with contextlib.suppress(OSError):
                disk.approach(os.path.dirname(path))
                status = os.lstat(path)
                is_recent = status.st_mtime_ns >= mark.modified - CLOCK_NANOSECONDS
                is_related = status.st_ino == mark.inode or is_named_after(path, mark.path)
                if is_recent and is_related and (file := _checked(mark.name, path, around)):
                    yield file


def _is_plain_folder(path: str) -> bool:
    disk.approach(os.path.dirname(path))
    return not os.path.islink(path) and os.path.isdir(path)


def is_named_after(path: str, original: str) -> bool:
    stem = os.path.basename(original).partition(".")[0]
    return os.path.basename(path).startswith(stem)


def _paths_in(folder: str, around: HostView) -> list[str]:
    """Without mounts, which are no part of the log's rotation, and may be hung."""
    try:
        paths = [os.path.join(folder, name) for name in around.listing.names_in(folder, "/")]
    except OSError:
        return []
    mounts = set(disk.mount_points())
    return [path for path in paths if path not in mounts]


def _modified(path: str) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0


def _checked(name: str, path: str, around: HostView) -> LogFile | None:
    try:
        source = around.files.check(path, "/")
    except Unreadable:
        return None
    if source.real != path:  # a link is another name for some other log
        return None
    return _opened(name, source, live=False)


def _opened(name: str, source: CheckedPath, live: bool) -> LogFile | None:
    if not source.identity or source.form not in ("", *UNPACKED, *UNPACKERS):
        return None
    try:
        return LogFile(name, source, os.stat(source.real), live)
    except OSError:
        return None
