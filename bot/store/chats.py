"""What is kept for a chat or forum topic: its inbox, turn, history and switches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from bot.agent.messages import Call, Message, Output, Step
from bot.store.connection import Batch, Store, pairs

KEPT_TRACES = 20
_message: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])


class Media(BaseModel):
    kind: Literal["document", "image", "voice"]
    file_id: str
    name: str
    size: int
    quoted: bool = False  # forwarded or replied to, so not the sender's own words


class MediaReading(BaseModel):
    told: str = ""  # to the model
    image: str = ""  # a reference from store/pictures.py


class Cause(BaseModel):
    """Why a turn runs."""

    kind: str = "message"  # names its origin
    tag: str = ""  # of the post that its messages go under
    subject: str = ""  # what its origin knows it by


class LateOutput(BaseModel):
    """What became of a call that a turn was parked on."""

    call: Call
    output: Output
    go_on: bool


class Item(BaseModel):
    """Work for a turn, waiting in an inbox. It runs with its sender's rights."""

    id: int
    sender: int
    name: str
    language: str
    text: str
    media: Media | None = None
    reading: MediaReading | None = None  # of the media, once that is done
    call: Call | None = None  # for /sql and /run
    hold_until: float = 0  # the rest of a paste or an album may follow
    cause: Cause = Cause()
    outcome: LateOutput | None = None

    @property
    def is_question(self) -> bool:
        return self.cause.kind == "message" and not self.call and not self.outcome


class Turn(BaseModel):
    items: list[Item]
    began: float
    asked: bool = False  # its question is in the history
    crashes: int = 0  # since its last finished step

    @property
    def sender(self) -> int:
        return self.items[0].sender


class Trace(BaseModel):
    """What a Steps button shows."""

    id: int  # of the item that was answered
    asker: int = 0
    steps: list[Step]
    first: int = 0  # the place of the step to lead with


class Paste(BaseModel):
    """A command's long text, whose rest a client may send as further messages."""

    sender: int
    command: str
    until: float
    saved_as: int | None = None  # the id of what the parts so far have become; None if they were refused


class Chat:
    """A chat's state as it was read, and the writes to it.

    Its key is `id` or `id/topic`. A side lane, for turns that must not hold up a question, adds `#name`.
    """

    def __init__(self, key: str, turn: bytes | None, inbox: list[bytes], fields: list[bytes], unsent: int) -> None:
        self.key = key
        self.job = f"turn:{key}"
        self.unsent = unsent  # posts in its outbox
        self._stored_turn = turn
        self.turn = Turn.model_validate_json(turn) if turn else None
        self._inbox = [(Item.model_validate_json(raw), raw) for raw in inbox]
        self.inbox = [item for item, _ in self._inbox]
        values = pairs(fields)
        self.trace = values.get("trace") == b"1"
        self.resets = int(values.get("resets", 0))
        self.paste = Paste.model_validate_json(values["paste"]) if "paste" in values else None

    @classmethod
    async def load(cls, store: Store, key: str) -> "Chat":
        commands = ("HGET", "turns", key), ("LRANGE", f"inbox:{key}", 0, -1), ("HGETALL", f"chat:{key}")
        return cls(key, *await store.read(*commands, ("LLEN", f"outbox:{key}")))

    def history_key(self, item: Item) -> str:
        """Each turn of a side lane has a history of its own."""
        return self.key if self.key == chat_of(self.key) else f"{self.key}:{item.id}"

    def expect_same_turn(self, batch: Batch) -> None:
        batch.expect(self._stored_turn, "HGET", "turns", self.key)

    def dequeue(self, batch: Batch, items: Sequence[Item]) -> None:
        for item, raw in self._inbox:
            if item in items:
                batch.add("LREM", f"inbox:{self.key}", 1, raw)
        self.inbox = [item for item in self.inbox if item not in items]

    def save_turn(self, batch: Batch, turn: Turn) -> None:
        batch.add("HSET", "turns", self.key, turn.model_dump_json())

    def end_turn(self, batch: Batch) -> None:
        batch.add("HDEL", "turns", self.key)

    def move_to(self, batch: Batch, new: "Chat") -> None:
        """Its history and uploads, its turn and what waits. A key that the new chat has already is left alone."""
        for kind in ("history", "pictures", "uploads"):
            batch.rename(f"{kind}:{self.key}", f"{kind}:{new.key}")
        self.expect_same_turn(batch)
        if self.turn:
            new.save_turn(batch, self.turn)
            self.end_turn(batch)
        waiting = self.inbox
        self.dequeue(batch, waiting)
        for item in waiting:
            enqueue(batch, new.key, item)
        batch.release(self.job)
        batch.wake(new.job)

    def set_trace(self, batch: Batch, on: bool) -> None:
        batch.add("HSET", f"chat:{self.key}", "trace", int(on))

    def set_paste(self, batch: Batch, paste: Paste) -> None:
        batch.add("HSET", f"chat:{self.key}", "paste", paste.model_dump_json())

    def reset(self, batch: Batch) -> None:
        batch.add("HINCRBY", f"chat:{self.key}", "resets", 1)
        for kind in ("history", "steps", "queries", "pictures"):
            batch.add("DEL", f"{kind}:{self.key}")


