"""What an investigation leaves behind: for the next one of its subject, and for the chat's next question."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.agent.messages import Message, Question, Reply
from bot.agent.prompt import as_data
from bot.assistant.answers import trace
from bot.chat.origin import Answer
from bot.display.blocks import both_ends
from bot.store import findings
from bot.store.chats import Chat
from bot.store.connection import Batch, Store
from bot.store.findings import Finding

MAX_CHARS = 3000  # of each part


async def keep(store: Store, batch: Batch, chat: str, subject: str, answer: Answer) -> None:
    said = answer.said or "(I wrote nothing.)"
    record = both_ends(trace(answer.steps, "en"), MAX_CHARS) or "none"
    finding = Finding(at=time.time(), question=answer.question[-MAX_CHARS:], answer=said[-MAX_CHARS:], steps=record)
    await findings.keep(store, batch, await Chat.load(store, chat), subject, finding)


async def add_outcome(store: Store, batch: Batch, chat: str, subject: str, output: str) -> None:
    if found := await findings.last(store, chat, subject):
        found.steps += f"\n\nWhat became of the approval:\n{both_ends(output, MAX_CHARS)}"
        await findings.keep(store, batch, await Chat.load(store, chat), subject, found)


async def last_time(store: Store, chat: str, subject: str, zone: ZoneInfo) -> str:
    if not (found := await findings.last(store, chat, subject)):
        return ""
    return as_data(f"Found the last time, on {datetime.fromtimestamp(found.at, zone):%Y-%m-%d %H:%M}", found.answer)


async def untold(store: Store, batch: Batch, chat: Chat) -> list[Message]:
    """As turns of the chat's own history."""
    messages: list[Message] = []
    for found in await findings.take_untold(store, batch, chat):
        told = as_data("You investigated this by yourself", found.question), as_data("Your steps", found.steps)
        messages += [Question("\n".join(told)), Reply(found.answer)]
    return messages
