"""The Chat Completions API: a request as one particular model will accept it, and the chunks of its reply."""

import hashlib
import json
import re
from typing import Any

from bot.agent.messages import Call, Output, Question, Reply, Summary, Usage
from bot.agent.model import ModelRequest
from bot.agent.prompt import as_data
from bot.provider.assembly import MAX_CALLS, Assembly
from bot.provider.calls import CallPiece
from bot.provider.dialect import REASONING, Dialect
from bot.provider.merging import merge

PATH = "/chat/completions"

_FOREIGN_SIGNATURE = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
# A model wants its thinking back. Other fields that it streams, such as Groq's `channel`, it may refuse.
_THINKING = re.compile("reason|think|thought|signature|extra_content|provider_specific")
# OpenRouter caches Claude's prompts only when asked. The other providers that have a cache use it unasked.
_CACHES_ON_REQUEST = re.compile(r"^~?anthropic/|claude.*@openrouter\.ai$")
_MISTRAL = re.compile("[sx]tral", re.IGNORECASE)


def body(request: ModelRequest, dialect: Dialect, extra_body: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {"stream_options": {"include_usage": True}}
    if _CACHES_ON_REQUEST.search(dialect.source):
        fields["cache_control"] = {"type": "ephemeral"}
    fields = {name: value for name, value in fields.items() if name not in dialect.refused}
    fields |= extra_body
    fields["messages"] = _messages(request, dialect)
    if request.tools:
        fields["tools"] = [{"type": "function", "function": spec} for spec in request.tools]
    return fields


def summary_text(summary: Summary) -> str:
    return as_data("Summary of the earlier conversation", summary.text)


def _messages(request: ModelRequest, dialect: Dialect) -> list[dict[str, Any]]:
    wire: list[dict[str, Any]] = [{"role": "system", "content": request.system}]
    preface = ""  # a summary joins the next question, as some chat templates insist that roles alternate
    for message in request.messages:
        match message:
            case Summary():
                preface = summary_text(message) + "\n\n"
            case Question() if wire[-1]["role"] == "tool":
                # This is the bot's own instruction. Mistral refuses a user's message here, so it goes first and last.
                wire[0]["content"] += f"\n\n{message.text}"
                wire[-1]["content"] += f"\n\n{message.text}"
            case Question():
                wire.append(_user(preface + message.text, message.images))
                preface = ""
            case Output():
                wire.append({"role": "tool", "tool_call_id": _id(message.call_id, dialect), "content": message.text})
            case Reply():
                wire.append(_assistant(message, dialect))
    return wire


def _user(text: str, images: tuple[str, ...]) -> dict[str, Any]:
    if not images:
        return {"role": "user", "content": text}
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *pictures]}


def _assistant(reply: Reply, dialect: Dialect) -> dict[str, Any]:
    with_thinking = dialect.wants_thinking_of(reply)
    message = _thinking(reply.extra, dialect) if with_thinking else {}
    message |= {"role": "assistant", "content": reply.text}
    if dialect.reasoning:
        message[REASONING] = reply.extra.get(REASONING, "")
    if reply.calls:
        message["tool_calls"] = [_call(call, dialect, with_thinking) for call in reply.calls]
    return message


def _call(call: Call, dialect: Dialect, with_thinking: bool) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    wire = {"id": _id(call.id, dialect), "type": "function", "function": function}
    if with_thinking:
        return wire | _thinking(call.extra, dialect)
    if "gemini" in dialect.source.lower():
        return wire | _FOREIGN_SIGNATURE
    return wire


def _thinking(extra: dict[str, Any], dialect: Dialect) -> dict[str, Any]:
    left_out = dialect.refused | {REASONING}
    return {name: value for name, value in extra.items() if _THINKING.search(name) and name not in left_out}


def _id(call_id: str, dialect: Dialect) -> str:
    """Mistral's models take only ids of nine letters and digits."""
    if _MISTRAL.search(dialect.source) and not re.fullmatch("[A-Za-z0-9]{9}", call_id):
        return hashlib.sha256(call_id.encode()).hexdigest()[:9]
    return call_id


def read(chunk: dict[str, Any], assembly: Assembly) -> str:
    """Returns the text that the chunk added."""
    if chunk.get("system_fingerprint") == "fp_ollama":
        assembly.is_from_ollama = True
    choice = (chunk.get("choices") or [{}])[0]
    reason = choice.get("finish_reason")
    if reason and reason.lower() != "null":
        assembly.finish_reason = reason.lower()
    delta = dict(choice.get("delta") or {})
    delta.pop("role", None)
    chars = sum(len(str(value)) for value in delta.values() if value)
    assembly.grow(chars)
    if chunk.get("usage"):
        assembly.usage = _usage(chunk["usage"])
    if chars:  # usage beside a piece of the reply is a running count, and no sign of its end
        assembly.ends_with_usage = False
    elif chunk.get("usage"):
        assembly.ends_with_usage = True

    text = delta.pop("content", None) or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    assembly.texts.append(text)
    for part in (delta.pop("tool_calls", None) or [])[:MAX_CALLS]:
        assembly.calls.add(_piece(part))
    merge(assembly.extra, delta)
    return text


def _piece(part: dict[str, Any]) -> CallPiece:
    function = part.get("function") or {}
    arguments = function.get("arguments") or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    extra = {name: value for name, value in part.items() if name not in ("index", "id", "type", "function")}
    return CallPiece(part.get("index"), part.get("id") or "", function.get("name") or "", arguments, extra)


def _usage(usage: dict[str, Any]) -> Usage:
    prompt = int(usage.get("prompt_tokens") or 0)
    cached = usage.get("prompt_cache_hit_tokens") or (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    completion = int(usage.get("completion_tokens") or 0)
    total = int(usage.get("total_tokens") or 0)  # Gemini's thinking is only in the total
    return Usage(prompt, int(cached or 0), max(completion, total - prompt))
