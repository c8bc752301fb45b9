"""What an investigation leaves for the chat's next question."""

import time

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


async def keep(store: Store, batch: Batch, chat: str, answer: Answer) -> None:
    said = answer.said or "(I wrote nothing.)"
    record = both_ends(trace(answer.steps, "en"), MAX_CHARS) or "none"
    finding = Finding(at=time.time(), question=answer.question[-MAX_CHARS:], answer=said[-MAX_CHARS:], steps=record)
    await findings.keep(store, batch, await Chat.load(store, chat), finding)


async def keep_outcome(store: Store, batch: Batch, chat: str, action: str, output: str) -> None:
    """Apart from the findings, which the chat may have learnt before the tap."""
    question = f"What became of the action that you proposed: {action}"[:MAX_CHARS]
    finding = Finding(at=time.time(), question=question, answer="Noted.", steps=both_ends(output, MAX_CHARS))
    await findings.keep(store, batch, await Chat.load(store, chat), finding)


async def untold(store: Store, batch: Batch, chat: Chat) -> list[Message]:
    """As turns of the chat's own history."""
    messages: list[Message] = []
    for found in await findings.take_untold(store, batch, chat):
        told = as_data("You investigated this by yourself", found.question), as_data("Your steps", found.steps)
        messages += [Question("\n".join(told)), Reply(found.answer)]
    return messages
