"""One reply as it arrives, on either API, and whether it came whole."""

import re
from typing import Any

from bot.agent.markup import split_markup
from bot.agent.messages import Reply, Usage
from bot.agent.model import ModelError
from bot.display.blocks import clip, well_formed
from bot.provider.calls import Calls
from bot.provider.merging import as_json

MAX_REPLY_CHARS = 2_000_000
MAX_CALLS = 100  # far more than the loop runs; reading stops here

# Finish reasons. Any other counts as a breakage, so that half a reply never passes for a whole one.
_WHOLE = re.compile(r"(stop|eos|end|tool|function_call|complete|finish|normal|success)(?!.*(error|fail))")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_length")
_FILTERED = re.compile("filter|sensitive|safety|recitation|prohibited|refusal")


class Assembly:
    def __init__(self) -> None:
        self.texts: list[str] = []
        self.calls = Calls()
        self.extra: dict[str, Any] = {}
        self.usage = Usage()
        self.finish_reason = ""
        self.ends_with_usage = False  # some proxies give no finish reason, but count tokens only at the end
        self.is_from_ollama = False
        self.size = 0  # grows with every real piece, and not with keep-alives

    @property
    def is_full(self) -> bool:
        return len(self.calls) >= MAX_CALLS

    def grow(self, chars: int) -> None:
        self.size += chars
        if self.size > MAX_REPLY_CHARS:
            raise ModelError("rejected", f"the reply passed {MAX_REPLY_CHARS:,} characters")

    def reply(self, source: str) -> Reply:
        self._require_an_end()
        cut_off = self.finish_reason in _CUT_OFF
        text, wrote_call = split_markup(well_formed("".join(self.texts)))
        extra = as_json(self.extra)
        if not self.calls:
            if wrote_call:
                raise ModelError("unavailable", "the model wrote a tool call as text")
            text = text or extra.get("refusal", "")
            if not text:
                had_no_room = cut_off and self.usage.output < self.usage.input // 10
                raise ModelError("overflow" if had_no_room else "unavailable", "the reply was empty")
        return Reply(text, self.calls.finished(cut_off), "length" if cut_off else None, self.usage, source, extra)

    def _require_an_end(self) -> None:
        reason = self.finish_reason
        if self.is_full or (self.ends_with_usage and not reason):
            return
        if "malformed" in reason:  # Gemini calls this a filter, but another try usually works
            raise ModelError("unavailable", "the model garbled a tool call")
        if _FILTERED.search(reason):
            raise ModelError("rejected", "the provider's content filter stopped the reply")
        if reason == "model_context_window_exceeded":
            raise ModelError("overflow")
        if reason not in _CUT_OFF and not _WHOLE.match(reason):
            raise ModelError(
                "unavailable", f"the reply broke off: {clip(well_formed(reason), 60) or 'no reason given'}"
            )
