"""Keeps a history under its token budget. It cuts rarely and deeply, so that the provider's cached prefix lasts."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_core import to_json

from bot.agent.events import ignore
from bot.agent.messages import Message, Output, Question, Reply, Summary, split_turns
from bot.agent.model import Model, ModelError, ModelRequest
from bot.agent.prompt import SUMMARISE
from bot.display.blocks import clip

MAX_TURNS = 60
KEPT_TURNS = 20
OLD_OUTPUT_CHARS = 200
IMAGE_TOKENS = 2000
BYTES_PER_TOKEN = 3  # about right for Chinese and for tables; cautious for English


def text_tokens(text: str) -> int:
    return len(text.encode()) // BYTES_PER_TOKEN + 4


def tokens(messages: Sequence[Message]) -> int:
    total = 0
    for message in messages:
        total += text_tokens(message.text)
        if isinstance(message, Question):
            total += IMAGE_TOKENS * len(message.images)
        elif isinstance(message, Reply):
            total += sum(text_tokens(str(value)) for value in message.extra.values())
            total += sum(text_tokens(f"{call.id}{call.name}{call.arguments}{call.extra}") for call in message.calls)
    return total


def overhead(request: ModelRequest) -> int:
    return text_tokens(request.system) + len(to_json(request.tools)) // BYTES_PER_TOKEN


def fits(messages: Sequence[Message], budget: int) -> bool:
    return tokens(messages) <= budget and sum(isinstance(message, Question) for message in messages) <= MAX_TURNS


async def compacted(messages: Sequence[Message], budget: int, model: Model) -> list[Message]:
    """Aims at half the budget: old outputs are shortened first, then whole old turns are summarised."""
    *old, current = split_turns(messages)
    current = _squeezed(current, budget * 3 // 4)
    old = [[_shortened(without_images(message), OLD_OUTPUT_CHARS) for message in turn] for turn in old]
    room = budget // 2 - tokens(current)
    most = KEPT_TURNS if len(old) >= MAX_TURNS else len(old)
    kept: list[list[Message]] = []
    while old and len(kept) < most and tokens(old[-1]) <= room:
        room -= tokens(old[-1])
        kept.insert(0, old.pop())
    dropped = [message for turn in old for message in turn]
    if not all(isinstance(message, Summary) for message in dropped):
        dropped = [await _summary(dropped, budget, model)]
    return [*dropped, *(message for turn in kept for message in turn), *current]


def without_last_turn(messages: Sequence[Message]) -> list[Message]:
    """For when the provider refused a request. Pictures go too, in case they were the cause."""
    return [without_images(message) for turn in split_turns(messages)[:-1] for message in turn]


def without_images(message: Message) -> Message:
    if isinstance(message, Question) and message.images:
        return replace(message, text=f"{message.text}\n(A picture was here.)", images=())
    return message


def _shortened(message: Message, chars: int) -> Message:
    note = "\n[truncated to save space; call again for the rest]"
    if isinstance(message, Output) and len(message.text) > chars + len(note):
        return replace(message, text=message.text[:chars] + note)
    return message


def _squeezed(turn: list[Message], budget: int) -> list[Message]:
    """The turn under way cannot be summarised, so its longest outputs give way."""
    chars = max(len(message.text) for message in turn)
    while tokens(turn) > budget and chars > OLD_OUTPUT_CHARS:
        chars = max(OLD_OUTPUT_CHARS, chars * 2 // 3)
        turn = [_shortened(message, chars) for message in turn]
    return turn


async def _summary(messages: list[Message], budget: int, model: Model) -> Summary:
    share = max(80, budget // len(messages))  # characters: a token each at worst
    lines = [
        f"{message.kind}: {message.text if isinstance(message, Summary) else clip(message.text, share)}"
        for message in messages
        if message.text
    ]
    transcript = "\n".join(lines)
    most = min(2000, budget // 4)
    try:
        reply = await model.reply(ModelRequest(SUMMARISE, [Question(transcript)]), ignore)
    except ModelError as error:
        if not error.blames_the_turn:
            raise
        return Summary(transcript[-most:])  # these turns would be refused again, and must not wedge the chat
    return Summary(clip(reply.text, most))
