"""/note and /notes. A note is a fact whose scope is one chat, so it needs nobody's approval."""

from typing import NoReturn

from bot.agent.tools import Context
from bot.chat.exchange import Declined, Exchange
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.knowledge.library import Library
from bot.knowledge.listing import Listing, in_rows
from bot.masking import Secrets
from bot.store.connection import Batch
from bot.store.knowledge import Fact
from bot.store.outbox import Button

# Every request carries all of a chat's notes.
MAX_NOTES = 30
MAX_CHARS = 8000


class Notes(Feature):
    def __init__(self, library: Library, listing: Listing, secrets: Secrets) -> None:
        self._library = library
        self._shelf = library.shelf
        self._listing = listing
        self._secrets = secrets
        self.commands = {"note": self._add, "notes": self._show}
        self.taps = {"drop_note": self._delete}

    async def move(self, batch: Batch, old: str, new: str) -> None:
        contents = await self._shelf.read()
        if moved := [note.model_copy(update={"chat": new}) for note in contents.notes_of(old)]:
            self._shelf.change(batch, save=moved)

    async def _add(self, exchange: Exchange) -> None:
        exchange.require_operator_in_groups()
        new = Fact(text=self._secrets.mask_known(exchange.incoming.text), chat=exchange.chat.key)
        exchange.require(bool(new.text), "usage_note")
        contents = await self._shelf.read()
        self._shelf.expect(exchange.batch, contents)
        notes = contents.notes_of(new.chat)
        if paste := exchange.continues:  # a note is kept whole, or not at all
            begun = next((note for note in notes if note.id == paste.saved_as), None)
            if not begun:
                _refuse(exchange)
            notes.remove(begun)
            self._shelf.change(exchange.batch, delete=[begun])
            new.text = self._secrets.mask_known(f"{begun.text}\n{new.text}")
        notes.append(new)
        if len(notes) > MAX_NOTES or sum(len(note.text) for note in notes) > MAX_CHARS:
            _refuse(exchange)
        self._library.sign(new, contents, Context(exchange.person))
        self._shelf.change(exchange.batch, save=[new])
        exchange.tell("note_saved")
        exchange.wait_for_the_rest(saved_as=new.id)

    async def _show(self, exchange: Exchange) -> None:
        notes = (await self._shelf.read()).notes_of(exchange.chat.key)
        facts = await self._listing.page(exchange, "facts", exchange.incoming.text)
        exchange.require(bool(notes or facts.blocks), "no_notes")
        lines = []
        buttons = []
        for number, note in enumerate(notes, 1):
            lines.append(f"{number}. {note.text}")
            buttons.append(Button(exchange.words("delete", n=number), f"drop_note:{note.id}"))
        blocks = [Text("\n".join(lines))] if lines else []
        if facts.blocks:
            blocks += [Text(exchange.words("team_facts")), *facts.blocks]
        exchange.show(*blocks, buttons=in_rows(buttons, 4) + facts.buttons)

    async def _delete(self, exchange: Exchange) -> None:
        exchange.require_operator_in_groups()
        notes = (await self._shelf.read()).notes_of(exchange.chat.key)
        note = next((note for note in notes if str(note.id) == exchange.incoming.text), None)
        if not note:
            raise Declined(exchange.words("already_gone"))
        self._shelf.change(exchange.batch, delete=[note])
        exchange.tell("note_deleted", text=note.text)


def _refuse(exchange: Exchange) -> NoReturn:
    exchange.wait_for_the_rest(saved_as=None)
    raise Declined(exchange.words("notes_full", notes=MAX_NOTES, chars=MAX_CHARS))
