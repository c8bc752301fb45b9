"""How one model must be addressed. It is learnt from refusals, so nobody has to set it."""

import re
from dataclasses import dataclass, replace

from bot.agent.messages import Reply
from bot.agent.model import ModelRequest
from bot.provider.errors import ProviderRefusal

REASONING = "reasoning_content"
_OPTIONAL = {REASONING, "stream_options", "cache_control"}
_NEEDS_RESPONSES = re.compile(
    r"/responses|responses (api|endpoint)|function tools.{0,80}not supported|chatcompletion operation does not work"
)
_STALE_THINKING = re.compile(r"signature|thinking\W{1,3}block|encrypted.content|type\W{1,3}reasoning")


@dataclass(frozen=True)
class Dialect:
    source: str  # the model and its host
    responses: bool = False  # the Responses API, in place of Chat Completions
    reasoning: bool = False  # every assistant message must carry the reasoning field; otherwise none may
    refused: frozenset[str] = frozenset()  # optional fields that a refusal has named
    stale: frozenset[int] = frozenset()  # replies whose thinking the provider will not take back

    def wants_thinking_of(self, reply: Reply) -> bool:
        return reply.source == self.source and _fingerprint(reply) not in self.stale

    def after(self, refusal: ProviderRefusal, request: ModelRequest) -> "Dialect | None":
        """Another way to ask that may cure the refusal, if one is left."""
        if not self.responses and self._needs_responses(refusal):
            return replace(self, responses=True)
        if refusal.kind != "rejected":
            return None

        thoughtful = self._thoughtful(request)
        without_thinking = replace(self, stale=self.stale | {_fingerprint(reply) for reply in thoughtful})
        named = self._fields_named(refusal, thoughtful)
        # Thinking is signed for the prompt and history before it, which /teach and compaction change.
        if thoughtful and _STALE_THINKING.search(refusal.text):
            return without_thinking
        if REASONING in named:  # some providers demand it and some forbid it
            return replace(self, reasoning=not self.reasoning, refused=self.refused | named)
        if named:
            return replace(self, refused=self.refused | named)
        if thoughtful and "claude" in self.source.lower():  # a gateway may not pass the reason on
            return without_thinking
        return None

    def _needs_responses(self, refusal: ProviderRefusal) -> bool:
        if refusal.kind == "model" and self.source.startswith("gpt-"):
            return True
        return refusal.kind in ("rejected", "model") and bool(_NEEDS_RESPONSES.search(refusal.text))

    def _thoughtful(self, request: ModelRequest) -> list[Reply]:
        replies = own_replies(request, self.source)
        return [reply for reply in replies if _own_fields(reply) and self.wants_thinking_of(reply)]

    def _fields_named(self, refusal: ProviderRefusal, thoughtful: list[Reply]) -> set[str]:
        optional = _OPTIONAL.union(*map(_own_fields, thoughtful))
        return optional.intersection(re.findall(r"\w+", refusal.detail)) - self.refused


def own_replies(request: ModelRequest, source: str) -> list[Reply]:
    return [message for message in request.messages if isinstance(message, Reply) and message.source == source]


def _own_fields(reply: Reply) -> set[str]:
    return set(reply.extra).union(*(call.extra for call in reply.calls))


def _fingerprint(reply: Reply) -> int:
    return hash(repr((reply.extra, [call.extra for call in reply.calls])))
