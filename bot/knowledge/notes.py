"""/note and /notes: what people tell the model about their business."""

from bot.chat.exchange import Exchange, Refused
from bot.chat.feature import Feature
from bot.display.blocks import Text
from bot.knowledge.listing import Listing
from bot.masking import Secrets
from bot.store.outbox import Button

MAX_NOTES, MAX_CHARS = 30, 8000  # every request carries them


class Notes(Feature):
    def __init__(self, secrets: Secrets, listing: Listing) -> None:
        self._secrets, self._listing = secrets, listing
        self.commands = {"note": self._add, "notes": self._show}
        self.taps = {"unnote": self._delete}

    async def _add(self, exchange: Exchange) -> None:
        exchange.require_operator_in_groups()
        text = self._secrets.mask_known(exchange.incoming.text)
        exchange.require(bool(text), "usage_note")
        notes = [*exchange.chat.notes.values(), text]
        if len(notes) > MAX_NOTES or sum(map(len, notes)) > MAX_CHARS:
            raise Refused(exchange.words("notes_full", notes=MAX_NOTES, chars=MAX_CHARS))
        exchange.chat.add_note(exchange.batch, exchange.incoming.message, text)
        exchange.tell("note_saved")

    async def _show(self, exchange: Exchange) -> None:
        facts, more = await self._listing.page(exchange, "facts", exchange.incoming.text)
        exchange.require(bool(exchange.chat.notes or facts), "no_notes")
        numbered = list(enumerate(exchange.chat.notes.items(), 1))
        buttons = [Button(exchange.words("delete", n=number), f"unnote:{id_}") for number, (id_, _) in numbered]
        listing = "\n".join(f"{number}. {text}" for number, (_, text) in numbered)
        blocks = [Text(text) for text in (listing, exchange.words("team_facts") if facts else "") if text]
        exchange.show(
            *blocks, *facts, buttons=[buttons[start : start + 4] for start in range(0, len(buttons), 4)] + more
        )

    async def _delete(self, exchange: Exchange) -> None:
        exchange.require_operator_in_groups()
        id_ = next((id_ for id_ in exchange.chat.notes if str(id_) == exchange.incoming.text), None)
        if id_ is None:
            raise Refused(exchange.words("already_gone"))
        exchange.chat.delete_note(exchange.batch, id_)
        exchange.tell("note_deleted", text=exchange.chat.notes[id_])