@dataclass(frozen=True)
class Transcript:
    """A chat's history and the steps of its latest answers. Both expire when the chat falls silent."""

    store: Store
    key: str
    keep_seconds: int

    async def messages(self) -> list[Message]:
        return [_message.validate_json(raw) for raw in await self.store.get("LRANGE", f"history:{self.key}", 0, -1)]

    def append(self, batch: Batch, *messages: Message) -> None:
        if messages:
            batch.add("RPUSH", f"history:{self.key}", *map(_message.dump_json, messages))
            batch.add("EXPIRE", f"history:{self.key}", self.keep_seconds)

    def rewrite(self, batch: Batch, messages: Sequence[Message]) -> None:
        batch.add("DEL", f"history:{self.key}")
        self.append(batch, *messages)

    def keep_steps(self, batch: Batch, trace: Trace) -> None:
        batch.add("LPUSH", f"steps:{self.key}", trace.model_dump_json())
        batch.add("LTRIM", f"steps:{self.key}", 0, KEPT_TRACES - 1)
        batch.add("EXPIRE", f"steps:{self.key}", self.keep_seconds)

    async def steps_of(self, id_: str) -> Trace | None:
        for raw in await self.store.get("LRANGE", f"steps:{self.key}", 0, -1):
            trace = Trace.model_validate_json(raw)
            if str(trace.id) == id_:
                return trace
        return None


Transcripts = Callable[[str], Transcript]


def enqueue(batch: Batch, key: str, item: Item) -> None:
    batch.add("RPUSH", f"inbox:{key}", item.model_dump_json())
    batch.wake(f"turn:{key}")


async def chats_with_turn_of(store: Store, person: int) -> list[str]:
    turns = pairs(await store.get("HGETALL", "turns"))
    return [key for key, raw in turns.items() if Turn.model_validate_json(raw).sender == person]


def chat_key(chat: int, topic: int | None) -> str:
    return f"{chat}/{topic}" if topic else str(chat)


def chat_of(lane: str) -> str:
    return lane.partition("#")[0]


def moved_lane(lane: str, chat: str) -> str:
    """The same lane of another chat."""
    return chat + lane.removeprefix(chat_of(lane))


def address(key: str) -> tuple[int, int | None]:
    """The chat id and the topic, if any."""
    chat, _, topic = key.partition("/")
    return int(chat), int(topic) if topic else None


def chat_id(key: str) -> int:
    return address(key)[0]


def is_group(key: str) -> bool:
    return key.startswith("-")
