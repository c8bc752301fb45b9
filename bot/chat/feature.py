"""A feature is one thing that the bot does in chats: its commands, its buttons and its jobs."""

from collections.abc import Awaitable, Callable, Collection, Mapping

from bot.agent.tools import Person
from bot.chat.exchange import Exchange
from bot.display.texts import say
from bot.store.connection import Batch
from bot.store.outbox import Button
from bot.store.work import Handler

Command = Callable[[Exchange], Awaitable[None]]


class Feature:
    commands: Mapping[str, Command] = {}  # each has a text `menu_<name>`, for the menu and /help
    taps: Mapping[str, Command] = {}  # by the verb of a button's data, `verb:subject`
    jobs: Mapping[str, Handler] = {}  # by the kind of a job, `kind:subject`
    # Commands that /help leaves out for everyone else. Each still has to check the right itself.
    for_operators: Collection[str] = ()
    for_owner: Collection[str] = ()

    async def offers(self, exchange: Exchange) -> list[Button]:
        """Buttons for the reply to /start, which also follows pairing."""
        return []

    async def forget(self, exchange: Exchange, person: Person) -> None:
        """Ends all that would run with a revoked person's rights. The exchange is the owner's, who can be told."""

    async def move(self, batch: Batch, old: str, new: str) -> None:
        """Follows a group to its new id."""


def menu_text(language: str, command: str) -> str:
    return say(language, f"menu_{command}")
