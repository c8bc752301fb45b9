"""Builds one reply from streamed chunks, whatever the provider's habits."""

import json
import re
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

from bot.agent.markup import split_markup
from bot.agent.messages import Call, Reply, Usage
from bot.agent.model import ModelError
from bot.display.blocks import clip, well_formed
from bot.provider.errors import stream_error
from bot.provider.stream import DONE

MAX_REPLY_CHARS = 2_000_000
MAX_CALLS = 100  # far more than the loop runs; reading stops here
_PIECEWISE = {"reasoning_content", "reasoning", "refusal", "text", "summary"}  # other strings arrive whole
# Finish reasons. Any other counts as a breakage, so that half a reply never passes for a whole one.
_WHOLE = re.compile(r"(stop|eos|end|tool|function_call|complete|finish|normal|success)(?!.*(error|fail))")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_length")
_FILTERED = re.compile("filter|sensitive|safety|recitation|prohibited|refusal")


@dataclass
class _PartialCall:
    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_over(self, following: str) -> bool:
        """Whether the arguments are whole. The cheap tests spare a parse of them all for each delta."""
        ends = bool(self.pieces) and self.pieces[-1].rstrip()[-1:] in "}l" and following.lstrip()[:1] in "{n"
        return ends and _object(self.arguments) is not None


class Assembly:
    def __init__(self, pictured: bool = False) -> None:
        self._pictured = pictured
        self.finish_reason = ""
        self.usage = Usage()
        self.size = 0  # grows with every real delta, and not with keep-alives
        self.is_full = False
        self._content: list[str] = []
        self._calls: list[_PartialCall] = []
        self._extra: dict[str, Any] = {}

    def add(self, chunk: dict[str, Any]) -> str:
        """Returns the text that the chunk added."""
        if chunk is DONE or self.is_full:
            self.finish_reason = self.finish_reason or "stop"
            return ""
        if chunk.get("error"):
            raise stream_error(chunk["error"], self._pictured)
        if usage := chunk.get("usage"):
            self.usage = _usage(usage)
        choice = (chunk.get("choices") or [{}])[0]
        if (reason := (choice.get("finish_reason") or "null").lower()) != "null":
            self.finish_reason = reason
        delta = dict(choice.get("delta") or {})
        delta.pop("role", None)
        self.size += sum(len(str(value)) for value in delta.values() if value)
        if self.size > MAX_REPLY_CHARS:
            raise ModelError("rejected", f"the reply passed {MAX_REPLY_CHARS:,} characters")
        piece = delta.pop("content", None) or ""
        if isinstance(piece, list):
            piece = "".join(part["text"] for part in piece if part.get("type") == "text")
        self._content.append(piece)
        for part in (delta.pop("tool_calls", None) or [])[:MAX_CALLS]:
            self._add_to_call(dict(part))
        if len(self._calls) >= MAX_CALLS:
            self.is_full, self.finish_reason = True, "tool_calls"
        _merge(self._extra, delta)
        return piece

    def reply(self, source: str) -> Reply:
        text, wrote_call = split_markup(well_formed("".join(self._content)))
        cut_off, extra = self.finish_reason in _CUT_OFF, _encodable(self._extra)
        if _FILTERED.search(self.finish_reason):
            raise ModelError("rejected", "the provider's content filter stopped the reply")
        if self.finish_reason == "model_context_window_exceeded":
            raise ModelError("overflow")
        if not (cut_off or _WHOLE.match(self.finish_reason)):
            reason = clip(well_formed(self.finish_reason), 60) or "no reason given"
            raise ModelError("unavailable", f"the reply broke off: {reason}")
        if not self._calls and wrote_call:
            raise ModelError("unavailable", "the model wrote a tool call as text")
        if not self._calls and not (text := text or extra.get("refusal", "")):
            full = cut_off and self.usage.output < self.usage.input // 10  # the prompt left it no room
            raise ModelError("overflow" if full else "unavailable", "the reply was empty")
        calls = tuple(_finished(call, cut_off) for call in self._calls if not self._is_echo(call))
        return Reply(text, calls, "length" if cut_off else None, self.usage, source, extra)

    def _is_echo(self, call: _PartialCall) -> bool:
        """A closing delta that only repeats a finished call's head."""
        twins = (other for other in self._calls if (other.index, other.name) == (call.index, call.name))
        return not call.pieces and any(other.pieces and call.id in ("", other.id) for other in twins)

    def _add_to_call(self, part: dict[str, Any]) -> None:
        index, id_, function = part.pop("index", None), part.pop("id", None) or "", part.pop("function", None) or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        part.pop("type", None)
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        same_place = [call for call in self._calls if index is None or call.index == index]
        call = next((call for call in reversed(same_place) if id_ in ("", call.id) or not call.id), None)
        if call is None and not name:  # a continuation whose index or id is unreliable
            call = next(reversed(same_place or self._calls), None)
        if arguments and _object(arguments) is not None:  # some proxies send a whole call again and again
            alike = (each for each in self._calls if each.name == name and (each in same_place or each.id == id_))
            for earlier in alike if name else filter(None, [call]):
                if earlier.arguments == arguments:
                    _merge(earlier.extra, part)
                    return
        # Some providers repeat the name in every delta of a call, and some give several calls one id.
        if call is None or (name and call.name and (name != call.name or call.is_over(arguments))):
            self._calls.append(call := _PartialCall(index))
        call.id, call.name = call.id or id_, call.name or name
        call.pieces += [arguments] if arguments else []
        _merge(call.extra, part)


def _usage(usage: dict[str, Any]) -> Usage:
    cached = usage.get("prompt_cache_hit_tokens") or (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    prompt, output, total = (int(usage.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion", "total"))
    return Usage(prompt, int(cached or 0), max(output, total - prompt))  # Gemini's thinking is only in the total


def _merge(whole: dict[str, Any], delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        before = whole.get(key)
        if isinstance(value, str) and key in _PIECEWISE:
            whole.setdefault(key, StringIO()).write(value)  # adding strings would copy all so far for each delta
        elif isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            for item in value:
                _extend(whole.setdefault(key, []), item)
        elif value is not None and not (value == "" and before):
            whole[key] = value


def _extend(items: list[Any], item: Any) -> None:
    """Joins the fragments of one block of `reasoning_details`."""
    if not isinstance(item, dict) or "index" not in item or "data" in item:
        items.append(item)
        return
    last = items[-1] if items else None
    if not isinstance(last, dict) or "data" in last or any(item.get(key) != last.get(key) for key in ("type", "index")):
        items.append({})
    _merge(items[-1], item)


def _object(text: str) -> str | None:
    """The text, if it is a JSON object. Llama writes `null` for a call with no arguments."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return "{}" if value is None else text if isinstance(value, dict) else None


def _finished(call: _PartialCall, cut_off: bool) -> Call:
    written, fault = well_formed(call.arguments).strip() or "{}", ""
    if not (arguments := _object(written)):
        arguments, fault = "{}", f"the arguments were not a JSON object: {clip(written, 200)}. Call again with one."
    if cut_off:
        fault = "not run: your reply was cut off at its length limit. Call again, more briefly."
    name = re.sub(r"[^\w-]", "_", call.name[:64], flags=re.ASCII) or "unnamed"  # providers check names in history
    return Call(well_formed(call.id), name, arguments, fault, _encodable(call.extra))


def _encodable(extra: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(well_formed(json.dumps(extra, ensure_ascii=False, default=StringIO.getvalue))))
