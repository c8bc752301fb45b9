"""With whose rights a call runs. They are looked up for each call, so that a revocation takes effect at once."""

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
        """Raises Revoked unless the person may still use the bot. `name` is what the audit log is to call them."""
        found = await self.people.find(person)
        if not found:
            raise Revoked("the person who asked for this may no longer use the bot.")
        if name:
            found = replace(found, name=name)
        return Context(found, chat, language, uploads=await self.uploads.folder(chat))
