"""Reads an update: who said what, where, and whether it is meant for this bot."""

import json
import re
from dataclasses import dataclass

from telegram import (
    CallbackQuery,
    Message,
    MessageOrigin,
    MessageOriginChannel,
    MessageOriginChat,
    MessageOriginHiddenUser,
    MessageOriginUser,
    Update,
    User,
)
from telegram.constants import ChatID

from bot.agent.prompt import as_data
from bot.chat.exchange import Incoming
from bot.display.blocks import clip, well_formed
from bot.store.chats import Media, chat_key, is_group
from bot.telegram.marks import as_typed, with_links

KINDS = ["message", "callback_query", "stopped_message_generation"]  # no edits, and no channel posts
LONG_FRAGMENT = 2000  # clients cut a long paste at a line end, at times well short of 4096
PASTE_SECONDS = 2.0
BURST_SECONDS = 1.0
MAX_RICH_CHARS = 8000
MAX_NAME_CHARS = 64

_COMMAND = re.compile(r"/(?P<name>\w+)(?:@(?P<bot>\w+))?(?:\s+|$|(?=[^\x00-\x7f]))", re.ASCII)
_NOBODY = (ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT)
_IMAGES = {"image/jpeg": "jpg", "image/png": "png", "image/webp": "webp"}
_UNSUPPORTED = ("sticker", "video", "video_note", "animation", "location", "contact", "poll", "dice", "story", "game")


@dataclass(frozen=True)
class OwnWords:
    """What the sender typed, as opposed to what they forwarded or replied to."""

    command: str = ""
    text: str = ""
    names_me: bool = False
    is_for_another_bot: bool = False


def read(update: Update, me: User) -> Incoming | None:
    if update.message:
        return _message(update.update_id, update.message, me)
    if update.callback_query:
        return _tap(update.update_id, update.callback_query)
    if stop := update.api_kwargs.get("stopped_message_generation"):
        sender = stop["chat"]["id"]  # drafts exist only in private chats, whose id is the person's
        return Incoming(update.update_id, chat_key(sender, stop.get("message_thread_id")), sender, command="stop")
    return None


def _message(update: int, message: Message, me: User) -> Incoming | None:
    words = _own_words(message, me)
    if words.is_for_another_bot:
        return None
    chat = _chat(message)
    replied = _replied_to(message)
    replies_to_me = bool(replied and replied.from_user and replied.from_user.id == me.id)

    media = _media(message, quoted=bool(message.forward_origin))
    if replied and not media and not replies_to_me:
        media = _media(replied, quoted=True)
        if media and media.kind == "document" and not is_group(chat):
            media = None  # in a private chat it was uploaded when it came

    unsupported = _is_unsupported(message)
    if not (_text(message) or media or unsupported):  # a service message
        return None
    return Incoming(
        update,
        chat,
        _sender(message),
        name=_name(message.from_user),
        language=_language(message.from_user),
        message=message.message_id,
        command=words.command,
        text=words.text.strip(),
        quoted=well_formed(_forwarded(message) + _quotation(message, replied)),
        replied_to=replied.message_id if replied and replies_to_me else 0,
        media=media,
        unsupported=unsupported,
        addressed=message.chat.type == "private" or replies_to_me or words.names_me,
        hold=_hold(message),
    )


def _tap(update: int, query: CallbackQuery) -> Incoming | None:
    message = query.message
    if not message:
        return None
    verb, _, subject = well_formed(query.data or "").partition(":")
    return Incoming(
        update,
        _chat(message) if isinstance(message, Message) else str(message.chat.id),
        query.from_user.id,
        name=_name(query.from_user),
        language=_language(query.from_user),
        message=message.message_id,
        command=verb,
        text=subject,
        tap=True,
    )


