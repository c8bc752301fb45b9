"""What the loop needs from a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from bot.agent.events import Emit
from bot.agent.messages import Message, Reply

Fault = Literal["no_key", "key", "balance", "model", "overflow", "rejected", "unavailable", "budget"]


class ModelError(Exception):
    def __init__(self, kind: Fault, detail: str = "", retry_after: float = 0, setting: str = "") -> None:
        super().__init__(f"{kind}: {detail}")
        self.setting = setting  # the one that would cure it
        self.kind = kind
        self.detail = detail
        self.retry_after = retry_after

    @property
    def blames_the_turn(self) -> bool:
        """Whether every later request would be refused too, if this turn stayed in the history."""
        return self.kind in ("rejected", "overflow")


@dataclass(frozen=True)
class ModelRequest:
    system: str
    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]] = ()


class Model(Protocol):
    async def reply(self, request: ModelRequest, emit: Emit) -> Reply:
        """Returns a reply that has text or calls, or raises ModelError."""
