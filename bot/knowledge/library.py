"""Who may read, add and delete the team's facts and reports."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.tools import Context, NeedsApproval, Scope, ToolError
from bot.data.sql.databases import Databases
from bot.display.blocks import clip, well_formed
from bot.display.texts import say
from bot.store import approvals
from bot.store.connection import Batch
from bot.store.knowledge import Entry, Shelf

MAX_ENTRIES, MAX_WAITING = 5000, 5


def reader(databases: Databases, context: Context) -> Callable[[Entry], bool]:
    """Tells whether the person may read an entry's subject."""
    names = {"", *databases.names(context)} - {"uploads"}
    return lambda entry: entry.database in names and (context.person.operates or not entry.host)


def one_line(text: str) -> str:
    """Without invisible characters, so that whoever approves it sees all that the model will."""
    return "".join(c for c in " ".join(well_formed(text).split()) if unicodedata.category(c) not in ("Cc", "Cf"))


def require_shown(entry: Entry | None, context: Context) -> None:
    """Between a card and its tap, another entry may have taken the name."""
    if entry and context.approval and entry.id not in context.approval.scope.entries:
        raise ToolError(f"nothing was saved: #{entry.id} is newer than what was approved. Ask again.")


@dataclass(frozen=True)
class Library:
    shelf: Shelf
    databases: Databases
    zone: ZoneInfo

    async def readable(self, context: Context) -> list[Entry]:
        return list(filter(reader(self.databases, context), await self.shelf.entries()))

    def database(self, name: str | None, context: Context) -> str:
        """Not `uploads`, which is another database in each chat."""
        names = [each for each in self.databases.names(context) if each != "uploads"]
        if (wanted := (name or "").strip().lower() or (names[0] if len(names) == 1 else "main")) not in names:
            raise ToolError(say(context.language, "no_shared_database", name=clip(wanted, 60), names=", ".join(names)))
        return wanted

    def add(self, batch: Batch, context: Context, new: Entry, old: Entry | None) -> None:
        require_shown(old, context)
        if not old and len(self.shelf.known) >= MAX_ENTRIES:
            raise ToolError(say(context.language, "knowledge_full", limit=MAX_ENTRIES))
        new.author, new.by = context.person.id, context.person.name
        new.day = f"{datetime.now(self.zone):%Y-%m-%d}"
        self.shelf.change(batch, new, old)

    async def ask(self, context: Context, preview: str, old: Entry | None) -> None:
        """Returns once an operator has approved: an entry steers operators' turns too."""
        if context.approval:
            return
        waiting = [] if context.person.operates else await approvals.every(self.shelf.store)
        if sum(each.by_operator and each.asker.sender == context.person.id for each in waiting) >= MAX_WAITING:
            raise ToolError(say(context.language, "too_many_waiting", limit=MAX_WAITING))
        raise NeedsApproval(preview, Scope(entries=(old.id,) if old else ()), by_operator=True)