def _own_words(message: Message, me: User) -> OwnWords:
    if message.forward_origin:  # other people's words are never a command, and never a mention
        return OwnWords()
    whole = _text(message)
    mention = re.compile(rf"(?<!\w)@{me.username}(?!\w) *", re.IGNORECASE | re.ASCII)
    is_mentioned = bool(mention.search(whole))
    leading = mention.match(whole)
    start = leading.end() if leading else 0

    command = _COMMAND.match(whole, start)
    if not command:
        question = mention.sub("", as_typed(message, start, command=False))
        return OwnWords(text=_with_own_links(question, message), names_me=is_mentioned)
    if command["bot"] and command["bot"].lower() != (me.username or "").lower():
        return OwnWords(is_for_another_bot=True)
    is_question = command["name"] == "ask"
    text = as_typed(message, command.end(), command=not is_question)
    if is_question:
        text = _with_own_links(text, message)
    return OwnWords(command["name"], text, names_me=is_mentioned or bool(command["bot"]))


def _with_own_links(text: str, message: Message) -> str:
    return with_links(text, message) if text else ""


def _forwarded(message: Message) -> str:
    text = _text(message)
    if not (message.forward_origin and text):
        return ""
    return as_data("Forwarded message", with_links(text, message), _author(message.forward_origin))


def _author(origin: MessageOrigin) -> str:
    match origin:
        case MessageOriginUser():
            return origin.sender_user.full_name
        case MessageOriginHiddenUser():
            return origin.sender_user_name
        case MessageOriginChat():
            return origin.sender_chat.effective_name or ""
        case MessageOriginChannel():
            return origin.chat.effective_name or ""
    return ""


def _replied_to(message: Message) -> Message | None:
    replied = message.reply_to_message
    if replied and replied.forum_topic_created:  # every plain message in a topic "replies" to this one
        return None
    return replied


def _quotation(message: Message, replied: Message | None) -> str:
    """The part that the sender picked out, or else the whole message that they replied to."""
    words = ""
    if message.quote:
        words = message.quote.text
    elif replied:
        words = _text(replied) or _rich(replied)
    if not words:
        return ""
    author = replied.from_user.full_name if replied and replied.from_user else ""
    return as_data("In reply to", with_links(words, replied), author)


def _hold(message: Message) -> float:
    """The seconds in which the rest of a paste, an album or a run of forwards may follow."""
    if len(_text(message)) >= LONG_FRAGMENT:
        return PASTE_SECONDS
    if message.media_group_id or message.forward_origin:
        return BURST_SECONDS
    return 0


def _is_unsupported(message: Message) -> bool:
    return "rich_message" in message.api_kwargs or any(getattr(message, kind) for kind in _UNSUPPORTED)


def _sender(message: Message) -> int | None:
    """None for anonymous admins and channels."""
    user = message.from_user
    if not user or message.sender_chat or user.id in _NOBODY:
        return None
    return user.id


def _chat(message: Message) -> str:
    """An ordinary reply thread has a thread id too, and is no topic."""
    topic = message.message_thread_id if message.is_topic_message else None
    return chat_key(message.chat_id, topic)


def _text(message: Message) -> str:
    return well_formed(message.text or message.caption or "")


def _rich(message: Message) -> str:
    """Other bots' alerts may be rich messages, which have blocks in place of text."""
    blocks = message.api_kwargs.get("rich_message")
    return clip(json.dumps(blocks, ensure_ascii=False), MAX_RICH_CHARS) if blocks else ""


def _name(user: User | None) -> str:
    if not user:
        return ""
    return clip(" ".join(well_formed(user.full_name).split()), MAX_NAME_CHARS)


def _language(user: User | None) -> str:
    return user.language_code if user and user.language_code else "en"


def _media(message: Message, quoted: bool) -> Media | None:
    if message.photo:
        largest = message.photo[-1]
        size = largest.file_size or 0
        return Media(kind="image", file_id=largest.file_id, name="photo.jpg", size=size, quoted=quoted)
    if sound := message.voice or message.audio:
        name = well_formed(getattr(sound, "file_name", None) or "voice.ogg")
        return Media(kind="voice", file_id=sound.file_id, name=name, size=sound.file_size or 0, quoted=quoted)
    document = message.document
    if not document or message.animation:
        return None
    size = document.file_size or 0
    if extension := _IMAGES.get(document.mime_type or ""):
        return Media(kind="image", file_id=document.file_id, name=f"image.{extension}", size=size, quoted=quoted)
    name = well_formed(document.file_name or "file.txt")
    return Media(kind="document", file_id=document.file_id, name=name, size=size, quoted=quoted)
