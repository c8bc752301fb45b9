"""Bounds the pictures that one request carries. The person is told of each that the model does not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.agent.events import Emit
from bot.agent.messages import Message, Question, Reply
from bot.agent.model import Model, ModelRequest
from bot.agent.window import without_images
from bot.display.texts import say
from bot.store import pictures
from bot.store.chats import Item, MediaReading
from bot.store.connection import Batch, Store

MAX_PICTURES = 10  # a whole album
MAX_MB = 12  # 16 in base64, under the 20 that Gemini takes
FOLLOW_UPS = 3  # later questions that a picture still goes with


def _fit(sizes: Sequence[int]) -> bool:
    return len(sizes) <= MAX_PICTURES and sum(sizes) <= MAX_MB << 20


def leave_out_excess(items: Sequence[Item], language: str) -> str:
    """Before any download. Captions stay. Returns what to tell the person, if anything."""
    sizes: list[int] = []
    excess: list[Item] = []
    for item in items:
        if not item.media or item.media.kind != "image":
            continue
        if excess or not _fit([*sizes, item.media.size]):
            excess.append(item)
        else:
            sizes.append(item.media.size)
    if not excess:
        return ""
    for item in excess:
        item.media = None
        item.reading = None
    excess[0].reading = MediaReading(told=f"({len(excess)} further pictures were left out.)")
    sent = len(sizes) + len(excess)
    return say(language, "pictures_left_out", seen=len(sizes), sent=sent, most=MAX_PICTURES, mb=MAX_MB)


async def make_room(
    store: Store, batch: Batch, chat: str, messages: Sequence[Message], new: Sequence[str]
) -> list[Message] | None:
    """The history without the pictures that must go before the next question, or None if all may stay."""
    questions = [(place, each) for place, each in enumerate(messages) if isinstance(each, Question)]
    if not new and not any(question.images for _, question in questions):
        return None
    stored = await pictures.stored(store, chat)
    kept = list(new)
    lighter = list(messages)
    for age, (place, question) in enumerate(reversed(questions)):
        sizes = [pictures.size(each) for each in (*kept, *question.images)]
        if stored.issuperset(question.images) and age < FOLLOW_UPS and _fit(sizes):
            kept += question.images
        else:
            lighter[place] = without_images(question)
    pictures.delete(batch, chat, stored.difference(kept))
    return None if lighter == list(messages) else lighter


@dataclass(frozen=True)
class SeeingModel:
    """Puts the pictures themselves in place of their references."""

    model: Model
    store: Store
    chat: str

    async def reply(self, request: ModelRequest, emit: Emit) -> Reply:
        messages = [await self._shown(message) for message in request.messages]
        return await self.model.reply(replace(request, messages=messages), emit)

    async def _shown(self, message: Message) -> Message:
        if not (isinstance(message, Question) and message.images):
            return message
        urls = [await pictures.url_of(self.store, self.chat, each) for each in message.images]
        return replace(message, images=tuple(urls)) if all(urls) else without_images(message)
