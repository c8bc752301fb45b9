"""With whose rights a call runs. They are looked up each time, so that a revocation takes effect at once."""

from dataclasses import dataclass, replace

from bot.agent.tools import Context, ToolError
from bot.chat.uploads import Uploads
from bot.store.people import People


class Revoked(ToolError):
    pass


@dataclass(frozen=True)
class Access:
    people: People
    uploads: Uploads

    async def context(self, chat: str, person: int, language: str, name: str = "") -> Context:
        if not (found := await self.people.find(person)):
            raise Revoked("the person who asked for this may no longer use the bot.")
        uploads = await self.uploads.folder(chat)
        return Context(replace(found, name=name or found.name), chat, language, uploads=uploads)
