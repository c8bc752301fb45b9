"""What the model is told of the team's knowledge: a little always, and the rest when it matches."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from bot.agent.tools import Context
from bot.agent.toolset import Finding, Recalled, Toolset
from bot.data.sql.catalog.relations import bare
from bot.data.sql.databases import Databases
from bot.display.blocks import clip, well_formed
from bot.display.texts import say
from bot.knowledge.library import reader
from bot.knowledge.recall.index import Known, WordIndex
from bot.knowledge.recall.lines import line_of, matches, size_of
from bot.knowledge.runbooks.folder import KnowledgeFolder
from bot.knowledge.runbooks.passages import Passage
from bot.knowledge.words import family, terms
from bot.store.knowledge import Report, Shelf, ShelfContents

ALWAYS_BYTES = 1500
TOPIC_CHARS = 4000
MAX_TOPICS = 20
WITHIN_A_TURN = 60  # seconds: a question asks Redis for changes, and the rest of its turn need not
DOCTOR_SECONDS = 60


@dataclass(frozen=True)
class _Subject:
    """All that is known of one database, of the hosts, or of everything. It is told whole or not at all."""

    database: str
    for_operators: bool
    known: list[Known]
    size: int


@dataclass(frozen=True)
class _AlwaysTold:
    known: list[Known]
    databases_with_more: list[str]


class Recall(Toolset):
    def __init__(
        self, databases: Databases, shelf: Shelf | None, folder: KnowledgeFolder | None, zone: ZoneInfo
    ) -> None:
        self._databases = databases
        self._zone = zone
        self._shelf = shelf
        self._folder = folder
        self.title = "Knowledge" if folder else ""
        self._contents = ShelfContents()
        self._passages: Sequence[Passage] = ()
        self._index = WordIndex([])
        self._subjects: list[_Subject] = []
        self._building = asyncio.Lock()
        self._told_left_out: dict[str, set[Path]] = {}  # by chat

    async def start(self) -> None:
        if self._folder:
            await self._folder.refresh()

    async def stop(self) -> None:
        if self._folder:
            self._folder.close()

    async def prompt(self, context: Context) -> str:
        await self._catch_up(WITHIN_A_TURN)
        always = self._always(context)
        lines = [line_of(each, self._today()) for each in always.known]
        if always.databases_with_more:  # with a small schema in the prompt, the model would have no reason to
            names = ", ".join(always.databases_with_more)
            lines.append(f"- More on {names}: get_schema adds it, so search for a table before using it.")
        if lines:
            lines.insert(0, "The team has taught you:")
        if notes := self._contents.notes_of(context.chat):
            lines += ["Notes from the team:", *(f"- {note.text}" for note in notes)]
        return "\n".join(lines)

    async def recall(self, context: Context, topics: Sequence[str]) -> Recalled:
        notice = await self._read_folder(context)
        await self._catch_up(0)
        if not self._index.known:
            return Recalled(notice=notice)
        topics = [topic[-TOPIC_CHARS:] for topic in list(dict.fromkeys(topics))[:MAX_TOPICS]]
        wanted = [terms(topic) for topic in topics]
        lines = await self._matches(context, wanted, asked=" ".join(topics).casefold())
        if not lines:
            return Recalled(notice=notice)
        return Recalled("\n".join(["From the team's knowledge, if it applies:", *lines]), notice)

    async def about_tables(self, context: Context, database: str, tables: list[str]) -> str:
        await self._catch_up(WITHIN_A_TURN)
        if not self._index.known:
            return ""
        wanted: list[str] = []
        for name in map(bare, tables):
            wanted += [family(name)] if name.isascii() else terms(name)
        lines = await self._matches(context, [dict.fromkeys(wanted, 1)], database=database)
        return "\n".join(["The team on these tables:", *lines]) if lines else ""

    async def check(self) -> list[Finding]:
        folder = self._folder
        assert folder
        problems = [f"{folder.root / name} does not answer." for name in await folder.refresh(DOCTOR_SECONDS)]
        problems += [f"{folder.root / name} is left out: {cause}." for name, cause in folder.left_out.items()]
        unknown = {passage.database for passage in folder.passages} - {"", *self._databases.sources}
        problems += [f"nobody reads the files about {name}: there is no such database." for name in sorted(unknown)]
        if problems:
            return [("FAIL", problem) for problem in problems[:10]]
        return [("ok" if folder.passages else "note", f"{len(folder.passages)} passages of Markdown in KNOWLEDGE_DIR.")]

    async def _read_folder(self, context: Context) -> str:
        """Returns what the person must know. A fault that will last until someone mends it is told once."""
        if not self._folder:
            return ""
        notices = []
        if unanswered := await self._folder.refresh():
            notices.append(say(context.language, "knowledge_unanswered", names=_named(unanswered, context)))
        left_out = self._folder.left_out
        if not left_out.keys() <= self._told_left_out.get(context.chat, set()):
            notices.append(say(context.language, "knowledge_left_out", names=_named(list(left_out), context)))
        self._told_left_out[context.chat] = set(left_out)
        return "\n".join(notices)

    async def _catch_up(self, max_age: float) -> None:
        if self._shelf:  # outside the lock, so that no chat waits for another's trip to Redis
            await self._shelf.read(max_age)
        async with self._building:
            contents = await self._shelf.read(WITHIN_A_TURN) if self._shelf else self._contents
            passages = self._folder.passages if self._folder else self._passages
            if contents is self._contents and passages is self._passages:
                return
            known: list[Known] = [*contents.facts, *contents.reports, *passages]
            index = await asyncio.to_thread(WordIndex, known, self._index)
            self._subjects = await asyncio.to_thread(_by_subject, known, self._today())
            self._index = index
            self._contents = contents
            self._passages = passages

    def _always(self, context: Context) -> _AlwaysTold:
        """As much as fits, since "amounts are in fen" matches no question."""
        may_read = reader(self._databases, context)
        told: list[Known] = []
        with_more = set()
        room = ALWAYS_BYTES
        for subject in filter(may_read, self._subjects):
            if subject.size <= room:
                told += subject.known
                room -= subject.size
            elif subject.database:
                with_more.add(subject.database)
        return _AlwaysTold(told, sorted(with_more))

    async def _matches(
        self, context: Context, wanted: Sequence[Mapping[str, int]], asked: str = "", database: str = ""
    ) -> list[str]:
        may_read = reader(self._databases, context)
        told = {id(each) for each in self._always(context).known}
        index = self._index

        def allowed(known: Known) -> bool:
            if database and (known.for_operators or known.database not in ("", database)):
                return False
            # One in doubt is no example to follow. It is given only to someone who names it, as to mend it.
            if isinstance(known, Report) and known.in_doubt and known.name.casefold() not in asked:
                return False
            return may_read(known) and id(known) not in told

        def search() -> list[str]:
            return matches(index.known, [index.search(each, allowed) for each in wanted], self._today())

        return await asyncio.to_thread(search)

    def _today(self) -> date:
        return datetime.now(self._zone).date()


def _by_subject(known: Sequence[Known], today: date) -> list[_Subject]:
    """Taught facts come before files, and what is for everyone before what is for operators."""
    groups: dict[tuple[bool, bool, str], list[Known]] = defaultdict(list)
    for each in known:
        if not isinstance(each, Report):
            groups[isinstance(each, Passage), each.for_operators, each.database].append(each)
    subjects = []
    for key in sorted(groups):
        group = groups[key]
        size = sum(size_of(line_of(each, today)) for each in group)
        subjects.append(_Subject(group[0].database, group[0].for_operators, group, size))
    return subjects


def _named(names: Sequence[Path], context: Context) -> str:
    """A file's name may itself be about something that an analyst may not read."""
    if not context.person.operates:
        return "KNOWLEDGE_DIR"
    return clip(well_formed(", ".join(str("KNOWLEDGE_DIR" / name) for name in names)), 200)
