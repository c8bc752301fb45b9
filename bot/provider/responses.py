"""The Responses API, which OpenAI's newest models need for tools. The history stays with the bot."""

from typing import Any

from bot.agent.messages import Output, Question, Reply, Summary, Usage
from bot.agent.model import ModelRequest
from bot.provider.assembly import Assembly
from bot.provider.calls import CallPiece
from bot.provider.chat import summary_text
from bot.provider.dialect import Dialect
from bot.provider.errors import stream_error
from bot.provider.merging import merge

PATH = "/responses"

_ITEMS = "response_items"  # in a reply's `extra`: its encrypted reasoning, which goes back as it came
_RENAMED = {"max_tokens": "max_output_tokens", "max_completion_tokens": "max_output_tokens"}


def body(request: ModelRequest, dialect: Dialect, extra_body: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {"store": False, "include": ["reasoning.encrypted_content"]}
    fields |= _translated(extra_body)
    fields["instructions"] = request.system
    fields["input"] = _input(request, dialect)
    if request.tools:
        # Strict is the default here, and would make every optional argument required.
        fields["tools"] = [{"type": "function", **spec, "strict": False} for spec in request.tools]
    return fields


def _translated(extra_body: dict[str, Any]) -> dict[str, Any]:
    """The owner may have written LLM_EXTRA_BODY for Chat Completions, not knowing which API is used."""
    fields = {_RENAMED.get(name, name): value for name, value in extra_body.items()}
    fields.pop("stream_options", None)
    effort = fields.pop("reasoning_effort", None)
    if effort:
        fields.setdefault("reasoning", {"effort": effort})
    verbosity = fields.pop("verbosity", None)
    if verbosity:
        fields.setdefault("text", {"verbosity": verbosity})
    return fields


def _input(request: ModelRequest, dialect: Dialect) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    for message in request.messages:
        match message:
            case Summary():
                items.append({"role": "user", "content": summary_text(message)})
            case Question():
                items.append(_user(message))
            case Output():
                items.append({"type": "function_call_output", "call_id": message.call_id, "output": message.text})
            case Reply():
                items += _assistant(message, dialect)
    return items


def _user(question: Question) -> dict[str, Any]:
    if not question.images:
        return {"role": "user", "content": question.text}
    pictures = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in question.images]
    return {"role": "user", "content": [{"type": "input_text", "text": question.text}, *pictures]}


def _assistant(reply: Reply, dialect: Dialect) -> list[dict[str, Any]]:
    extra = reply.extra if dialect.wants_thinking_of(reply) else {}
    items = list(extra.get(_ITEMS, []))
    if reply.text:
        message = {"role": "assistant", "content": reply.text}
        if "phase" in extra and "phase" not in dialect.refused:  # tells a remark before a call from an answer
            message["phase"] = extra["phase"]
        items.append(message)
    for call in reply.calls:
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
    return items


def read(event: dict[str, Any], assembly: Assembly) -> str:
    """Returns the text that the event added."""
    assembly.grow(len(event.get("delta") or ""))
    text = ""
    match event.get("type"):
        case "response.output_text.delta" | "response.refusal.delta":
            text = event["delta"]
        case "response.output_item.added" if event["item"]["type"] == "message" and assembly.texts:
            text = "\n\n"
        case "response.output_item.done":
            _read_item(event["item"], assembly)
        case "response.completed":
            assembly.finish_reason = "stop"
            assembly.usage = _usage(event["response"])
        case "response.incomplete":
            assembly.finish_reason = (event["response"].get("incomplete_details") or {}).get("reason") or "incomplete"
            assembly.usage = _usage(event["response"])
        case "response.failed":
            raise stream_error(event["response"].get("error") or "the response failed")
        case "error":
            raise stream_error(event)
    if text:
        assembly.texts.append(text)
    return text


def _read_item(item: dict[str, Any], assembly: Assembly) -> None:
    if item["type"] == "function_call":
        assembly.calls.add(CallPiece(len(assembly.calls), item["call_id"], item["name"], item.get("arguments") or ""))
    elif item["type"] == "message":
        merge(assembly.extra, {"phase": item.get("phase")})
    elif item["type"] == "reasoning" and item.get("encrypted_content"):
        assembly.grow(len(item["encrypted_content"]))
        kept = {name: item[name] for name in ("type", "id", "summary", "encrypted_content") if name in item}
        merge(assembly.extra, {_ITEMS: [kept]})


def _usage(response: dict[str, Any]) -> Usage:
    usage = response.get("usage") or {}
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    return Usage(int(usage.get("input_tokens") or 0), int(cached or 0), int(usage.get("output_tokens") or 0))
