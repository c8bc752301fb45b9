"""Facts and reports in a chat: a page at a time, with the rights of whoever asks or taps."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.tools import Context
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text, clip
from bot.knowledge.library import Library
from bot.store.knowledge import Fact, Report, ShelfContents
from bot.store.outbox import Button

PAGE_SIZE = 10
SEARCH_BYTES = 48  # the words must fit in a button


@dataclass(frozen=True)
class ListedPage:
    blocks: list[Text]
    buttons: list[list[Button]]


class Listing(Feature):
    def __init__(self, library: Library) -> None:
        self._library = library
        self.taps = {"facts": self._turn_page, "reports": self._turn_page, "unlearn": self._delete}

    async def page(self, exchange: Exchange, kind: str, search: str, start: int = 0) -> ListedPage:
        """Of the "facts" or "reports" that hold all the words of the search."""
        search = search.casefold().encode()[:SEARCH_BYTES].decode(errors="ignore")
        readable = await self._library.readable(Context(exchange.person))
        every: Sequence[Fact | Report] = readable.reports if kind == "reports" else readable.facts
        found = [each for each in every if all(word in _line(each).casefold() for word in search.split())]
        end = start + PAGE_SIZE
        blocks = []
        report_rows = []
        fact_buttons = []
        for each in found[start:end]:
            blocks.append(Text(_line(each)))
            delete = Button(exchange.words("delete", n=f"#{each.id}"), f"unlearn:{each.id}")
            if isinstance(each, Fact):
                fact_buttons.append(delete)
                continue
            report_rows.append([Button(f"▶ {each.name}", f"report:{each.id}"), delete])
            if each.in_doubt:
                blocks.append(Text(exchange.words("report_in_doubt"), "italic"))
                report_rows.append([Button(exchange.words("still_right", id=each.id), f"vouch:{each.id}")])
        rows = report_rows + in_rows(fact_buttons, 3)
        if len(found) > end:
            rows.append([Button(exchange.words("more_entries", n=len(found) - end), f"{kind}:{end} {search}")])
        return ListedPage(blocks, rows)

    def tapped(self, exchange: Exchange, contents: ShelfContents) -> Fact | Report:
        readable = self._library.within_rights(contents, Context(exchange.person))
        every: list[Fact | Report] = [*readable.facts, *readable.reports]
        for each in every:
            if str(each.id) == exchange.incoming.text:
                return each
        raise Declined(exchange.words("entry_gone"))

    async def _turn_page(self, exchange: Exchange) -> None:
        start, _, search = exchange.incoming.text.partition(" ")
        page = await self.page(exchange, exchange.incoming.verb, search, int(start) if start.isdecimal() else 0)
        exchange.require(bool(page.blocks), "entry_gone")
        exchange.show(*page.blocks, buttons=page.buttons)

    async def _delete(self, exchange: Exchange) -> None:
        contents = await self._library.shelf.read()
        old = self.tapped(exchange, contents)
        exchange.require(exchange.person.operates or exchange.person.id == old.author, "needs_operator")
        doubted = await self._library.delete(exchange.batch, contents, old)
        exchange.audit("deleted", _line(old))
        whole = old.text if isinstance(old, Fact) else old.sql
        blocks = [Text(exchange.words("entry_deleted", id=old.id)), Text(whole, "code")]
        if doubted:
            context = Context(exchange.person, language=exchange.incoming.language)
            blocks.append(Text(self._library.doubt_warning(doubted, context)))
        exchange.show(*blocks)


def in_rows(buttons: list[Button], width: int) -> list[list[Button]]:
    return [buttons[start : start + width] for start in range(0, len(buttons), width)]


def _line(saved: Fact | Report) -> str:
    if isinstance(saved, Report):
        about = [saved.name, f"@{saved.database}"]
        text = clip(saved.sql, 120)
    else:
        subject = saved.database or saved.host
        about = [f"@{subject}"] if subject else []
        text = saved.text
    heading = " · ".join(filter(None, [f"#{saved.id}", *about, saved.by, saved.day]))
    return f"{heading}\n{text}"
