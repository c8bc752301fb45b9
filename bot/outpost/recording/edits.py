"""Small configuration files, and how they were edited. Their content never leaves this process's memory."""

import difflib
import hashlib
import os
import re
import stat
from dataclasses import dataclass

from bot.outpost import disk
from bot.outpost.files import Files
from bot.outpost.recording.access import LINE_CHARS, Json
from bot.outpost.secret_files import holds_private_key, looks_like_part_of_a_key
from bot.outpost.sources import Unreadable, open_checked

MAX_FILE_BYTES = 65_536
MAX_KEPT_BYTES = 4_000_000  # for a root; past it a file has only its hash
MAX_CHANGED_LINES = 6  # on each side
MAX_DIFFERING_LINES = 400  # past these, between the first and the last difference, lines are compared as sets
MAX_CONTEXT_LINES = 6
SECTION = re.compile(r"\[[^\n=]{1,60}\]\s*")  # of an INI or a TOML file


@dataclass(frozen=True)
class KnownFile:
    signature: tuple[int, int, int]  # inode, size and ctime
    changed_at: float
    digest: str
    content: bytes | None = None
    edit: Json | None = None  # how it came to be as it is


def look_at(paths: list[str], before: dict[str, KnownFile], files: Files) -> tuple[dict[str, KnownFile], list[str]]:
    """Also returns the paths that could not be looked at."""
    known = {}
    skipped = []
    room = MAX_KEPT_BYTES
    for path in paths:
        try:
            file = _look(path, before.get(path), files, keep=room > 0)
        except FileNotFoundError:
            continue
        except (disk.Hung, OSError):
            skipped.append(path)
            continue
        if file:
            known[path] = file
            room -= len(file.content or b"")
    return known, skipped


def _look(path: str, before: KnownFile | None, files: Files, keep: bool) -> KnownFile | None:
    disk.approach(path)
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        return None
    signature = (found.st_ino, found.st_size, found.st_ctime_ns)
    if before and before.signature == signature:
        return before
    content = _content(path, files) if found.st_size <= MAX_FILE_BYTES else None
    if content is None:  # its size and its time can still be listed
        return KnownFile(signature, found.st_ctime, _digest(b"%d %d" % (found.st_size, found.st_mtime_ns)))
    digest = _digest(content)
    edit = None
    if before and before.digest == digest:
        edit = before.edit
    elif before and before.content is not None:
        edit = {"before": before.digest, **_difference(before.content, content)}
    return KnownFile(signature, found.st_ctime, digest, content if keep else None, edit)


def _content(path: str, files: Files) -> bytes | None:
    """None if a command could not read it, or if it is no text."""
    try:
        source = files.check(path, "")
        if source.closed or source.form:
            return None
        with open_checked(source) as file:
            content = file.read(MAX_FILE_BYTES)
    except (Unreadable, OSError):
        return None
    if b"\0" in content or holds_private_key(content):
        return None
    return content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]


def _difference(old: bytes, new: bytes) -> Json:
    before = old.decode(errors="surrogateescape").splitlines()
    after = new.decode(errors="surrogateescape").splitlines()
    removed, added = _changed_places(before, after)
    return {
        "removed": [_in_context(before, place) for place in removed[:MAX_CHANGED_LINES]],
        "added": [_in_context(after, place) for place in added[:MAX_CHANGED_LINES]],
        "more": len(removed[MAX_CHANGED_LINES:]) + len(added[MAX_CHANGED_LINES:]),
    }


def _changed_places(before: list[str], after: list[str]) -> tuple[list[int], list[int]]:
    start = _alike_at_the_start(before, after)
    end = _alike_at_the_start(before[start:][::-1], after[start:][::-1])
    old = range(start, len(before) - end)
    new = range(start, len(after) - end)
    if max(len(old), len(new)) > MAX_DIFFERING_LINES:  # difflib would take too long
        kept = set(before) & set(after)
        removed = [place for place in old if before[place] not in kept]
        added = [place for place in new if after[place] not in kept]
    else:
        removed = []
        added = []
        matcher = difflib.SequenceMatcher(None, before[old.start : old.stop], after[new.start : new.stop])
        for verb, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            if verb != "equal":
                removed += old[old_from:old_to]
                added += new[new_from:new_to]
    return [place for place in removed if before[place].strip()], [place for place in added if after[place].strip()]


def _alike_at_the_start(before: list[str], after: list[str]) -> int:
    differing = (place for place, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(differing, min(len(before), len(after)))


def _in_context(lines: list[str], place: int) -> list[str]:
    """The line comes last, after those that could mark it as a secret: the two before it, and those it is under."""
    if looks_like_part_of_a_key(lines[place]):
        return ["***"]
    chosen = [place]
    depth = indent(lines[place])
    for earlier in range(place - 1, -1, -1):
        line = lines[earlier]
        is_above = bool(line.strip()) and indent(line) < depth
        if is_above:
            depth = indent(line)
        if is_above or place - earlier <= 2:
            chosen.append(earlier)
        if len(chosen) > MAX_CONTEXT_LINES or (depth == 0 and place - earlier >= 2):
            break
    sections = [earlier for earlier in range(place) if SECTION.fullmatch(lines[earlier])]
    if sections and sections[-1] < chosen[-1]:
        chosen.append(sections[-1])
    return [lines[each][:LINE_CHARS] for each in reversed(chosen)]


def indent(line: str) -> int:
    return len(line) - len(line.lstrip())
