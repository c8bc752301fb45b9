"""KNOWLEDGE_DIR: Markdown files, cut into passages at their headings. It blocks, so it runs in a thread."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from pathlib import Path
from stat import S_ISREG

from markdown_it import MarkdownIt

from bot.display.blocks import well_formed
from bot.display.decoding import decode, plain_lines
from bot.store.knowledge import Entry

log = logging.getLogger(__name__)

MAX_FILES, MAX_BYTES, PASSAGE_CHARS = 2000, 5_000_000, 1200
_PIECE = re.compile(
    "|".join(rf".{{1,{PASSAGE_CHARS}}}{end}" for end in (r"\Z", r"\n\n", r"\n", r"[ 。]", "")), re.DOTALL
)


class Folder:
    def __init__(self, root: Path, databases: Collection[str], mask: Callable[[str], str]) -> None:
        self._root, self._databases, self._mask = root, databases, mask
        self._seen: object = None
        self.entries: list[Entry] = []  # the same list for as long as nothing changes
        self.problems: list[str] = []

    def refresh(self) -> None:
        root, problems = Path(os.path.realpath(self._root)), list[str]()
        stamps = dict(_scan(root, problems))
        if (seen := (stamps, [*problems])) != self._seen:
            entries: list[Entry] = []
            for file in stamps:
                try:
                    entries += self._read(file, file.relative_to(root))
                except OSError as error:
                    problems.append(f"{file} is left out: {error.strerror}.")
            self.entries, self._seen, self.problems = entries, seen, problems
            for problem in problems:
                log.warning("KNOWLEDGE_DIR: %s", problem)

    def _read(self, file: Path, name: Path) -> list[Entry]:
        parts = [part.lower() for part in name.with_suffix("").parts]
        named = [part for parent, part in pairwise(parts) if parent == "databases"]
        named += [part for part in parts if part in self._databases]
        database, host = next(iter(named), ""), "*" if {"hosts", "runbooks"} & set(parts) else ""
        text = self._mask(plain_lines(decode(file.read_bytes(), saved=True).text).replace("\xa0", " "))
        return [
            Entry(
                text=piece.strip(),
                by=" > ".join([well_formed(str(name)), *headings]),
                database=database,
                host=host,
            )
            for headings, section in _sections(text)
            for piece in _PIECE.findall(section)
            if piece.strip()
        ]


def _scan(root: Path, problems: list[str]) -> Iterator[tuple[Path, tuple[int, int]]]:
    count = size = 0
    for folder, folders, names in os.walk(root, onerror=lambda e: problems.append(f"{e.filename}: {e.strerror}.")):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names) if re.fullmatch(r"(?i)[^.].*\.(md|markdown)", name)):
            try:
                stat = file.stat()
                if not S_ISREG(stat.st_mode) or (file.is_symlink() and not file.resolve().is_relative_to(root)):
                    raise OSError(0, "it leads to no file inside the folder")  # a commit could aim a link anywhere
                if count >= MAX_FILES or size + stat.st_size > MAX_BYTES:
                    raise OSError(0, f"the limit is {MAX_FILES:,} files and {MAX_BYTES / 1e6:g} MB in all")
            except OSError as error:
                problems.append(f"{file} is left out: {error.strerror}.")
            else:
                count, size = count + 1, size + stat.st_size
                yield file, (stat.st_ctime_ns, stat.st_size)


def _sections(text: str) -> Iterator[tuple[list[str], str]]:
    """Each with the headings that it stands under."""
    lines, tokens = text.split("\n"), MarkdownIt().disable("inline").parse(text)
    headings: dict[str, str] = {}
    start = 0
    for opening, title in pairwise(tokens):
        if (
            opening.type == "heading_open" and opening.map and (opening.map[0], lines[0].rstrip()) != (1, "---")
        ):  # front matter
            section = "\n".join(lines[start : opening.map[0]]).strip()
            bare = headings and opening.tag > max(headings) and section.lstrip("# ") == headings[max(headings)]
            if not bare:  # such a title lives on in its parts
                yield list(headings.values()), section
            headings = {tag: old for tag, old in headings.items() if tag < opening.tag} | {
                opening.tag: title.content[:80]
            }
            start = opening.map[0]
    yield list(headings.values()), "\n".join(lines[start:])
