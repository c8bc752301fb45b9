"""When the catalogue is read, and who waits for it."""

import asyncio

from bot.agent.tools import ToolError
from bot.data.sql.catalog import cache
from bot.data.sql.catalog.relations import Relation


class Source:
    def __init__(self, *names):
        self.names, self.rows, self.down = list(names), 1, False
        self.answering = asyncio.Event()
        self.answering.set()
        self.catalog = cache.Catalog(self.read, samples=True)

    async def read(self, function, **arguments):
        await self.answering.wait()
        if self.down or function == "samples":
            raise ToolError("no answer")
        tables = [Relation(name, {"id": "int"}, "(id int)", "about", self.rows, sample=name) for name in self.names]
        return {"stamp": "", "dialect": "SQL", "tables": list(map(vars, tables))}


async def test_the_prompt_follows_the_tables_but_not_their_counts_or_an_outage(monkeypatch):
    monkeypatch.setattr(cache, "PROMPT_SECONDS", 0)
    source = Source("orders")
    first = await cache.prompt({"main": source.catalog})
    assert "orders /* about */ (id int)" in first
    source.rows = 2
    assert await cache.prompt({"main": source.catalog}) == first
    source.names.append("refunds")
    assert "refunds" in (second := await cache.prompt({"main": source.catalog}))
    source.down = True
    assert await cache.prompt({"main": source.catalog}) == second


async def test_a_database_that_failed_is_not_waited_for_again(monkeypatch):
    monkeypatch.setattr(cache, "PROMPT_SECONDS", 0)
    monkeypatch.setattr(cache, "FIRST_WAIT", 3600)
    silent, other = Source("orders"), Source("staff")
    silent.down = True
    assert await cache.prompt({"main": silent.catalog}) == ""
    silent.answering.clear()
    assert "staff" in await cache.prompt({"main": silent.catalog, "hr": other.catalog})
    await silent.catalog.stop()


async def test_the_prompt_takes_only_the_schemas_that_fit():
    sources = {
        name: Source(*(f"{name}{n}" for n in range(count)))
        for name, count in {"a": 190, "b": 100, "c": 100, "d": 1}.items()
    }
    text = await cache.prompt({name: source.catalog for name, source in sources.items()})
    assert [name for name in sources if f"{name}0 " in text] == ["b", "d"]


async def test_values_that_cannot_be_read_are_said_to_be_missing():
    text, tables = await Source("orders").catalog.describe("")
    assert tables == ["orders"] and "(id int)" in text and "could not be read" in text
