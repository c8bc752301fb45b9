"""Bounds the pictures that one request carries. The person is told of each that the model does not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.agent.events import Emit
from bot.agent.messages import Message, Question, Reply
from bot.agent.model import Model, Request
from bot.agent.window import without_images
from bot.display.texts import say
from bot.store import pictures
from bot.store.chats import Item, Reading
from bot.store.connection import Batch, Store

MAX_PICTURES = 10  # a whole album
MAX_MB = 12  # 16 in base64, under the 20 that Gemini takes
FOLLOW_UPS = 3  # later questions that a picture still goes with


def _fit(sizes: Sequence[int]) -> bool:
    return len(sizes) <= MAX_PICTURES and sum(sizes) <= MAX_MB << 20


def leave_out_excess(items: Sequence[Item], language: str) -> str:
    """Before any download. Captions stay. Returns what to tell the person, if anything."""
    sent = [(item, item.media.size) for item in items if item.media and item.media.kind == "image"]
    seen = max(n for n in range(len(sent) + 1) if _fit([size for _, size in sent[:n]]))
    if seen == len(sent):
        return ""
    for item, _ in sent[seen:]:
        item.media = item.reading = None
    sent[seen][0].reading = Reading(told=f"({len(sent) - seen} further pictures were left out.)")
    return say(language, "pictures_left_out", seen=seen, sent=len(sent), most=MAX_PICTURES, mb=MAX_MB)


async def make_room(
    store: Store, batch: Batch, chat: str, messages: Sequence[Message], new: Sequence[str]
) -> list[Message] | None:
    """The history without the pictures that must go before the next question, or None if all may stay."""
    questions = [(place, each) for place, each in enumerate(messages) if isinstance(each, Question)]
    if not new and not any(question.images for _, question in questions):
        return None
    stored, kept, after = await pictures.stored(store, chat), list(new), list(messages)
    for age, (place, question) in enumerate(reversed(questions)):
        present = all(each in stored for each in question.images)
        if present and age < FOLLOW_UPS and _fit([*map(pictures.size, [*kept, *question.images])]):
            kept += question.images
        else:
            after[place] = without_images(question)
    pictures.delete(batch, chat, stored.difference(kept))
    return None if after == list(messages) else after


@dataclass(frozen=True)
class SeeingModel:
    """Puts the pictures themselves in place of their references."""

    model: Model
    store: Store
    chat: str

    async def reply(self, request: Request, emit: Emit) -> Reply:
        messages = [await self._shown(message) for message in request.messages]
        return await self.model.reply(replace(request, messages=messages), emit)

    async def _shown(self, message: Message) -> Message:
        if not (isinstance(message, Question) and message.images):
            return message
        urls = [await pictures.url_of(self.store, self.chat, each) for each in message.images]
        return replace(message, images=tuple(urls)) if all(urls) else without_images(message)
