"""Reads an update: who said what, where, and whether it is meant for this bot."""

import json
import re

from telegram import CallbackQuery, Message, Update, User
from telegram.constants import ChatID

from bot.agent.prompt import as_data
from bot.chat.exchange import Incoming
from bot.display.blocks import clip, well_formed
from bot.store.chats import Media, chat_key
from bot.telegram.marks import as_typed, with_links

KINDS = ["message", "callback_query", "stopped_message_generation"]  # no edits, and no channel posts
LONG_FRAGMENT = 2000  # clients cut a long paste at a line end, at times well short of 4096
PASTE_SECONDS, BURST_SECONDS = 2.0, 1.0

_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?:\s+|$|(?=[^\x00-\x7f]))", re.ASCII)
_NOBODY = (ChatID.ANONYMOUS_ADMIN, ChatID.FAKE_CHANNEL, ChatID.SERVICE_CHAT)
_IMAGES = {"image/jpeg": "jpg", "image/png": "png", "image/webp": "webp"}
_UNSUPPORTED = ("sticker", "video", "video_note", "animation", "location", "contact", "poll", "dice", "story", "game")


def read(update: Update, me: User) -> Incoming | None:
    if update.message:
        return _message(update.update_id, update.message, me)
    if update.callback_query:
        return _tap(update.update_id, update.callback_query)
    if stop := update.api_kwargs.get("stopped_message_generation"):  # drafts exist in private chats only
        chat, topic = stop["chat"]["id"], stop.get("message_thread_id")
        return Incoming(update.update_id, chat_key(chat, topic), chat, command="stop")
    return None


def _message(update: int, message: Message, me: User) -> Incoming | None:
    private, user = message.chat.type == "private", message.from_user
    whole = _text(message)
    text, command = whole, ""
    replied = message.reply_to_message
    if replied and replied.forum_topic_created:  # what every plain message in a topic "replies" to
        replied = None
    replies_to_me = bool(replied and replied.from_user and replied.from_user.id == me.id)
    addressed = private or replies_to_me
    quoted, media = "", _media(message, quoted=bool(message.forward_origin))

    mention = re.compile(rf"(?<!\w)@{me.username}(?!\w) *", re.IGNORECASE | re.ASCII)
    addressed = addressed or bool(mention.search(text) and not message.forward_origin)
    if leading := mention.match(text):
        text = text[leading.end() :]

    if origin := message.forward_origin:  # other people's words: never a command, and never a mention
        source = next(
            filter(None, (getattr(origin, name, None) for name in ("sender_user", "sender_chat", "chat"))), None
        )
        author = getattr(source, "full_name", None) or getattr(source, "title", None)
        quoted = text and as_data(
            "Forwarded message", with_links(whole, message), author or getattr(origin, "sender_user_name", "")
        )
        text = ""
    elif match := _COMMAND.match(text):
        if match[2] and match[2].lower() != (me.username or "").lower():
            return None
        command, text, addressed = match[1], text[match.end() :], addressed or bool(match[2])
        text = as_typed(message, len(whole) - len(text), command=command != "ask")
    else:
        text = mention.sub("", as_typed(message, len(whole) - len(text), command=False))
    if text and command in ("", "ask"):
        text = with_links(text, message)

    if words := (message.quote.text if message.quote else replied and (_text(replied) or _rich(replied))):
        author = replied.from_user.full_name if replied and replied.from_user else ""
        quoted += as_data("In reply to", with_links(words, replied), author)
    if replied and not media and not replies_to_me:
        media = _media(replied, quoted=True)
        media = media if media and not (private and media.kind == "document") else None  # it is uploaded already

    unsupported = any(getattr(message, kind) for kind in _UNSUPPORTED) or "rich_message" in message.api_kwargs
    if not (whole or media or unsupported):  # a service message
        return None
    burst = message.media_group_id or message.forward_origin
    return Incoming(
        update,
        _chat(message),
        user.id if user and not message.sender_chat and user.id not in _NOBODY else None,
        name=_name(user),
        language=(user and user.language_code) or "en",
        message=message.message_id,
        command=command,
        text=text.strip(),
        quoted=well_formed(quoted),
        media=media,
        unsupported=unsupported,
        addressed=addressed,
        hold=PASTE_SECONDS if len(whole) >= LONG_FRAGMENT else BURST_SECONDS if burst else 0,
    )


def _tap(update: int, query: CallbackQuery) -> Incoming | None:
    if not query.message:
        return None
    verb, _, subject = well_formed(query.data or "").partition(":")
    chat = _chat(query.message) if isinstance(query.message, Message) else str(query.message.chat.id)
    user = query.from_user
    language = user.language_code or "en"
    return Incoming(update, chat, user.id, _name(user), language, query.message.message_id, verb, subject, tap=True)


def _chat(message: Message) -> str:
    """An ordinary reply thread has a thread id too, and is no topic."""
    return chat_key(message.chat_id, message.message_thread_id if message.is_topic_message else None)


def _text(message: Message) -> str:
    return well_formed(message.text or message.caption or "")


def _rich(message: Message) -> str:
    """Other bots' alerts may be rich messages, which have blocks in place of text."""
    blocks = message.api_kwargs.get("rich_message")
    return clip(json.dumps(blocks, ensure_ascii=False), 8000) if blocks else ""


def _name(user: User | None) -> str:
    return clip(" ".join(well_formed(user.full_name).split()), 64) if user else ""


def _media(message: Message, quoted: bool) -> Media | None:
    def media(kind: str, file_id: str, name: str, size: int | None) -> Media:
        fields = {"kind": kind, "file_id": file_id, "name": well_formed(name), "size": size or 0, "quoted": quoted}
        return Media.model_validate(fields)

    if message.photo:
        return media("image", message.photo[-1].file_id, "photo.jpg", message.photo[-1].file_size)
    if sound := message.voice or message.audio:
        return media("voice", sound.file_id, getattr(sound, "file_name", None) or "voice.ogg", sound.file_size)
    if (document := message.document) and not message.animation:
        if extension := _IMAGES.get(document.mime_type or ""):
            return media("image", document.file_id, f"image.{extension}", document.file_size)
        return media("document", document.file_id, document.file_name or "file.txt", document.file_size)
    return None
