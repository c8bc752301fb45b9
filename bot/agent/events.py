"""What a turn reports while it runs, and how it ends."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.agent.messages import Call, Cut
from bot.agent.tools import NeedsApproval


@dataclass(frozen=True)
class Asking:
    """A request to the model begins. Text written before it is void."""


@dataclass(frozen=True)
class Wrote:
    piece: str


@dataclass(frozen=True)
class Running:
    calls: tuple[Call, ...]


Event = Asking | Wrote | Running
Emit = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The Emit for a request that nobody watches."""


@dataclass(frozen=True)
class Answered:
    text: str
    cut: Cut | None = None


@dataclass(frozen=True)
class Waiting:
    """A call needs a person's approval."""

    call: Call
    need: NeedsApproval


Outcome = Answered | Waiting
