"""Who may read, add and delete the team's facts and reports."""

import asyncio
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Protocol
from zoneinfo import ZoneInfo

from bot.agent.tools import Context, NeedsApproval, Scope, ToolError
from bot.data.sql.databases import Databases
from bot.display.blocks import clip, well_formed
from bot.display.texts import say
from bot.knowledge.doubts import resting_on
from bot.store import approvals
from bot.store.connection import Batch
from bot.store.knowledge import Fact, Report, Shelf, ShelfContents

MAX_ENTRIES = 5000
MAX_WAITING = 5
MAX_NAMED_REPORTS = 20


class Scoped(Protocol):
    """A fact, a report or a runbook's passage."""

    @property
    def database(self) -> str: ...

    @property
    def for_operators(self) -> bool: ...


def reader(databases: Databases, context: Context) -> Callable[[Scoped], bool]:
    """Tells whether something is within the person's rights."""
    names = {"", *databases.names(context)} - {"uploads"}
    return lambda scoped: scoped.database in names and (context.person.operates or not scoped.for_operators)


def one_line(text: str) -> str:
    """Without invisible characters, so that whoever approves it sees all that the model will."""
    line = " ".join(well_formed(text).split())
    return "".join(character for character in line if unicodedata.category(character) not in ("Cc", "Cf"))


def require_shown(saved: Fact | Report | None, context: Context) -> None:
    """Between a card and its tap, another entry may have taken the name."""
    if saved and context.approval and saved.id not in context.approval.scope.entries:
        raise ToolError(f"nothing was saved: #{saved.id} is newer than what was approved. Ask again.")


@dataclass(frozen=True)
class Library:
    shelf: Shelf
    databases: Databases
    zone: ZoneInfo

    def today(self) -> date:
        return datetime.now(self.zone).date()

    def within_rights(self, contents: ShelfContents, context: Context) -> ShelfContents:
        may_read = reader(self.databases, context)
        facts = [fact for fact in contents.facts if may_read(fact)]
        reports = [report for report in contents.reports if may_read(report)]
        return replace(contents, facts=facts, reports=reports)

    async def readable(self, context: Context) -> ShelfContents:
        return self.within_rights(await self.shelf.read(), context)

    def database(self, name: str | None, context: Context) -> str:
        """Never `uploads`, which is another database in each chat."""
        names = [each for each in self.databases.names(context) if each != "uploads"]
        default = names[0] if len(names) == 1 else "main"
        wanted = (name or "").strip().lower() or default
        if wanted not in names:
            raise ToolError(say(context.language, "no_shared_database", name=clip(wanted, 60), names=", ".join(names)))
        return wanted

    def sign(self, new: Fact | Report, contents: ShelfContents, context: Context) -> None:
        new.id = contents.next_id
        new.author = context.person.id
        new.by = context.person.name
        new.day = self.today().isoformat()

    async def add(
        self, batch: Batch, contents: ShelfContents, context: Context, new: Fact | Report, old: Fact | Report | None
    ) -> list[Report]:
        """In place of the old one, if there is one. Returns the reports that this puts in doubt."""
        require_shown(old, context)
        if not old and len(contents.facts) + len(contents.reports) >= MAX_ENTRIES:
            raise ToolError(say(context.language, "knowledge_full", limit=MAX_ENTRIES))
        self.sign(new, contents, context)
        doubted = []
        if isinstance(old, Fact) and isinstance(new, Fact):
            doubted = await _put_in_doubt(old, new, contents)
        self.shelf.expect(batch, contents)
        self.shelf.change(batch, save=[new, *doubted], delete=[old] if old else [])
        return doubted

    async def delete(self, batch: Batch, contents: ShelfContents, old: Fact | Report) -> list[Report]:
        """Returns the reports that this puts in doubt."""
        doubted = await _put_in_doubt(old, None, contents) if isinstance(old, Fact) else []
        self.shelf.expect(batch, contents)
        self.shelf.change(batch, save=doubted, delete=[old])
        return doubted

    def doubt_warning(self, doubted: Sequence[Report], context: Context) -> str:
        """Names those that the person may read, and counts the rest."""
        if not doubted:
            return ""
        may_read = reader(self.databases, context)
        named = [report.name for report in doubted if may_read(report)][:MAX_NAMED_REPORTS]
        lines = [say(context.language, "reports_in_doubt"), *(f"• {name}" for name in named)]
        if len(named) < len(doubted):
            lines.append(say(context.language, "more_entries", n=len(doubted) - len(named)))
        return "\n".join(lines)

    async def ask(self, context: Context, preview: str, replaced: Fact | Report | None) -> None:
        """Asks for an operator's approval, since what is saved steers operators' turns too."""
        if not context.person.operates:
            waiting = await approvals.every(self.shelf.store)
            theirs = [each for each in waiting if each.by_operator and each.asker.sender == context.person.id]
            if len(theirs) >= MAX_WAITING:
                raise ToolError(say(context.language, "too_many_waiting", limit=MAX_WAITING))
        raise NeedsApproval(preview, Scope(entries=(replaced.id,) if replaced else ()), by_operator=True)


async def _put_in_doubt(old: Fact, new: Fact | None, contents: ShelfContents) -> list[Report]:
    reports = await asyncio.to_thread(resting_on, old, new, contents.reports)
    return [report.model_copy(update={"in_doubt": True}) for report in reports]
