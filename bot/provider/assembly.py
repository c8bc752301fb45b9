"""Builds one reply from streamed chunks, whatever the provider's habits."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from bot.agent.markup import split_markup
from bot.agent.messages import Call, Reply, Usage
from bot.agent.model import ModelError
from bot.display.blocks import clip, well_formed
from bot.provider.errors import stream_error

MAX_REPLY_CHARS = 2_000_000
_PIECEWISE = {"reasoning_content", "reasoning", "refusal", "text", "summary"}  # other strings arrive whole


@dataclass
class _PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)


class Assembly:
    def __init__(self) -> None:
        self.finish_reason = ""
        self.usage = Usage()
        self.size = 0  # grows with every real delta, and not with keep-alives
        self._content: list[str] = []
        self._calls: list[_PartialCall] = []
        self._extra: dict[str, Any] = {}

    def add(self, chunk: dict[str, Any]) -> str:
        """Returns the text that the chunk added."""
        if chunk.get("error"):
            raise stream_error(chunk["error"])
        if usage := chunk.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            cached = usage.get("prompt_cache_hit_tokens") or details.get("cached_tokens")
            self.usage = Usage(
                *(int(n or 0) for n in (usage.get("prompt_tokens"), cached, usage.get("completion_tokens")))
            )
        choice = (chunk.get("choices") or [{}])[0]
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        delta = dict(choice.get("delta") or {})
        delta.pop("role", None)
        self.size += sum(len(str(value)) for value in delta.values() if value)
        if self.size > MAX_REPLY_CHARS:
            raise ModelError("rejected", f"the reply passed {MAX_REPLY_CHARS:,} characters")
        piece = delta.pop("content", None) or ""
        if isinstance(piece, list):
            piece = "".join(part["text"] for part in piece if part.get("type") == "text")
        self._content.append(piece)
        for part in delta.pop("tool_calls", None) or ():
            self._add_to_call(dict(part))
        _merge(self._extra, delta)
        return piece

    def reply(self, source: str) -> Reply:
        text, wrote_call = split_markup(well_formed("".join(self._content)))
        cut_off = self.finish_reason == "length"
        if self.finish_reason in ("", "error", "insufficient_system_resource"):
            raise ModelError("unavailable", "the reply broke off")
        if self.finish_reason in ("content_filter", "sensitive"):
            raise ModelError("rejected", "the provider's content filter stopped the reply")
        if self.finish_reason == "model_context_window_exceeded":
            raise ModelError("overflow")
        if not self._calls and wrote_call:
            raise ModelError("unavailable", "the model wrote a tool call as text")
        if not self._calls and not (text := text or self._extra.get("refusal", "")):
            full = cut_off and self.usage.output < self.usage.input // 10  # the prompt left it no room
            raise ModelError("overflow" if full else "unavailable", "the reply was empty")
        calls = tuple(_finished(call, cut_off) for call in self._calls if not self._is_echo(call))
        return Reply(text, calls, "length" if cut_off else None, self.usage, source, _encodable(self._extra))

    def _is_echo(self, call: _PartialCall) -> bool:
        """A closing delta that only repeats a finished call's head."""
        twins = (other for other in self._calls if (other.index, other.name) == (call.index, call.name))
        return not call.arguments and any(other.arguments and call.id in ("", other.id) for other in twins)

    def _add_to_call(self, part: dict[str, Any]) -> None:
        index, id_, function = part.pop("index", None), part.pop("id", None) or "", part.pop("function", None) or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        same_place = [call for call in self._calls if index is None or call.index == index]
        call = next((call for call in reversed(same_place) if id_ in ("", call.id) or not call.id), None)
        if call is None and not name:  # a continuation whose index or id is unreliable
            call = next(reversed(same_place or self._calls), None)
        # Some providers repeat the name in every delta of a call, and some give several calls one id.
        if call is None or (name and call.name and (name != call.name or _is_object(call.arguments))):
            self._calls.append(call := _PartialCall(index))
        call.id, call.name, call.arguments = call.id or id_, call.name or name, call.arguments + arguments
        part.pop("type", None)
        _merge(call.extra, part)


def _merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        before = whole.get(key)
        if isinstance(value, str) and isinstance(before, str):
            whole[key] = before + value if key in _PIECEWISE else value or before
        elif isinstance(value, dict) and isinstance(before, dict):
            _merge(before, value)
        elif isinstance(value, list):
            for item in value:
                _extend(whole.setdefault(key, []), item)
        elif value is not None:
            whole[key] = value


def _extend(items: list[Any], item: Any) -> None:
    """Joins the fragments of one block of `reasoning_details`."""
    last = items[-1] if items else None
    fragments = isinstance(item, dict) and isinstance(last, dict) and "index" in item and "data" not in item
    if fragments and last and all(item.get(key) == last.get(key) for key in ("type", "index")):
        _merge(last, item)
    else:
        items.append(item)


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _finished(call: _PartialCall, cut_off: bool) -> Call:
    arguments, fault = well_formed(call.arguments).strip() or "{}", ""
    if not _is_object(arguments):
        arguments, fault = "{}", f"the arguments were not a JSON object: {clip(arguments, 200)}. Call again with one."
    if cut_off:
        fault = "not run: your reply was cut off at its length limit. Call again, more briefly."
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"  # providers check names in history
    return Call(well_formed(call.id), name, arguments, fault, _encodable(call.extra))


def _encodable(extra: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(well_formed(json.dumps(extra, ensure_ascii=False))))
