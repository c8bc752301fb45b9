"""A history in the Chat Completions format, as one particular model will accept it."""

from typing import Any

from bot.agent.messages import Call, Output, Question, Reply, Summary
from bot.agent.model import Request
from bot.agent.prompt import as_data

REASONING = "reasoning_content"
_FOREIGN_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


def wire_messages(request: Request, source: str, reasoning: bool) -> list[dict[str, Any]]:
    """`reasoning` says whether every assistant message must carry the reasoning field; if not, none does."""
    wire: list[dict[str, Any]] = [{"role": "system", "content": request.system}]
    preface = ""  # a summary joins the next question, as some chat templates insist that roles alternate
    for message in request.messages:
        match message:
            case Summary():
                preface = as_data("Summary of the earlier conversation", message.text) + "\n\n"
            case Question():
                text, preface = preface + message.text, ""
                images = [{"type": "image_url", "image_url": {"url": url}} for url in message.images]
                wire.append({"role": "user", "content": [{"type": "text", "text": text}, *images] if images else text})
            case Output():
                wire.append({"role": "tool", "tool_call_id": message.call_id, "content": message.text})
            case Reply():
                wire.append(_assistant(message, source, reasoning))
    return wire


def _assistant(reply: Reply, source: str, reasoning: bool) -> dict[str, Any]:
    own = reply.source == source
    message = {key: value for key, value in reply.extra.items() if own and key != REASONING}
    message |= {"role": "assistant", "content": reply.text}
    if reasoning:
        message[REASONING] = reply.extra.get(REASONING, "")
    if reply.calls:
        foreign = _FOREIGN_SIGNATURE if "gemini" in source.lower() else {}
        message["tool_calls"] = [_call(call) | (call.extra if own else foreign) for call in reply.calls]
    return message


def _call(call: Call) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
