"""/note and /notes: what people tell the model about their business."""

from bot.display.blocks import Text
from bot.service.visit import Refused, Visit
from bot.store.outbox import Button

MAX_NOTES, MAX_CHARS = 30, 8000  # every request carries them


async def add(visit: Visit) -> None:
    visit.require_operator_in_groups()
    text = visit.services.assistant.secrets.mask_known(visit.incoming.text)
    visit.require(bool(text), "usage_note")
    notes = [*visit.chat.notes.values(), text]
    if len(notes) > MAX_NOTES or sum(map(len, notes)) > MAX_CHARS:
        raise Refused(visit.words("notes_full", notes=MAX_NOTES, chars=MAX_CHARS))
    visit.chat.add_note(visit.batch, visit.incoming.message, text)
    visit.tell("note_saved")


async def show(visit: Visit) -> None:
    visit.require(bool(visit.chat.notes), "usage_note")
    numbered = list(enumerate(visit.chat.notes.items(), 1))
    buttons = [Button(visit.words("delete", n=number), f"unnote:{id_}") for number, (id_, _) in numbered]
    listing = "\n".join(f"{number}. {text}" for number, (_, text) in numbered)
    visit.show(Text(listing), buttons=[buttons[start : start + 4] for start in range(0, len(buttons), 4)])


async def delete(visit: Visit) -> None:
    visit.require_operator_in_groups()
    id_ = next((id_ for id_ in visit.chat.notes if str(id_) == visit.incoming.text), None)
    if id_ is None:
        raise Refused(visit.words("already_gone"))
    visit.chat.delete_note(visit.batch, id_)
    visit.tell("note_deleted", text=visit.chat.notes[id_])
