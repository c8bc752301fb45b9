"""Facts and reports in a chat: a page at a time, with the rights of whoever asks or taps."""

from bot.agent.tools import Context
from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.display.blocks import Text, clip
from bot.knowledge.library import Library
from bot.store.knowledge import Entry
from bot.store.outbox import Button

PAGE = 10


class Listing(Feature):
    def __init__(self, library: Library) -> None:
        self._library = library
        self.taps = {"facts": self._turn_page, "reports": self._turn_page, "unlearn": self._delete}

    async def page(
        self, exchange: Exchange, kind: str, words: str, start: int = 0
    ) -> tuple[list[Text], list[list[Button]]]:
        """Of the "facts" or "reports" that hold all the words."""
        words = words.casefold().encode()[:48].decode(errors="ignore")  # they must fit in a button
        readable = await self._library.readable(Context(exchange.person))
        entries = [each for each in readable if bool(each.report) == (kind == "reports")]
        found = [each for each in entries if not words or all(map(_line(each).casefold().count, words.split()))]
        shown = found[start : start + PAGE]
        deletes = [Button(exchange.words("delete", n=f"#{each.id}"), f"unlearn:{each.id}") for each in shown]
        rows = [deletes[first : first + 3] for first in range(0, len(deletes), 3)]
        if kind == "reports":
            rows = [[Button(f"▶ {e.report}", f"report:{e.id}"), d] for e, d in zip(shown, deletes, strict=True)]
        if left := len(found[start + PAGE :]):
            rows.append([Button(exchange.words("more_entries", n=left), f"{kind}:{start + PAGE} {words}")])
        return [Text(_line(each)) for each in shown], rows

    async def tapped(self, exchange: Exchange) -> Entry:
        for entry in await self._library.readable(Context(exchange.person)):
            if str(entry.id) == exchange.incoming.text:
                return entry
        raise Refused(exchange.words("entry_gone"))

    async def _turn_page(self, exchange: Exchange) -> None:
        start, _, words = exchange.incoming.text.partition(" ")
        blocks, buttons = await self.page(
            exchange, exchange.incoming.verb, words, int(start) if start.isdecimal() else 0
        )
        exchange.require(bool(blocks), "entry_gone")
        exchange.show(*blocks, buttons=buttons)

    async def _delete(self, exchange: Exchange) -> None:
        entry = await self.tapped(exchange)
        exchange.require(exchange.person.operates or exchange.person.id == entry.author, "needs_operator")
        self._library.shelf.change(exchange.batch, None, entry)
        exchange.audit("deleted", _line(entry))
        exchange.show(Text(exchange.words("entry_deleted", id=entry.id)), Text(entry.text, "code"))


def _line(entry: Entry) -> str:
    subject = entry.database or entry.host
    about = filter(None, [f"#{entry.id}", entry.report, subject and f"@{subject}", entry.by, entry.day])
    return f"{' · '.join(about)}\n{clip(entry.text, 120) if entry.report else entry.text}"
