"""A history in the Chat Completions format, as one particular model will accept it."""

import hashlib
import re
from collections.abc import Set
from typing import Any

from bot.agent.messages import Call, Output, Question, Reply, Summary
from bot.agent.model import Request
from bot.agent.prompt import as_data

REASONING = "reasoning_content"
_FOREIGN_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
# A model wants its thinking back. Other fields that it streams, such as Groq's `channel`, it may refuse.
_THINKING = re.compile("reason|think|thought|signature|extra_content|provider_specific")


def wire_messages(
    request: Request, source: str, reasoning: bool, refused: Set[str] = frozenset()
) -> list[dict[str, Any]]:
    """`reasoning` says whether every assistant message must carry the reasoning field; if not, none does."""
    wire: list[dict[str, Any]] = [{"role": "system", "content": request.system}]
    preface = ""  # a summary joins the next question, as some chat templates insist that roles alternate
    for message in request.messages:
        match message:
            case Summary():
                preface = as_data("Summary of the earlier conversation", message.text) + "\n\n"
            case Question() if wire[-1]["role"] == "tool":
                # The bot's own instruction; Mistral refuses a user's message here. It goes where it counts, and last.
                for place in (0, -1):
                    wire[place]["content"] += f"\n\n{message.text}"
            case Question():
                text, preface = preface + message.text, ""
                images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
                wire.append({"role": "user", "content": [{"type": "text", "text": text}, *images] if images else text})
            case Output():
                wire.append({"role": "tool", "tool_call_id": _id(message.call_id, source), "content": message.text})
            case Reply():
                wire.append(_assistant(message, source, reasoning, refused))
    return wire


def _assistant(reply: Reply, source: str, reasoning: bool, refused: Set[str]) -> dict[str, Any]:
    def thinking(extra: dict[str, Any]) -> dict[str, Any]:
        return {key: extra[key] for key in extra if _THINKING.search(key) and key != REASONING and key not in refused}

    own = reply.source == source
    message = (thinking(reply.extra) if own else {}) | {"role": "assistant", "content": reply.text}
    if reasoning:
        message[REASONING] = reply.extra.get(REASONING, "")
    if reply.calls:
        foreign = _FOREIGN_SIGNATURE if "gemini" in source.lower() else {}
        message["tool_calls"] = [
            _call(call, source) | (thinking(call.extra) if own else foreign) for call in reply.calls
        ]
    return message


def _call(call: Call, source: str) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": _id(call.id, source), "type": "function", "function": function}


def _id(id_: str, source: str) -> str:
    """Mistral's models take only ids of nine letters and digits."""
    if re.search("[sx]tral", source, re.IGNORECASE) and not re.fullmatch("[A-Za-z0-9]{9}", id_):
        return hashlib.sha256(id_.encode()).hexdigest()[:9]
    return id_
