"""Which of a chat's watches a person is shown."""

import json
from collections.abc import Sequence

from bot.agent.tools import Person
from bot.store.watches import Watch


def visible(watches: Sequence[Watch], person: Person) -> list[Watch]:
    """An analyst sees their own, and those on a database that they may read. Others would tell of hosts."""
    return [watch for watch in watches if person.operates or watch.creator == person.id or _reads(person, watch)]


def _reads(analyst: Person, watch: Watch) -> bool:
    if watch.check.name not in ("query_db", "report"):
        return False
    database = json.loads(watch.check.arguments).get("database", "main")
    return not analyst.databases or database in (*analyst.databases, "uploads")
