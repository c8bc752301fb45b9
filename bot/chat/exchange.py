"""One update being dealt with. All that it changes, its replies included, is written in one batch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from bot.agent.tools import Person
from bot.display.blocks import Block, Text
from bot.display.texts import say
from bot.store import ledger, outbox
from bot.store.chats import Chat, Item, Media, Paste, is_group
from bot.store.connection import Batch
from bot.store.outbox import Button, Post

MAX_UNSENT_REPLIES = 20


@dataclass(frozen=True)
class Incoming:
    """A message or a tap, in terms that owe nothing to Telegram."""

    update: int
    chat: str
    sender: int | None  # None for anonymous admins and channels
    name: str = ""
    language: str = "en"
    message: int = 0
    command: str = ""  # as typed, without the slash; for a tap, the button's verb
    text: str = ""  # what follows the command, if there is one
    quoted: str = ""  # other people's text, ready for the model
    replied_to: int = 0  # the bot's own message that it answers
    about: str = ""  # what that message was about
    media: Media | None = None
    tap: bool = False
    unsupported: bool = False
    addressed: bool = True  # in a group: it names the bot or replies to it
    hold: float = 0  # seconds in which more of it may follow

    @property
    def verb(self) -> str:
        return self.command.lower()


@dataclass
class Exchange:
    incoming: Incoming
    person: Person
    chat: Chat
    batch: Batch
    toast: str = ""  # the answer to a tap
    spent: bool = False  # the tapped message's buttons have served their purpose
    turned_away: bool = False  # it came in a flood
    continues: Paste | None = None  # it is a later part of this

    def words(self, key: str, **values: object) -> str:
        return say(self.incoming.language, key, **values)

    def tell(self, key: str, **values: object) -> None:
        self.show(Text(self.words(key, **values)))

    def show(self, *blocks: Block, buttons: Sequence[Sequence[Button]] = ()) -> None:
        if self.crowded:
            self.turned_away = self.incoming.verb not in ("stop", "reset")  # those act all the same
        else:
            reply(self.batch, self.incoming, *blocks, buttons=buttons)

    def replace(self, *blocks: Block, buttons: Sequence[Sequence[Button]] = ()) -> None:
        """Edits the message whose button was tapped."""
        tag = f"tapped:{self.incoming.message}"
        outbox.tag(self.batch, self.chat.key, tag, self.incoming.message)
        outbox.send(self.batch, self.chat.key, Post(blocks=blocks, buttons=buttons, tag=tag))

    def audit(self, verb: ledger.AuditVerb, what: str) -> None:
        ledger.audit(self.batch, self.person.id, self.person.name, self.chat.key, verb, what)

    def require(self, allowed: bool, key: str) -> None:
        if not allowed:
            raise Declined(self.words(key))

    @property
    def crowded(self) -> bool:
        """More replies would only hold up the answers."""
        return self.chat.unsent >= MAX_UNSENT_REPLIES and not self.incoming.tap

    @property
    def held_message(self) -> Item | None:
        """The sender's last message, if it is still waiting for the rest of a paste or an album."""
        last = next((item for item in reversed(self.chat.inbox) if item.sender == self.person.id), None)
        return last if last and last.hold_until > time.time() else None

    def wait_for_the_rest(self, saved_as: int | None) -> None:
        """If the client has split this command's text, the next part comes to the same command."""
        incoming = self.incoming
        until = time.time() + incoming.hold if incoming.hold else 0
        paste = Paste(sender=self.person.id, command=incoming.command, until=until, saved_as=saved_as)
        self.chat.set_paste(self.batch, paste)

    @property
    def awaited_paste(self) -> Paste | None:
        paste = self.chat.paste
        if paste and paste.sender == self.person.id and paste.until > time.time():
            return paste
        return None

    @property
    def steers_chat(self) -> bool:
        return self.person.operates or not is_group(self.chat.key)

    def require_operator_in_groups(self) -> None:
        self.require(self.steers_chat, "needs_operator")

    def require_owner_in_private(self) -> None:
        self.require(self.person.role == "owner", "needs_owner")
        self.require(not is_group(self.chat.key), "needs_private")


class Declined(Exception):
    """Nothing is changed. The message is for the person."""


def reply(batch: Batch, incoming: Incoming, *blocks: Block, buttons: Sequence[Sequence[Button]] = ()) -> None:
    reply_to = incoming.message if incoming.tap or is_group(incoming.chat) else None
    outbox.send(batch, incoming.chat, Post(blocks=blocks, buttons=buttons, reply_to=reply_to))
