"""Turns a document, picture or voice note into part of a question."""

import base64
import mimetypes
from dataclasses import dataclass

from bot.agent.model import ModelError
from bot.agent.prompt import as_data
from bot.chat.messenger import DownloadError, Messenger
from bot.chat.uploads import Uploads
from bot.data.uploads.loader import UploadError, accepts
from bot.data.uploads.names import MAX_MB
from bot.display.texts import say
from bot.provider.provider import Provider
from bot.settings import Settings
from bot.store import pictures
from bot.store.chats import Media, MediaReading
from bot.store.connection import Batch

MAX_IMAGE_MB = 5


class MediaError(Exception):
    """The message is for the person."""


def refusal(media: Media, settings: Settings, language: str) -> str | None:
    """What can be refused without a download."""
    limit = MAX_IMAGE_MB if media.kind == "image" else MAX_MB
    if media.kind == "voice" and not settings.transcribe_base_url:
        return say(language, "voice_off")
    if media.kind == "image" and not settings.llm_vision:
        return say(language, "vision_off")
    if media.kind == "document" and not accepts(media.name):
        return say(language, "upload_not_text")
    return say(language, "upload_over_limit", limit=limit) if media.size > limit << 20 else None


@dataclass(frozen=True)
class MediaReader:
    messenger: Messenger
    provider: Provider
    uploads: Uploads

    async def read(self, batch: Batch, chat: str, media: Media, language: str) -> tuple[MediaReading, str]:
        """Also returns what to show the person at once."""
        try:
            data = await self.messenger.download(media.file_id)
            match media.kind:
                case "image":
                    kind = mimetypes.guess_type(media.name)[0] or "image/jpeg"
                    url = f"data:{kind};base64,{base64.b64encode(data).decode()}"
                    return MediaReading(image=pictures.keep(batch, chat, url)), ""
                case "voice":
                    if not (heard := await self.provider.transcribe(media.name, data)):
                        raise MediaError(say(language, "voice_silent"))
                    told = as_data("Someone's voice note", heard) if media.quoted else heard
                    return MediaReading(told=told), f"🎤 {heard}"
                case "document":
                    report = await self.uploads.add(batch, chat, media.name, data, language)
                    return MediaReading(told=as_data("An uploaded file was read as follows", report)), report
        except DownloadError as error:
            raise MediaError(say(language, "download_failed", detail=error)) from None
        except ModelError as error:
            raise MediaError(say(language, "voice_failed", detail=error.detail)) from None
        except UploadError as error:
            raise MediaError(f"{media.name}: {error}") from None
