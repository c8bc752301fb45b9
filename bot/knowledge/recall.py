"""What the model is told of the team's knowledge: a little always, and the rest when it matches."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from bot.agent.tools import Context
from bot.agent.toolset import Finding, Toolset
from bot.data.sql.catalog.relations import bare
from bot.data.sql.databases import Databases
from bot.knowledge.library import reader
from bot.knowledge.reports.dates import DATE, filled
from bot.knowledge.search import Index, family, terms
from bot.store.knowledge import Entry, Shelf

if TYPE_CHECKING:
    from bot.knowledge.folder import Folder

ALWAYS_BYTES, MATCHED_BYTES, MAX_MATCHES, QUESTION_CHARS = 1500, 4000, 8, 4000
WITHIN_A_TURN = 60  # seconds: a question asks Redis for changes, and the rest of its turn need not
Subject = tuple[int, list[Entry]]  # its facts, after their size


class Recall(Toolset):
    def __init__(self, databases: Databases, shelf: Shelf | None, folder: "Folder | None", zone: ZoneInfo) -> None:
        self._zone = zone
        self._databases, self._shelf, self._folder = databases, shelf, folder
        self.title = "Knowledge" if folder else ""
        self._sources: list[list[Entry]] = []
        self._index, self._subjects = Index([]), list[Subject]()
        self._building = asyncio.Lock()

    async def start(self) -> None:
        if self._folder:
            async with self._building:
                await asyncio.to_thread(self._folder.refresh)

    async def prompt(self, context: Context) -> str:
        await self._refresh(WITHIN_A_TURN)
        told, untold = self._always(context)
        lines = list(map(self._line, told))
        if untold:  # with a small schema in the prompt, the model would have no reason to
            lines.append(f"- More on {', '.join(untold)}: get_schema adds it, so search for a table before using it.")
        return "\n".join(["The team has taught you:", *lines]) if lines else ""

    async def recall(self, context: Context, question: str) -> str:
        await self.start()
        await self._refresh(0)
        wanted = dict(sorted(terms(question[-QUESTION_CHARS:]))) if self._index.entries else {}  # its highest weight
        return await self._matches(context, wanted, "From the team's knowledge, if it applies:")

    async def about_tables(self, context: Context, database: str, tables: list[str]) -> str:
        await self._refresh(WITHIN_A_TURN)
        names = map(bare, tables)
        wanted = [term for name in names for term in ([family(name)] if name.isascii() else dict(terms(name)))]
        return await self._matches(context, dict.fromkeys(wanted, 1), "The team on these tables:", database)

    async def check(self) -> list[Finding]:
        assert self._folder
        await self.start()
        entries, problems = self._folder.entries, self._folder.problems
        unknown = {each.database for each in entries} - {"", *self._databases.sources}
        problems = [*problems, *(f"nobody reads databases/{name}: there is no such database." for name in unknown)]
        counted: Finding = "ok" if entries else "note", f"{len(entries)} passages of Markdown in KNOWLEDGE_DIR."
        return [("FAIL", problem) for problem in problems[:10]] or [counted]

    async def _refresh(self, max_age: float) -> None:
        stored = [await self._shelf.entries(max_age)] if self._shelf else []
        async with self._building:
            sources = [*stored, *([self._folder.entries] if self._folder else [])]
            if list(map(id, sources)) != list(map(id, self._sources)):
                self._index, self._subjects = await asyncio.to_thread(self._build, sources)
                self._sources = sources

    def _build(self, sources: list[list[Entry]]) -> tuple[Index, list[Subject]]:
        entries, subjects = [entry for source in sources for entry in source], defaultdict(list)
        for entry in entries:
            if not entry.report:
                subjects[not entry.id, bool(entry.host), entry.database].append(entry)
        return Index(entries, self._index), [(self._size(facts), facts) for _, facts in sorted(subjects.items())]

    def _always(self, context: Context) -> tuple[list[Entry], list[str]]:
        """The facts that fit, since "amounts are in fen" matches no question; and the databases that have more."""
        may_read, told, untold, room = reader(self._databases, context), list[Entry](), set(), ALWAYS_BYTES
        for size, facts in (subject for subject in self._subjects if may_read(subject[1][0])):
            if size <= room:
                told, room = told + facts, room - size
            elif facts[0].database:
                untold.add(facts[0].database)
        return told, sorted(untold)

    async def _matches(self, context: Context, wanted: Mapping[str, int], heading: str, database: str = "") -> str:
        may_read, told = reader(self._databases, context), set(map(id, self._always(context)[0]))

        def allowed(entry: Entry) -> bool:
            concerns = not database or (entry.database in ("", database) and not entry.host)
            return concerns and may_read(entry) and id(entry) not in told

        index, chosen, room = self._index, {}, MATCHED_BYTES
        found = await asyncio.to_thread(index.search, wanted, allowed) if index.entries else []
        for place in found[:MAX_MATCHES]:
            if (size := self._size([index.entries[place]])) <= room:
                chosen[place], room = self._line(index.entries[place]), room - size
        more = [f"({left} weaker or longer matches are left out.)"] if (left := len(found) - len(chosen)) else []
        return "\n".join([heading, *(chosen[place] for place in sorted(chosen)), *more]) if chosen else ""

    def _size(self, entries: list[Entry]) -> int:
        return sum(len(self._line(entry).encode()) + 1 for entry in entries)

    def _line(self, entry: Entry) -> str:
        if entry.report:
            sql = filled(entry.text, datetime.now(self._zone).date())
            dates = ", ".join(dict.fromkeys(each[0] for each in DATE.finditer(entry.text)))
            kept = dates and f" (its dates as {dates})"  # or saving it again would freeze them
            return f"- A checked query on {entry.database}, saved as /report {entry.report}{kept}: {sql}"
        subject = entry.database or entry.host.strip("*")
        return f"- [{f'#{entry.id}' if entry.id else entry.by}{subject and f', on {subject}'}] {entry.text}"
